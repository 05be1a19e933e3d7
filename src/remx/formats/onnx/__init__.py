"""Converts graphs to and from ONNX. The `onnx` package is imported only to read or write a model."""

from typing import Any

from remx.core.errors import MXNetError


class Inexpressible(MXNetError):
    """An operator or an attribute that the other format cannot express exactly."""


def library() -> Any:
    """The `onnx` package, or an error that says how to get it."""
    try:
        import onnx
    except ImportError as error:
        raise ImportError(
            f"ONNX models need the onnx package: pip install 'remx[onnx]' ({error})"
        ) from error
    return onnx
