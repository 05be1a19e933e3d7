"""How pooling and resizing go through a pixel's channels: a block of adjacent vectors at a time."""

from collections.abc import Iterator
from typing import Any

from remx.backends.interface import Slot
from remx.backends.llvm.language.builder import Builder, ceil_div
from remx.backends.llvm.language.values import WIDTH, Int
from remx.core.layout import Strides, channels_last
from remx.core.sizes.symbols import may_be_ragged


def pixel_strides(slot: Slot) -> Strides:
    """The slot's own strides if its channels are adjacent, otherwise channels-last ones."""
    shape = slot.type.shape
    adjacent = slot.strides[1] == 1 and all(s > 0 for s, n in zip(slot.strides, shape) if n > 1)
    return slot.strides if adjacent else channels_last(shape)


def block_for(channels: int) -> tuple[int, bool]:
    """How many vectors to take at once, and whether the last needs a mask. Independent vectors
    hide the latency of each one's chain of operations."""
    block = next(n for n in (4, 2, 1) if not may_be_ragged(ceil_div(channels, WIDTH), n))
    return block, may_be_ragged(channels, WIDTH)


def channel_blocks(
    k: Builder, channels: Int, block: int, ragged: bool, start: Any = 0
) -> Iterator[list[Any]]:
    """Steps through the blocks, giving each vector's first channel and its mask."""
    for first in k.range(start, channels, block * WIDTH):
        starts = [first + i * WIDTH for i in range(block)]
        yield [(at, k.first_lanes(channels - at) if ragged else None) for at in starts]
