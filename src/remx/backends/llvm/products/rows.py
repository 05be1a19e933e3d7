"""The rows of a product's left operand. A convolution's are its windows, found through a table."""

import math
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from remx.backends.interface import DeclinedError, Layout, Slot
from remx.backends.llvm.language.values import Int, Pointer
from remx.backends.llvm.products.matrices import matrix_layout
from remx.backends.llvm.products.packing import offsets_of
from remx.backends.llvm.products.padding import Bordered
from remx.core.layout import channels_last, row_major
from remx.core.sizes.symbols import computed, table
from remx.ops.primitives.windows import Windows

# Up to this many, an image is given a border, so that one tap reads a whole line of a window.
FEW_CHANNELS = 4
_MOST_TABLE_ENTRIES = 1 << 24
# How many windows NumPy adds up at once.
_RUN = 256


class Rows(NamedTuple):
    """The left operand. Without a table, its rows are `stride` apart; with one, its images are.
    In a bordered image, the windows of a line are, and the table has only the first window.

    For `gemm`, distances and lengths within it count the words of its Arithmetic.
    """

    layout: Layout
    length: int
    stride: int
    # How many adjacent elements each tap reads.
    run: int
    # From `window_table`; how many windows an image has, or if it is bordered a line; and their taps.
    table: Any = None
    pixels: int = 0
    taps: int = 1
    # In a bordered image, where each line of windows starts.
    lines: Any = None
    # How many matrices a batched product has, and a table of where each starts.
    matrices: int = 1
    starts: Any = np.zeros(1, np.int32)


def takes_border(windows: Windows, channels: int, most: int = FEW_CHANNELS) -> bool:
    return channels <= most and windows.dilations[-1] == 1 and min(windows.before) >= 0


def window_rows(
    windows: Windows, data: Slot, per_word: int, at_any_cost: bool = False, most: int = FEW_CHANNELS
) -> Rows:
    """Each window as a row of a matrix, measured in units of `per_word` elements.

    `at_any_cost` allows a table of any size, for a product that only NumPy would take otherwise.
    Up to `most` channels, the image is given a border.
    """
    shape = data.type.shape
    count, (words, spare) = shape[0] * math.prod(windows.counts), divmod(shape[1], per_word)
    layout, stride = matrix_layout(data, 1)
    if stride % per_word:
        layout, stride = channels_last(shape), shape[1]
    stride //= per_word
    if max(windows.kernel + windows.strides) == 1 and windows.sizes == windows.counts and not spare:
        return Rows(layout, count, stride, words)
    if not takes_border(windows, shape[1], most):
        return Rows(
            layout,
            count,
            stride * math.prod(shape[2:]),
            words,
            *window_table(windows, stride, at_any_cost),
        )
    after = tuple(computed(max, cells, 0) for cells in windows.after)
    bordered = Bordered(shape, windows.before, after, data.type.dtype)
    words = bordered.pixel_words
    image, *pitches = row_major((shape[0], *bordered.sizes, words))[:-2]
    tap_steps, steps = (tuple(map(mul, pitches, x)) for x in (windows.dilations, windows.strides))
    if bordered.nbytes // shape[0] >= 1 << 31:
        raise DeclinedError("the padded image is too large for 32-bit offsets")
    taps = table(offsets_of, windows.kernel[:-1], tap_steps)
    lines = table(offsets_of, (shape[0], *windows.counts[:-1]), (image, *steps), np.int64)
    line = words * windows.strides[-1], words * windows.kernel[-1], taps, windows.counts[-1]
    return Rows(bordered, count, *line, math.prod(windows.kernel[:-1]), lines)


def locate_window(rows: Any, outer: Int, inner: Int) -> tuple[Int, Pointer]:
    """In a kernel with the arguments of Rows, from a row's quotient and remainder by `pixels`:
    what its taps' offsets count from, and where they are listed."""
    if rows.lines is None:
        return outer * rows.stride, rows.table + inner * rows.taps
    return rows.lines.load_word(outer, Int) + inner * rows.stride, rows.table


def window_table(
    windows: Windows, pixel_stride: int, at_any_cost: bool = False
) -> tuple[Any, int, int]:
    """[window][tap]: where each tap starts within an image, or -1 in the padding; and its shape."""
    if math.prod(windows.counts + windows.kernel) > _MOST_TABLE_ENTRIES and not at_any_cost:
        raise DeclinedError("the table of its windows would be too large")
    if math.prod(windows.sizes) * pixel_stride >= 1 << 31:
        raise DeclinedError("the padded image is too large for 32-bit offsets")
    shape = math.prod(windows.counts), math.prod(windows.kernel)
    return table(_tap_offsets, windows, pixel_stride), *shape


def _tap_offsets(windows: Windows, pixel_stride: int) -> np.ndarray:
    """From the last axis to the first, in sums whose inner loops run over whole lines of it."""
    offsets: Any = None
    taps, stride, inner = np.arange(math.prod(windows.kernel), dtype=np.int32), pixel_stride, 1
    is_padded = False
    for size, count, kernel, step, dilation, before in reversed(list(zip(*windows))):
        positions = taps // inner % kernel * dilation - before
        own = _along_axis(positions * stride, count, step * stride)
        # A recording has many windows, and only those at its ends meet padding.
        first, last = -(-before // step), -((dilation * (kernel - 1) - before - size) // step)
        for start, stop in ((0, min(first, count)), (max(last, 0), count)):
            if start < stop:
                cells = np.add.outer(np.arange(start * step, stop * step, step), positions)
                own[start:stop][(cells < 0) | (cells >= size)], is_padded = -1, True
        if offsets is not None:
            whole = own.repeat(offsets.size // taps.size, 0).reshape(count, -1)
            own = whole + offsets
            if is_padded:
                own[(whole | offsets) < 0] = -1
        offsets, stride, inner = own.reshape(-1), stride * size, inner * kernel
    return np.zeros(1, np.int32) if offsets is None else offsets  # with no axes, one window


def _along_axis(starts: np.ndarray, count: int, step: int) -> np.ndarray:
    """[window][tap], from the first window's taps."""
    run = min(count, _RUN)
    own = np.add.outer(np.arange(0, run * step, step).astype(np.int32), starts)
    if run < count:
        own = np.add.outer(np.arange(0, count * step, run * step).astype(np.int32), own)
    return own.reshape(-1, len(starts))[:count]
