"""An old name for `mxnet.symbol.contrib`."""

from functools import partial

from mxnet.symbol import contrib

__getattr__, __dir__ = partial(getattr, contrib), contrib.__dir__
