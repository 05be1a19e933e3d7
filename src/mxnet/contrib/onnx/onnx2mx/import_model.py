"""The import as a symbol."""

from mxnet.onnx import get_model_metadata, import_model

__all__ = ["get_model_metadata", "import_model"]
