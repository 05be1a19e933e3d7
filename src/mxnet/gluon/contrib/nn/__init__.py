"""Less common layers."""

from mxnet.gluon.contrib.nn import basic_layers
from mxnet.gluon.contrib.nn.basic_layers import *  # noqa: F403

__all__ = basic_layers.__all__
