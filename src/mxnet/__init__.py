"""Apache MXNet 1.x's Python API, on the remx engine."""
