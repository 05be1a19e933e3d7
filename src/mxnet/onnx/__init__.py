"""Exchanges models with other tools through ONNX. It needs the extra `remx[onnx]`."""

from mxnet.onnx._export import export_model, get_operator_support
from mxnet.onnx._import import get_model_metadata, import_model, import_to_gluon

__all__ = [
    "export_model",
    "get_model_metadata",
    "get_operator_support",
    "import_model",
    "import_to_gluon",
]
