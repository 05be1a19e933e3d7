"""Exchanges models with other tools through ONNX. It needs the extra `remx[onnx]`."""

from mxnet.onnx._export import export_model, get_operator_support

__all__ = ["export_model", "get_operator_support"]
