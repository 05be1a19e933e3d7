"""Compiles every family of kernels for Arm processors on any host, and runs none of them."""
