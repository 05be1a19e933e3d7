"""Converters from ONNX's operators to ours, a file to a family. Importing registers them."""

from remx.formats.onnx.from_onnx import (  # noqa: F401
    elementwise,
    indexing,
    layers,
    recurrent,
    reductions,
    sampling,
    shapes,
    slices,
    windows,
)
