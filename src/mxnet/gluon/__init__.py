"""Gluon: networks as Python objects, run step by step or compiled with `hybridize`."""

from typing import TYPE_CHECKING

from mxnet._submodules import load_on_use
from mxnet.gluon.block import Block, HybridBlock, SymbolBlock
from mxnet.gluon.parameter import (
    Constant,
    DeferredInitializationError,
    Parameter,
    ParameterDict,
    tensor_types,
)

if TYPE_CHECKING:
    from mxnet.gluon import contrib, data, loss, model_zoo, nn, rnn, utils
    from mxnet.gluon.trainer import Trainer

__all__ = [
    "Block",
    "Constant",
    "DeferredInitializationError",
    "HybridBlock",
    "Parameter",
    "ParameterDict",
    "SymbolBlock",
    "Trainer",
    "tensor_types",
]
__all__ += ["contrib", "data", "loss", "model_zoo", "nn", "rnn", "utils"]
__getattr__, __dir__ = load_on_use(globals(), Trainer="trainer.Trainer")
