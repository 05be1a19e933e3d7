"""Tables and live charts of training, for notebooks."""

from mxnet.notebook import callback

__all__ = ["callback"]
