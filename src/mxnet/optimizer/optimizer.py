"""The module by which files of optimizer states know the optimizers."""

from mxnet.optimizer.adam import Adam
from mxnet.optimizer.base import Optimizer, create, register
from mxnet.optimizer.sgd import NAG, SGD
from mxnet.optimizer.updater import Updater, get_updater

__all__ = ["NAG", "SGD", "Adam", "Optimizer", "Updater", "create", "get_updater", "register"]

for _public in (NAG, SGD, Adam, Optimizer, Updater):
    _public.__module__ = __name__
