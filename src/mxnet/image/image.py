"""The functions on single images, under the path that MXNet gives them."""

from typing import Any

from mxnet.image.decoding import imdecode, imread
from mxnet.image.geometry import _get_interp_method as _get_interp_method
from mxnet.image.geometry import (
    center_crop,
    fixed_crop,
    imresize,
    random_crop,
    random_size_crop,
    resize_short,
    scale_down,
)
from mxnet.image.rotation import imrotate, random_rotate

__all__ = [
    "center_crop",
    "color_normalize",
    "fixed_crop",
    "imdecode",
    "imread",
    "imresize",
    "imrotate",
    "random_crop",
    "random_rotate",
    "random_size_crop",
    "resize_short",
    "scale_down",
]


def color_normalize(src: Any, mean: Any, std: Any = None) -> Any:
    """`(src - mean) / std`, leaving out whichever is None."""
    centred = src if mean is None else src - mean
    return centred if std is None else centred / std
