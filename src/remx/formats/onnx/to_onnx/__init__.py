"""Converters from our operators to ONNX's, a file to a family. Importing registers them."""

from remx.formats.onnx.to_onnx import (  # noqa: F401
    activations,
    detection,
    indexing,
    layers,
    recurrent,
    reductions,
    shapes,
    windows,
)
