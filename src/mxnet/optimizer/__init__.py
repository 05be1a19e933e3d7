"""Rules that turn gradients into changes of weights."""

from mxnet.optimizer.optimizer import (
    NAG,
    SGD,
    Adam,
    Optimizer,
    Updater,
    create,
    get_updater,
    register,
)

__all__ = ["NAG", "SGD", "Adam", "Optimizer", "Updater", "create", "get_updater", "register"]
