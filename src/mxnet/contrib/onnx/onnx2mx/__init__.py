"""Where MXNet defines its import of ONNX models; programs import it from here too."""

from mxnet.contrib.onnx.onnx2mx import import_model, import_to_gluon

__all__ = ["import_model", "import_to_gluon"]
