"""Compiles the programs of `remx.runtime.pictures.programs`, with a pixel in each lane."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from remx.backends.llvm.data.pixels import ONE_THREAD
from remx.backends.llvm.jit import compiled
from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.values import Mask, Vector, Words
from remx.core.memory import address_of


class _Lanes:
    def __init__(self, k: Builder, channels: int) -> None:
        self._k, self._channels = k, channels
        self._source, self._table, _ = k.operands
        self._height, self._width = (size.in_all_lanes() for size in k.sizes(2))
        self._all = Mask.of(k, True)

    def where(self, condition: Mask, yes: Any, no: Any) -> Vector:
        return condition.choose(yes, no)

    def minimum(self, x: Vector, y: Any) -> Vector:
        return (x < y).choose(x, y)

    def maximum(self, x: Vector, y: Any) -> Vector:
        return (x > y).choose(x, y)

    def floor(self, x: Vector) -> Vector:
        return x.intrinsic("floor")

    def whole(self, x: Vector, highest: Any) -> Words:
        limited = self.minimum(self.maximum(x, 0), highest)
        return self._k.emit(Words, f"fptosi {limited} to {Words.TYPE}")

    def pixel(self, x: Vector, y: Vector) -> list[Vector]:
        row, column = self.whole(y, self._height - 1), self.whole(x, self._width - 1)
        words = self._source.gather(row * self._width + column, self._all).reinterpret(Words)
        return [(words >> 8 * channel & 255).to(Vector) for channel in range(self._channels)]

    def look_up(self, index: Vector, length: int) -> Vector:
        return self._table.gather(self.whole(index, length - 1), self._all)


def _write(
    program: Callable[..., Any], settings: Sequence[Any], channels: int, count: int
) -> Builder:
    k = Builder(3)
    lanes, target = _Lanes(k, channels), k.operands[2]
    height, width = k.sizes(2)
    numbers = [k.number().to(Vector) for _ in range(count)]
    for row in k.range(0, height):
        for start, mask in k.vectors(k.integer(0), width, ragged=True):
            x, y = (
                (start.in_all_lanes() + k.lane_numbers()).to(Vector),
                row.in_all_lanes().to(Vector),
            )
            values = program(lanes, x, y, *settings, *numbers)
            words: Any = sum(lanes.whole(v + 0.5, 255) << 8 * i for i, v in enumerate(values))
            (target + row * width + start).store(words, mask)
    return k


def run(
    program: Callable[..., Any],
    settings: tuple[Any, ...],
    numbers: Sequence[float],
    source: np.ndarray,
    table: np.ndarray,
    target: np.ndarray,
    channels: int,
) -> None:
    """The images are row-major, with four bytes to a pixel. The GIL is released."""
    count = len(numbers)
    code = compiled(
        (program, settings, channels), lambda: _write(program, settings, channels, count)
    )
    addresses = address_of(source), address_of(table), address_of(target), 0
    words = (*addresses, *ONE_THREAD, *source.shape[:2], *target.shape[:2])
    code.function(struct.pack(f"{len(words)}q{count}d", *words, *numbers))
