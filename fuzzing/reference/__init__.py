"""Holds the NumPy kernels to MXNet 1.9.1, and to PyTorch where MXNet is wrong or silent."""
