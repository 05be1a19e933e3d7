"""The import as a block."""

from mxnet.onnx import import_to_gluon

__all__ = ["import_to_gluon"]
