"""The weights with which resizing sums its pixels, as kernels read them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Writer
from remx.backends.llvm.language.values import Int, Vector
from remx.core.dtypes import DType
from remx.core.sizes.symbols import table
from remx.ops.primitives.resampling import CompressedRows, compressed_weights


def _part(name: str, dtype: DType, method: str, old: int, new: int, transposed: bool) -> np.ndarray:
    return getattr(compressed_weights(method, old, new, dtype, transposed), name)


def most_taps(*axis: Any) -> int:
    starts = _part("starts", *axis)
    return int((starts[1:] - starts[:-1]).max())


class Taps(Writer):
    """The weights along one axis, as compressed rows."""

    @staticmethod
    def arguments(*axis: Any) -> Arguments:
        return Arguments(**{name: table(_part, name, *axis) for name in CompressedRows._fields})

    def of(self, result: Int) -> Iterator[tuple[Int, Vector]]:
        for tap in self.k.range(*((self.starts + result + i).load_int32() for i in (0, 1))):
            yield (
                (self.columns + tap).load_int32(),
                (self.k.numbers(self.weights) + tap).broadcast(),
            )
