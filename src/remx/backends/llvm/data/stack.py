"""Many small images. Each change takes one call for all, instead of one for each.

The kernels are those that change a single Picture, so the results have the same bits.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.backends.llvm.data import pixel_programs, pixels
from remx.backends.llvm.data.calls import ONE_THREAD, call_each
from remx.core.memory import address_of, allocate
from remx.ops.primitives.resampling import tap_table
from remx.ops.vision.images import interpolation_method

_LONGEST_SIDE = 1 << 12
# The most that a step may write for all the images at once.
_MOST_PIXELS = 1 << 22


class _Axis(NamedTuple):
    """For each image, where its first pixel's taps start in `table`, and how many a pixel has."""

    table: np.ndarray
    starts: np.ndarray
    taps: Any

    def addresses(self, pixel: Any = 0) -> np.ndarray:
        return address_of(self.table) + (self.starts + pixel * self.taps) * pixels.TAP_BYTES


def _unchanged(count: int) -> _Axis:
    table = tap_table("nearest", _LONGEST_SIDE, _LONGEST_SIDE).reshape(-1, 2)
    return _Axis(table, np.zeros(count, np.int64), np.ones(count, np.int64))


def _resampled(methods: list[str], old: np.ndarray, new: np.ndarray) -> _Axis:
    numbers: dict[tuple[str, int, int], int] = {}
    keys = zip(methods, old.tolist(), new.tolist())
    chosen = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    tables = [tap_table(*key) for key in numbers]
    lengths, taps = np.array([(table.size // 2, table.shape[1]) for table in tables]).T
    joined = np.concatenate([table.reshape(-1, 2) for table in tables])
    return _Axis(joined, (lengths.cumsum() - lengths)[chosen], taps[chosen])


class Stack(NamedTuple):
    """Images of bytes. Arrays have a row for each, and pairs are (x, y) or (width, height).

    As in a Picture, a resize and the crops after it wait in `axes` for the next pass.
    """

    # What the addresses point into: one buffer, or the arrays that the stack began with.
    memory: Any
    channels: int
    pixel_bytes: int
    addresses: np.ndarray
    row_bytes: np.ndarray
    sizes: np.ndarray
    axes: tuple[_Axis, _Axis] | None = None

    @staticmethod
    def packed(sizes: np.ndarray, channels: int, pixel_bytes: int) -> "Stack":
        """Images that lie end to end in a new buffer."""
        row_bytes = sizes[:, 0] * pixel_bytes
        lengths = row_bytes * sizes[:, 1]
        ends = lengths.cumsum()
        memory = allocate(ends.item(-1))
        addresses = address_of(memory) + ends - lengths
        return Stack(memory, channels, pixel_bytes, addresses, row_bytes, sizes)

    def cropped(self, corners: np.ndarray, sizes: np.ndarray) -> "Stack":
        if self.axes is None:
            offsets = corners[:, 0] * self.pixel_bytes + corners[:, 1] * self.row_bytes
            return self._replace(addresses=self.addresses + offsets, sizes=sizes)
        across, down = (
            axis._replace(starts=axis.starts + first * axis.taps)
            for axis, first in zip(self.axes, corners.T)
        )
        return self._replace(axes=(across, down), sizes=sizes)

    def resized(self, sizes: np.ndarray, interps: np.ndarray) -> "Stack":
        grows: Any = (sizes > self.sizes).any(1)
        methods = list(map(interpolation_method, interps.tolist(), grows.tolist()))
        across, down = (_resampled(methods, *pair) for pair in zip(self.sizes.T, sizes.T))
        plain = self._copied(self.pixel_bytes) if self.axes else self
        return plain._replace(axes=(across, down), sizes=sizes)

    def padded(self, margin: int, fill: int) -> "Stack":
        canvas = Stack.packed(self.sizes + 2 * margin, self.channels, self.pixel_bytes)
        canvas.memory[...] = fill
        self._copy_to(canvas.cropped(np.full((1, 2), margin), self.sizes))
        return canvas

    def mapped(
        self, programs: Sequence[Any], chosen: np.ndarray, numbers: np.ndarray, sizes: np.ndarray
    ) -> "Stack":
        """Each image as the Program that is `chosen` for it makes it, from its row of `numbers`."""
        source = self._copied(4) if self.axes or self.pixel_bytes != 4 else self
        target = Stack.packed(sizes, self.channels, 4)
        tables = np.array([address_of(program.table) for program in programs])[chosen]
        words = source.addresses, tables, target.addresses, 0, *ONE_THREAD
        words += pixel_programs.Sizes(
            row_bytes=source.row_bytes,
            source_width=source.sizes[:, 0],
            source_height=source.sizes[:, 1],
            width=sizes[:, 0],
            height=sizes[:, 1],
        )

        def code_of(number: int) -> Any:
            return pixel_programs.code_of(programs[number], self.channels, numbers.shape[1])

        call_each(chosen, code_of, words, numbers.astype(np.float64))
        return target

    def as_array(self) -> tuple["Stack", np.ndarray]:
        """Images of one size: a copy if need be, and its bytes as (image, row, column, byte)."""
        width, height = self.sizes[0].tolist()
        shape = len(self.sizes), height, width, self.pixel_bytes
        is_dense = isinstance(self.memory, np.ndarray) and not self.axes
        if is_dense:
            places = address_of(self.memory) + np.arange(shape[0]) * (height * width * shape[3])
            is_dense = ((self.addresses == places) & (self.row_bytes == width * shape[3])).all()
        dense = self if is_dense else self._copied(self.pixel_bytes)
        return dense, np.ndarray(shape, np.uint8, dense.memory)

    def render(self, out: np.ndarray, mirrors: np.ndarray, terms: np.ndarray | None) -> None:
        """Into `out`, which is NCHW with unbroken rows. `terms` has each image's `normalise`."""
        image, plane, row, pixel = out.strides
        target = address_of(out) + np.arange(len(out)) * image
        self._render(target, (row, pixel, plane), out.itemsize, self.channels, mirrors, terms)

    def _copied(self, pixel_bytes: int) -> "Stack":
        copy = Stack.packed(self.sizes, self.channels, pixel_bytes)
        self._copy_to(copy)
        return copy

    def _copy_to(self, other: "Stack") -> None:
        # The unused fourth byte is copied too, since sparing it would take a masked store.
        strides = other.row_bytes, other.pixel_bytes, 1
        self._render(other.addresses, strides, 1, self.pixel_bytes, False, None)

    def _render(
        self,
        target: np.ndarray,
        strides: tuple[Any, int, int],
        itemsize: int,
        channels: int,
        mirrors: Any,
        terms: np.ndarray | None,
    ) -> None:
        count, (widths, heights) = len(self.sizes), self.sizes.T
        across, down = self.axes or [_unchanged(count)] * 2
        first = across.table[across.starts, 0] * self.pixel_bytes
        last = across.table[across.starts + widths * across.taps - 1, 0] * self.pixel_bytes
        spans = last + channels - first
        scratch = pixels.scratch_for(spans.max())
        words = self.addresses, target, address_of(scratch), *ONE_THREAD
        words += pixels.Geometry(
            rows=down.addresses(),
            columns=across.addresses(mirrors * (widths - 1)),
            height=heights,
            row_step=down.taps * pixels.TAP_BYTES,
            row_count=down.taps,
            width=widths,
            column_step=across.taps * pixels.TAP_BYTES * (1 - 2 * mirrors),
            column_count=across.taps,
            first=first,
            span=spans,
            source_row=self.row_bytes,
            source_pixel=self.pixel_bytes,
            target_row=strides[0],
            target_pixel=strides[1],
            target_channel=strides[2],
        )

        def code_of(kind: int) -> Any:
            form = True, itemsize == 1, channels, strides[1] // itemsize
            return pixels.code_of(form, *divmod(kind, 1 << 16), False, terms is not None)

        numbers = np.empty((count, 0)) if terms is None else terms.astype(np.float32)
        call_each(down.taps << 16 | across.taps, code_of, words, numbers)


def stack_of(images: Sequence[np.ndarray], sizes: np.ndarray) -> Stack | None:
    widths, heights = sizes[..., 0], sizes[..., 1]
    is_possible = (
        widths.min() >= pixels.GROUP
        and heights.min() > 0
        and sizes.max() <= _LONGEST_SIDE
        and (widths * heights).sum(1).max() <= _MOST_PIXELS
    )
    if not is_possible:
        return None
    channels, steps = images[0].shape[2], {image.strides[1] for image in images}
    pixel_bytes = max(steps)
    if len(steps) > 1:
        images = [x if x.strides[1] == pixel_bytes else _spread(x, pixel_bytes) for x in images]
    addresses = np.array(list(map(address_of, images)))
    return Stack(images, channels, pixel_bytes, addresses, widths[0] * pixel_bytes, sizes[0])


def _spread(image: np.ndarray, pixel_bytes: int) -> np.ndarray:
    wider = np.zeros((*image.shape[:2], pixel_bytes), np.uint8)[:, :, : image.shape[2]]
    wider[...] = image
    return wider
