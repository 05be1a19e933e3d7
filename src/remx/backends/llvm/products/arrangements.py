"""Three ways to spread a convolution's channels over the lanes of vectors, and what each costs.

Here `channels` are what one group reads, and `filters` what it writes, also if it is transposed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from remx.backends.llvm.language.builder import Builder, ceil_div
from remx.backends.llvm.language.control import Variable
from remx.backends.llvm.language.lanes import lane_sums
from remx.backends.llvm.language.values import WIDTH, Int, Mask, Pointer, Vector
from remx.backends.llvm.products.tiles import Tile, TileShape, in_vectors, span, tile_slowing
from remx.backends.target import target
from remx.core.dtypes import DType
from remx.core.layout import Strides

# In multiply-adds of vectors: starting a tile on a run of memory, and finishing a row of results.
_RUN_COST, _ROW_COST = 12, 5
NO_WEIGHT = -(2**31)


class Groups(NamedTuple):
    number: int
    channels: int
    filters: int

    @property
    def per_vector(self) -> int:
        return min(max(WIDTH // max(self.channels, self.filters), 1), self.number)


def tile_shapes(dtype: DType) -> list[TileShape]:
    return in_vectors(sorted(tile_slowing(), key=lambda shape: shape[1]), dtype)


def step_cost(shape: TileShape) -> float:
    """Of a step of a tile's sums, whose loads hinder the multiplications a little."""
    return shape.rows * shape.vectors + 0.4 * (shape.rows + shape.vectors)


class Operands(NamedTuple):
    """What a tile multiplies: a run of each row, and the weights from `step` on."""

    rows: Sequence[Pointer]
    panel: Pointer
    step: Int
    length: Int
    # How many steps the panel has, and which lanes of a row hold its channels.
    depth: Int
    mask: Mask | None


@dataclass(frozen=True)
class AcrossFilters:
    """Lanes are filters of one group, as in a matrix product."""

    shape: TileShape
    name: ClassVar[str] = "filters"
    # Whether adjacent pixels can be read as one run.
    joins_taps: ClassVar[bool] = True

    @property
    def bundle(self) -> int:
        """How many groups a panel serves."""
        return 1

    @property
    def columns(self) -> int:
        """How many results a panel gives for each pixel."""
        return self.shape.columns

    @property
    def pitch(self) -> int:
        """From one row of `totals` to the next."""
        return self.shape.columns

    def panels(self, groups: Groups) -> tuple[int, int]:
        """How many bundles there are, and how many panels each has."""
        return ceil_div(groups.number, self.bundle), ceil_div(groups.filters, self.columns)

    def cost(self, groups: Groups, runs: float, length: float) -> float:
        """For a pixel that sums so many runs of this length."""
        bundles, panels = self.panels(groups)
        return bundles * panels * (self._tile_cost(runs, length) / self.shape.rows + _ROW_COST)

    def _tile_cost(self, runs: float, length: float) -> float:
        return runs * (length * step_cost(self.shape) + _RUN_COST) + 2 * step_cost(self.shape)

    def offsets(self, groups: Groups, strides: Strides, filters: np.ndarray) -> np.ndarray:
        """[panel][lane]: where the weights of the first step lie, given the strides of groups and
        of channels, and each filter's offset."""
        bundles, panels = self.panels(groups)
        bundle, lane = np.ogrid[:bundles, : panels * self.columns]
        group = bundle * self.bundle + lane // groups.filters
        exists = (lane < self.bundle * groups.filters) & (group < groups.number)
        found = np.where(exists, group * strides[0] + filters[lane % groups.filters], NO_WEIGHT)
        gap = (0, 0), (0, self.pitch - self.columns)
        return np.pad(found.reshape(-1, self.columns), gap, constant_values=NO_WEIGHT)

    def packed_shape(self, groups: Groups) -> tuple[int, int, int]:
        """The panels, the steps of each tap, and the lanes of each step."""
        bundles, panels = self.panels(groups)
        return bundles * panels, groups.channels, self.pitch

    def accumulate(self, tile: Tile, given: Operands) -> None:
        tile.accumulate(given.rows, given.panel + given.step * self.pitch, given.length)

    def totals(self, k: Builder, sums: Sequence[Variable]) -> list[Vector]:
        return [total.value for total in sums]


@dataclass(frozen=True)
class AcrossGroups(AcrossFilters):
    """Lanes are the filters of several small groups, and a shuffle brings each its own channel."""

    groups: Groups
    name = "groups"
    joins_taps = False

    @property
    def bundle(self) -> int:
        return self.groups.number

    @property
    def columns(self) -> int:
        return self.bundle * self.groups.filters

    def _tile_cost(self, runs: float, length: float) -> float:
        return runs * (length * step_cost(self.shape) * 1.2 + _RUN_COST)

    def accumulate(self, tile: Tile, given: Operands) -> None:
        _, channels, filters = self.groups
        firsts = [min(lane // filters, self.bundle - 1) * channels for lane in range(WIDTH)]
        weights = [(given.panel + (given.step + i) * WIDTH).load() for i in range(channels)]
        pixels = [row.load(given.mask) for row in given.rows]
        for channel, weight in enumerate(weights):
            for pixel, (total,) in zip(pixels, tile.sums):
                factor = pixel.shuffle(pixel, [first + channel for first in firsts])
                total.value = factor.multiply_add(weight, total.value)


@dataclass(frozen=True)
class AlongSum(AcrossFilters):
    """Lanes are terms of one sum, and are added together at the end. It suits few filters."""

    name = "terms"

    @property
    def columns(self) -> int:
        return self.shape.vectors

    @property
    def pitch(self) -> int:
        return self.shape.vectors

    def _tile_cost(self, runs: float, length: float) -> float:
        steps = ceil_div(max(round(length), 1), WIDTH)
        return runs * (steps * step_cost(self.shape) * 1.3 + _RUN_COST) + 4 * step_cost(self.shape)

    def offsets(self, groups: Groups, strides: Strides, filters: np.ndarray) -> np.ndarray:
        """Each filter is packed like a panel of one step, whose lanes are its channels."""
        firsts = super().offsets(groups, strides, filters).reshape(-1, 1)
        return np.where(
            firsts == NO_WEIGHT, firsts, firsts + np.arange(groups.channels) * strides[1]
        )

    def packed_shape(self, groups: Groups) -> tuple[int, int, int]:
        return super().packed_shape(groups)[0] * self.columns, 1, groups.channels

    def accumulate(self, tile: Tile, given: Operands) -> None:
        filters = [given.panel + f * given.depth + given.step for f in range(self.columns)]
        for i, mask in tile.k.vectors(0, given.length, ragged=True):
            weights = [(start + i).load(mask) for start in filters]
            for row, sums in zip(given.rows, tile.sums):
                factor = (row + i).load(mask)
                for total, weight in zip(sums, weights):
                    total.value = factor.multiply_add(weight, total.value)

    def totals(self, k: Builder, sums: Sequence[Variable]) -> list[Vector]:
        values, totals = super().totals(k, sums), []
        for first in range(0, len(values), WIDTH):
            some = values[first : first + WIDTH]
            spare = (1 << (len(some) - 1).bit_length()) - len(some)
            totals.append(lane_sums(some + [k.vector(0)] * spare))
        return totals


Arrangement = AcrossFilters


def arrangements(groups: Groups, dtype: DType) -> list[Arrangement]:
    found = [kind(shape) for kind in (AcrossFilters, AlongSum) for shape in tile_shapes(dtype)]
    if groups.per_vector > 1:
        registers = target().registers // span(dtype)
        rows = min(8 if registers >= 32 or groups.channels == 1 else 6, registers // 2)
        found.append(AcrossGroups(TileShape(rows, 1), groups._replace(number=groups.per_vector)))
    return found
