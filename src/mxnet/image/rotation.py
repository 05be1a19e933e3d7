"""Rotation of float32 images of (channels, height, width), or of batches of them."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from mxnet.ndarray import NDArray
from remx.core.tensor import Tensor
from remx.ops.vision.warping import Turn
from remx.runtime.array import Array
from remx.runtime.eager.dispatch import invoke


def imrotate(
    src: NDArray, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """The images turned anticlockwise, by one angle or by an array with one for each.

    `zoom_in` enlarges them until no blank corner shows; `zoom_out` shrinks them until all shows.
    """
    if zoom_in and zoom_out:
        raise ValueError("choose zoom_in or zoom_out, not both")
    if src.dtype != np.float32:
        raise TypeError(f"only float32 images can be rotated, not {np.dtype(src.dtype)}")
    if src.ndim not in (3, 4):
        raise ValueError(f"expected an image of three axes or a batch of four, not {src.shape}")
    if src.ndim == 3 and not isinstance(rotation_degrees, Real):
        raise TypeError("the angle for a single image must be a number")
    images = src if src.ndim == 4 else src.reshape((1, *src.shape))
    angles = np.radians(np.asarray(rotation_degrees, np.float64))
    if angles.shape not in ((), (len(images),)):
        raise ValueError(f"{len(images)} images need as many angles, not {angles.shape}")
    turns = np.stack([f(np.broadcast_to(angles, len(images))) for f in (np.cos, np.sin)], 1)
    if zoom_in or zoom_out:
        sides = src.shape[-2:]
        overhang = abs(turns) @ [[1], [max(sides) / min(sides)]]  # of the turned bounding box
        turns = turns * overhang if zoom_out else turns / overhang
    given = [images, Array(Tensor.adopt(turns.astype(np.float32)))]
    return invoke(Turn(), given, src._placement.wrap_result)[0].reshape(src.shape)


def random_rotate(
    src: NDArray, angle_limits: Sequence[float], zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """`imrotate`, by an angle drawn for each image from between the limits."""
    low, high = angle_limits
    angles = np.random.uniform(low, high, len(src) if src.ndim == 4 else None)
    return imrotate(src, angles, zoom_in, zoom_out)
