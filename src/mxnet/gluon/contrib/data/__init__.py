"""Less common ways to visit a data set, and in `text` data sets for language models."""

from mxnet._submodules import load_on_use
from mxnet.gluon.contrib.data.sampler import IntervalSampler

__all__ = ["IntervalSampler"]
__getattr__, __dir__ = load_on_use(globals())
