"""Less common ways to visit a data set."""

from mxnet._submodules import load_on_use
from mxnet.gluon.contrib.data.sampler import IntervalSampler

__all__ = ["IntervalSampler"]
__getattr__, __dir__ = load_on_use(globals())
