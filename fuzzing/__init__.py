"""Random programs that hold remx's accelerated paths to its NumPy kernels: docs/reliability.md."""
