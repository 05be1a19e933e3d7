"""The error classes."""

from mxnet.base import MXNetError

__all__ = ["InternalError", "MXNetError"]


class InternalError(MXNetError):
    """A fault in the framework rather than in the program that uses it."""
