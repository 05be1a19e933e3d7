"""The base classes of layers and networks."""

from mxnet.gluon.block.base import Block
from mxnet.gluon.block.hybrid import HybridBlock
from mxnet.gluon.block.naming import _BlockScope
from mxnet.gluon.block.nesting import _flatten, _regroup
from mxnet.gluon.block.symbolic import SymbolBlock

__all__ = ["Block", "HybridBlock", "SymbolBlock", "_BlockScope", "_flatten", "_regroup"]

# Pickles name a class by its module, which must be the public one.
Block.__module__ = HybridBlock.__module__ = SymbolBlock.__module__ = __name__
