"""The layers that networks are built from."""

from mxnet.gluon.block import Block, HybridBlock, SymbolBlock
from mxnet.gluon.nn import activations, basic_layers, conv_layers
from mxnet.gluon.nn.activations import *  # noqa: F403
from mxnet.gluon.nn.basic_layers import *  # noqa: F403
from mxnet.gluon.nn.conv_layers import *  # noqa: F403

__all__ = ["Block", "HybridBlock", "SymbolBlock"]
__all__ += activations.__all__
__all__ += basic_layers.__all__
__all__ += conv_layers.__all__
