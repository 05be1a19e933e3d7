"""Published ONNX models, at shapes that change from call to call."""
