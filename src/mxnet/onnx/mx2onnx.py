"""Where MXNet defines its export; programs import it from here too."""

from mxnet.onnx._export import export_model, get_operator_support

__all__ = ["export_model", "get_operator_support"]
