"""Parts a convolution's result into regions, whose pixels all have the same taps as terms.

A transposed convolution's result falls into one phase for each step of its stride, and each phase is
a plain convolution with some of the taps. A phase is cut wherever a tap enters or leaves the source.
The kernel finds the cuts as it runs, so a new size needs no new table.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div
from remx.backends.llvm.language.values import Int
from remx.core.sizes.symbols import table
from remx.ops.primitives.windows import Windows


class Census(NamedTuple):
    """Of one axis, for estimates of cost."""

    # How many are terms of an average pixel.
    taps: float
    # One over the length of the span in which an average term lies.
    shortness: float
    spans: int


class Axis(NamedTuple):
    sources: int
    results: int
    kernel: int
    stride: int
    dilation: int
    before: int
    transposed: bool

    @property
    def result_step(self) -> int:
        """From one pixel of a phase to the next."""
        return self.stride if self.transposed else 1

    @property
    def tap_step(self) -> int:
        """Among the sources, from one tap of a phase to the next."""
        return self.dilation // math.gcd(self.dilation, self.result_step)

    def tap_order(self) -> tuple[int, ...]:
        """Phase by phase, and within each in the order of their sources."""
        if not self.transposed:
            return tuple(range(self.kernel))
        return tuple(
            sorted(range(self.kernel), key=lambda t: (t * self.dilation % self.stride, -t))
        )

    def census(self) -> Census:
        size, count = (self.results, self.sources) if self.transposed else self[:2]
        shifts = np.arange(self.kernel) * self.dilation - self.before
        # [its first or beyond its last][tap]: the windows in which a tap is not padding
        ends = np.clip(ceil_div(np.array([[0], [size]]) - shifts, self.stride), 0, count)
        terms = int(np.diff(ends, axis=0).sum())
        if self.transposed:
            ends += shifts // self.stride + shifts % self.stride * (self.results + 1)
        cuts = sorted(set(ends.flat))  # np.unique would import numpy.ma
        visits = int(np.diff(np.searchsorted(cuts, ends), axis=0).sum())
        return Census(terms / self.results, visits / max(terms, 1), len(cuts) - 1)

    def arguments(self) -> Arguments:
        phases = min(self.result_step, self.results)
        return Arguments(
            sources=self.sources,
            results=self.results,
            kernel=self.kernel,
            result_step=self.result_step,
            source_step=self.stride // self.result_step,
            tap_step=self.tap_step,
            phases=phases,
            table=table(_phase_table, self._replace(sources=0, results=0), phases),
        )


def axes_of(windows: Windows, transposed: bool) -> list[Axis]:
    ends = (windows.counts, windows.sizes) if transposed else windows[:2]
    return [Axis(*values, transposed) for values in zip(*ends, *windows[2:])]  # type: ignore[call-arg]


def _phase_table(axis: Axis, phases: int) -> np.ndarray:
    """[phase]: the source of its first pixel's first tap, that tap's place, and how many it has."""
    if not axis.transposed:
        return np.array([-axis.before, 0, axis.kernel], np.int64)
    shifts, cells = np.array(axis.tap_order()) * axis.dilation, np.arange(phases) + axis.before
    first, last = (
        np.searchsorted(shifts % axis.stride, cells % axis.stride, side)
        for side in ("left", "right")
    )
    sources = (cells - shifts[first % axis.kernel]) // axis.stride
    return np.stack([sources, first, last - first], axis=1).astype(np.int64)


class Span(NamedTuple):
    """A region along one axis: its first pixel, and the first tap and the source of that."""

    result: Int
    pixels: Int
    source: Int
    tap: Int
    taps: Int


class AxisWriter(Writer):
    def spans(self, start: Int, stop: Int) -> Iterator[Span]:
        """A loop over those of the results from `start` to `stop`."""
        k = self.k

        def steps(distance: Int, step: Int) -> Int:
            return ceil_div(distance.max(0), step)

        for phase in k.range(0, self.phases):
            origin, tap, taps = (self.table.load_word(3 * phase + i, Int) for i in range(3))
            pixel = k.variable(steps(start - phase, self.result_step))
            end = steps(stop - phase, self.result_step)
            for _ in k.while_(lambda: pixel.value < end):  # noqa: B023
                source, length = origin + pixel.value * self.source_step, end - pixel.value
                edges = [0 - source, self.sources - source]
                first, last = (steps(edge, self.tap_step).min(taps) for edge in edges)
                for edge, short in zip(edges, (first, last)):
                    # The last of the taps that fall short of this edge is the next to cross it.
                    crossing = steps(edge - (short - 1) * self.tap_step, self.source_step)
                    length = (short > 0).choose(length.min(crossing), length)
                result = phase + pixel.value * self.result_step
                yield Span(
                    result, length, source + first * self.tap_step, tap + first, last - first
                )
                pixel.value += length


def regions(k: Builder, axes: Sequence[AxisWriter], lines: tuple[Int, Int]) -> Iterator[list[Span]]:
    """A loop over the regions, within some lines of the first axis."""
    for span in axes[0].spans(*lines):
        if len(axes) == 1:
            yield [span]
            continue
        for others in regions(k, axes[1:], (k.integer(0), axes[1].results)):
            yield [span, *others]
