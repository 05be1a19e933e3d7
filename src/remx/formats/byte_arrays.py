"""The files that MNIST (idx) and CIFAR are published in."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np

from remx.core.errors import MXNetValueError

_IDX_BYTES = 8  # the idx format's code for unsigned bytes


def _invalid(path: Path, why: object) -> MXNetValueError:
    return MXNetValueError(
        f"{path} is not a valid data file ({why}); replace it, or remove it to download it"
    )


def read_idx(path: Path, rank: int) -> np.ndarray:
    """The bytes in an idx file of `rank` axes, gzipped or not."""
    contents = path.read_bytes()
    if contents.startswith(b"\x1f\x8b"):
        try:
            contents = gzip.decompress(contents)
        except (OSError, EOFError, zlib.error) as error:
            raise _invalid(path, error) from error
    header = 4 + 4 * rank
    if len(contents) < header or contents[:4] != bytes([0, 0, _IDX_BYTES, rank]):
        raise _invalid(path, f"it lacks the header of an idx file of rank {rank}")
    shape = tuple(np.frombuffer(contents, ">u4", rank, offset=4).tolist())
    if len(contents) - header != math.prod(shape):
        raise _invalid(path, f"{len(contents) - header} bytes do not fill the shape {shape}")
    return np.frombuffer(contents, np.uint8, offset=header).reshape(shape)


def read_cifar(path: Path, class_counts: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The images, with their channels last, and a column of labels for each kind of label."""
    kinds = len(class_counts)
    contents, record = np.fromfile(path, np.uint8), kinds + 3 * 32 * 32
    if not contents.size or contents.size % record:
        raise _invalid(path, f"{contents.size} bytes are not records of {record}")
    labels, pixels = np.hsplit(contents.reshape(-1, record), [kinds])
    if (labels >= class_counts).any():
        raise _invalid(path, "it has labels beyond the last class")
    return np.moveaxis(pixels.reshape(-1, 3, 32, 32), 1, -1), labels
