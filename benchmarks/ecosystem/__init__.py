"""The libraries built on MXNet, run beside MXNet 1.9.1."""
