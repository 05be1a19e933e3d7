"""The memory plan: buffers whose lives do not overlap share the same part of one arena."""

import bisect
from collections.abc import Mapping, Sequence

from remx.compiler.plan.steps import ARENA, KEPT, Buffer, Step
from remx.core.memory import ALIGNMENT
from remx.core.sizes.symbols import Size, largest, typical

_SMALL_BYTES = 1 << 15


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def _buffers(step: Step, region: str | None) -> dict[Buffer, None]:
    buffers = {b: None for b, _, _, _ in step.reads + step.outputs if b.region is region}
    if step.scratch is not None and step.scratch.region is region:
        buffers[step.scratch] = None
    return buffers


class _FreeList:
    def __init__(self) -> None:
        self.gaps: list[tuple[int, int]] = []  # (start, end), in order and never touching
        self.top = 0

    def take_gap(self, nbytes: int) -> int | None:
        # The lowest gap that fits keeps the working set compact, and so in cache.
        for index, (start, end) in enumerate(self.gaps):
            if end - start >= nbytes:
                self.gaps[index : index + 1] = [(start + nbytes, end)] * (end - start > nbytes)
                return start
        return None

    def take(self, nbytes: int) -> int:
        if (start := self.take_gap(nbytes)) is None:
            start = self.gaps.pop()[0] if self.gaps and self.gaps[-1][1] == self.top else self.top
            self.top = start + nbytes
        return start

    def give_back(self, start: int, end: int) -> None:
        index = bisect.bisect(self.gaps, (start, end))
        if index < len(self.gaps) and self.gaps[index][0] == end:
            end = self.gaps.pop(index)[1]
        if index and self.gaps[index - 1][1] == start:
            index -= 1
            start = self.gaps.pop(index)[0]
        self.gaps.insert(index, (start, end))


def place_kept(buffers: Sequence[Buffer]) -> int:
    """Lays out kept values, given as a backward pass first reads them, and gives their size."""
    top = 0
    # Small ones stay apart, where they cannot split the room that the others leave.
    for buffer in sorted(dict.fromkeys(buffers), key=lambda b: typical(b.nbytes) > _SMALL_BYTES):
        buffer.region, buffer.offset = KEPT, top
        top += aligned(buffer.nbytes)
    return top


def borrow_kept(steps: Sequence[Step], kept_bytes: Mapping[Buffer, int]) -> None:
    """Puts temporaries where kept values lie that no later step uses. No size may be symbolic.

    Given a forward pass's steps in reverse, it uses the room of those that are not yet written.
    """
    used = [_buffers(step, None) | _buffers(step, KEPT) for step in steps]
    last_use = {buffer: number for number, buffers in enumerate(used) for buffer in buffers}
    free, met = _FreeList(), set()
    for number, buffers in enumerate(used):
        for buffer in buffers:
            if buffer.region is None and buffer.nbytes and buffer not in met:
                met.add(buffer)
                if (start := free.take_gap(aligned(buffer.nbytes))) is not None:
                    buffer.region, buffer.offset = KEPT, start
        for buffer in buffers:
            nbytes = aligned(kept_bytes.get(buffer, buffer.nbytes))
            if last_use[buffer] == number and buffer.region == KEPT and nbytes:
                free.give_back(buffer.offset, buffer.offset + nbytes)


def plan_arena(steps: Sequence[Step]) -> int:
    """Places every buffer that has no region yet, and gives the arena's size."""
    used = [_buffers(step, None) for step in steps]
    last_use = {buffer: number for number, buffers in enumerate(used) for buffer in buffers}
    nbytes = {buffer: aligned(typical(buffer.nbytes) or 1) for buffer in last_use}
    free, lives = _FreeList(), []
    for number, buffers in enumerate(used):
        for buffer in buffers:
            if buffer.region is None:
                buffer.region, buffer.offset = ARENA, free.take(nbytes[buffer])
                lives.append((buffer, slice(number, last_use[buffer] + 1)))
        for buffer in buffers:
            if last_use[buffer] == number:
                free.give_back(buffer.offset, buffer.offset + nbytes[buffer])
    is_symbolic = any(isinstance(buffer.nbytes, Size) for buffer in last_use)
    return _stack(lives, len(steps)) if is_symbolic else free.top


def _stack(lives: Sequence[tuple[Buffer, slice]], step_count: int) -> int:
    """Places the buffers for any sizes: in the same order, each on all that are below it."""
    ends: list[int] = [0]
    # For each step, which of the ends is the top so far.
    tops = [0] * step_count
    for buffer, life in sorted(lives, key=lambda pair: pair[0].offset):
        buffer.offset = largest([ends[top] for top in sorted(set(tops[life]))])
        tops[life] = [len(ends)] * (life.stop - life.start)
        ends.append(buffer.offset + aligned(buffer.nbytes))
    return largest([ends[top] for top in sorted(set(tops))])
