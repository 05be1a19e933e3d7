"""The functions of `mx.np.linalg` that NumPy computes, on arrays and without gradients."""

import numpy as np

from mxnet._numpy.interop import borrowed

__all__ = ["cond", "lstsq", "matrix_power", "matrix_rank", "multi_dot", "qr"]  # noqa: F822

globals().update(
    {name: borrowed(name, getattr(np.linalg, name), "numpy.linalg") for name in __all__}
)
