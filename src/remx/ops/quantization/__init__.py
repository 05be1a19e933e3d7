"""8-bit inference: ranges, conversions, and the layers that work on codes."""
