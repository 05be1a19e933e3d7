"""Changes of colour, each as a matrix that multiplies (red, green, blue, 1) from the right."""

import math
from typing import Any

import numpy as np

from mxnet import ndarray
from mxnet.image.arrays import as_picture, like, values_of
from mxnet.ndarray import NDArray
from remx.core.errors import MXNetValueError

# ImageNet's statistics, and the principal components of its colours (Krizhevsky et al., 2012).
MEAN, STD = (123.68, 116.28, 103.53), (58.395, 57.12, 57.375)
EIGENVALUES = (55.46, 4.794, 1.148)
EIGENVECTORS = ((-0.5675, 0.7192, 0.4009), (-0.5808, -0.0045, -0.814), (-0.5836, -0.6948, 0.4203))

# To NTSC's YIQ and back, to three decimals. The first row is the luma.
_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
_FROM_YIQ = np.array([[1.0, 0.956, 0.621], [1.0, -0.272, -0.647], [1.0, -1.107, 1.705]])
LUMA = _TO_YIQ[0]
_UNCHANGED, _CONSTANT_ROW = np.eye(4, 3), np.eye(4)[:, 3:]


def mixing(weights: Any) -> np.ndarray:
    """Makes each channel this weighted sum of the three."""
    return np.append(weights, 0)[:, None].repeat(3, 1)


GREY = mixing(LUMA)


def brightness(factor: Any) -> np.ndarray:
    return _UNCHANGED * factor


def contrast(factor: float, pixels: np.ndarray) -> np.ndarray:
    exact = np.uint32 if pixels.dtype == np.uint8 else np.float64
    rows = pixels.reshape(len(pixels), -1).sum(0, exact)  # long rows are quick; three channels not
    mean = rows.reshape(-1, 3).sum(0) @ LUMA * 3 / pixels.size
    matrix = _UNCHANGED * factor
    matrix[3] = mean * (1 - factor)
    return matrix


def saturation(factor: float) -> np.ndarray:
    return _UNCHANGED * factor + GREY * (1 - factor)


def hue(half_turns: float) -> np.ndarray:
    cos, sin = math.cos(half_turns * math.pi), math.sin(half_turns * math.pi)
    turn = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
    return _UNCHANGED @ (_FROM_YIQ @ turn @ _TO_YIQ).T


def lighting(strengths: Any, values: Any = EIGENVALUES, vectors: Any = EIGENVECTORS) -> np.ndarray:
    """A matrix for three strengths, or one for each row of three."""
    shifts = ((np.asarray(strengths) * values)[..., None, :] * np.asarray(vectors)).sum(-1)
    return _UNCHANGED + _CONSTANT_ROW * shifts[..., None, :]


def rgb_values(src: Any) -> np.ndarray:
    if src.ndim != 3 or src.shape[2] != 3:
        raise MXNetValueError(f"expected an RGB image of (height, width, 3), not {src.shape}")
    return values_of(src)


def recoloured(src: NDArray, matrix: np.ndarray) -> NDArray:
    rgb_values(src)
    if picture := as_picture(src, (np.uint8, np.float32)):
        return like(src, picture.render(colours=matrix))
    factors, offset = (ndarray.array(part, dtype=src.dtype) for part in (matrix[:3], matrix[3]))
    return ndarray.broadcast_add(ndarray.dot(src, factors), offset)


def color_normalize(src: Any, mean: Any, std: Any = None) -> Any:
    """`(src - mean) / std`, leaving out whichever is None."""
    centred = src if mean is None else src - mean
    return centred if std is None else centred / std
