"""The module by which files of optimizer states know the optimizers."""

from mxnet.optimizer.adam import Adam, Adamax, Nadam
from mxnet.optimizer.adaptive import FTML, AdaDelta, AdaGrad, Ftrl, RMSProp
from mxnet.optimizer.base import Optimizer, create, register
from mxnet.optimizer.large_batch import LAMB, LARS, LBSGD
from mxnet.optimizer.sgd import DCASGD, NAG, SGD, SGLD, Signum, Test, ccSGD
from mxnet.optimizer.updater import Updater, get_updater

__all__ = [
    "DCASGD",
    "FTML",
    "LAMB",
    "LARS",
    "LBSGD",
    "NAG",
    "SGD",
    "SGLD",
    "AdaDelta",
    "AdaGrad",
    "Adam",
    "Adamax",
    "Ftrl",
    "Nadam",
    "Optimizer",
    "RMSProp",
    "Signum",
    "Test",
    "Updater",
    "ccSGD",
    "create",
    "get_updater",
    "register",
]

for _public in map(globals().get, __all__):
    if isinstance(_public, type):
        _public.__module__ = __name__
