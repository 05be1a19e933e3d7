"""Imports ONNX graphs.

Each operator has one converter (`from_onnx/`), written as if all shapes were known. It is tried at
import, where the inputs' sizes are open. If it gets by without them, its operators go into the
symbol (`recorder.py`). If not, the symbol gets one `_onnx` node that holds the ONNX node and the
arithmetic on shapes that leads to it, and the converter runs when the graph is typed (`deferred.py`).
"""
