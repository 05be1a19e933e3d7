"""Applies an optimizer to a network's parameters."""

from mxnet.gluon.trainer.steps import Trainer

__all__ = ["Trainer"]

# Pickles name a class by its module, which must be the public one.
Trainer.__module__ = __name__
