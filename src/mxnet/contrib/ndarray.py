"""An old name for `mxnet.ndarray.contrib`."""

from functools import partial

from mxnet.ndarray import contrib

__getattr__, __dir__ = partial(getattr, contrib), contrib.__dir__
