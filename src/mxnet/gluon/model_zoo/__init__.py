"""Well-known networks, and the store of their trained weights."""

from mxnet.gluon.model_zoo import model_store, vision

__all__ = ["model_store", "vision"]
