"""Kernels for the other layers: pooling, resizing and recurrence."""
