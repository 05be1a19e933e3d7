"""Gluon: networks as Python objects, run step by step or compiled with `hybridize`."""

import importlib
from typing import TYPE_CHECKING, Any

from mxnet.gluon.block import Block, HybridBlock, SymbolBlock
from mxnet.gluon.parameter import (
    Constant,
    DeferredInitializationError,
    Parameter,
    ParameterDict,
    tensor_types,
)
from mxnet.gluon.trainer import Trainer

if TYPE_CHECKING:
    from mxnet.gluon import contrib, data, loss, model_zoo, nn, rnn, utils  # noqa: F401

_LAZY = ("contrib", "data", "loss", "model_zoo", "nn", "rnn", "utils")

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
__all__ += _LAZY


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"remx has no {__name__}.{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
