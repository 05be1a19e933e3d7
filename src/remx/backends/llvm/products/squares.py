"""The squares of a channels-last image that Winograd's tiles cover."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.values import WIDTH, Flag, Int, Mask, Pointer, Vector
from remx.backends.llvm.products.winograd_transforms import both_ways
from remx.core.types import Shape


class Squares:
    """Reads squares of `side` pixels that lie `size` apart. What is outside the image is zero."""

    def __init__(self, k: Builder, image: Pointer, size: int, side: int) -> None:
        self.k, self.image, self.size, self.side = k, image, size, side
        self.zeros = k.pointer()
        self.height, self.width, self.stride, self.top, self.left = k.sizes(5)

    @staticmethod
    def arguments(shape: Shape, stride: int, before: Sequence[int]) -> list[Any]:
        return [np.zeros(shape[1] + 4 * WIDTH, np.float32), *shape[2:], stride, *before]

    def holds(self, y: Int, x: Int) -> Flag:
        """Whether a position in the padded image is no padding."""
        y, x = y - self.top, x - self.left
        return ((y >= 0) & (y < self.height)) & ((x >= 0) & (x < self.width))

    def pixel(self, image: Int, y: Int, x: Int) -> Pointer:
        """At a position in the padded image."""
        line = self.image + (image * self.height + y - self.top) * self.width * self.stride
        return self.holds(y, x).choose(line + (x - self.left) * self.stride, self.zeros)

    def pixels(self, image: Int, down: Int, across: Int) -> list[list[Pointer]]:
        ys, xs = ([index * self.size + i for i in range(self.side)] for index in (down, across))
        return [[self.pixel(image, y, x) for x in xs] for y in ys]


def load_channels(pixels: Any, channel: Int, mask: Mask | None) -> list[list[Vector]]:
    return [[(pixel + channel).load(mask) for pixel in row] for row in pixels]


def transformed(k: Builder, square: Any, transform: Any) -> list[Vector]:
    with k.contracting():
        return list(itertools.chain(*both_ways(transform, square)))
