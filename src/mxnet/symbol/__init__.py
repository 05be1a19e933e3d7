"""Graphs of operators, which are built first and given their data later: `mx.sym`."""

from mxnet._operators.namespaces import publish
from mxnet.symbol import _internal, contrib, image, linalg, op, random, sparse, symbol
from mxnet.symbol.op import Custom
from mxnet.symbol.register import make_function
from mxnet.symbol.symbol import *  # noqa: F403

__all__ = ["Custom", "_internal", "contrib", "image", "linalg", "op", "random", "sparse"]
__all__ += symbol.__all__
__getattr__, __dir__ = publish(globals(), "op", make_function)
