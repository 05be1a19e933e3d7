"""`mx.np` is not there yet. Libraries import it beside `mx.nd`, so only using it is an error."""

from typing import NoReturn


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"remx does not have mx.np arrays yet, and so no mxnet.numpy.{name}")
