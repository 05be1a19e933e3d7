"""Where `mx.onnx` was before MXNet 1.9."""

from mxnet.onnx import export_model, get_model_metadata, import_model, import_to_gluon

__all__ = ["export_model", "get_model_metadata", "import_model", "import_to_gluon"]
