"""Saves and loads `mx.np` arrays, in the format of `mx.nd.save`."""

import os
from typing import Any

from mxnet.ndarray import utils
from mxnet.util import np_shape

__all__ = ["load", "save"]


def save(file: str | os.PathLike[str], arr: Any) -> None:
    """Write an array, a list of them or a dict of them by name. A failure leaves the old file."""
    with np_shape():
        utils.save(file, arr)


def load(file: str | os.PathLike[str]) -> Any:
    """The list or dict of arrays in a file that `save` or `mx.nd.save` wrote."""
    arrays = utils.load(file)
    if isinstance(arrays, dict):
        return {name: array.as_np_ndarray() for name, array in arrays.items()}
    return [array.as_np_ndarray() for array in arrays]
