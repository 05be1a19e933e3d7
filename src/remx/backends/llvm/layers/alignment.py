"""CTC's forward and backward recursions, with a label's states along the lanes.

Log-probabilities grow with time, so they are doubles. Only their small differences go through exp
and log, for which float32 is enough.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from remx.backends.interface import LONGEST_SUM, DeclinedError, Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div
from remx.backends.llvm.language.functions import VectorMath
from remx.backends.llvm.language.values import (
    WIDTH,
    Doubles,
    Int,
    Pointer,
    Vector,
    Words,
    every_lane,
)
from remx.core.layout import row_major
from remx.ops.primitives.alignment import Align


def align(op: Align, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    (time, batch, alphabet), states = inputs[0].type.shape, inputs[1].type.shape[1]
    if states > 2 * LONGEST_SUM:
        raise DeclinedError("the labels are too long to be summed in float32")
    # In floats: a row of doubles, with a vector of impossible states at each end.
    row_size = 2 * WIDTH * (ceil_div(states, WIDTH) + 2)
    arguments = Arguments(time=time, batch=batch, alphabet=alphabet, room=states, row_size=row_size)
    code = jit.compiled("alignment", lambda: _Alignment(arguments).write())
    threads = jit.threads_for(time * batch * (16 * states + alphabet))
    given, made = ([row_major(slot.type.shape) for slot in slots] for slots in (inputs, outputs))
    scratch = 4 * row_size * (time + _Alignment.OTHER_ROWS) * threads
    return jit.kernel("alignment:ctc", code, given, made, threads, arguments, scratch=scratch)


class _Alignment(Writer):
    # Each thread has a row for each frame of the forward recursion, and these: its start, two for
    # the backward one, the costs of skipping, and one frame's shares.
    OTHER_ROWS = 5

    def __init__(self, arguments: Arguments) -> None:
        k = Builder(6, arguments)
        super().__init__(k, k.arguments)
        self.math = VectorMath(k)
        own = k.scratch + k.thread * self.row_size * (self.time + self.OTHER_ROWS) + 2 * WIDTH
        self.skips, self.shares, self.backward, self.forward = (
            own + self.row_size * number for number in (0, 1, 2, 4)
        )

    def write(self) -> Builder:
        k = self.k
        scores, states, widths, frames, losses, slope = k.operands
        for sequence in k.range(*k.share(self.batch)):
            self.scores, self.slope = (x + sequence * self.alphabet for x in (scores, slope))
            self.states = states + sequence * self.room
            self.width, self.frames = ((x + sequence).load_int32() for x in (widths, frames))
            self._price_skips()
            likelihood = self._go_forward()
            is_possible = likelihood != -math.inf
            (losses + sequence).store_first(is_possible.choose(-likelihood, 0).to(Vector))
            counted = every_lane(is_possible).choose(self.frames, 0)
            self._go_backward(likelihood, counted)
            for frame in k.range(counted, self.time):
                for symbol, mask in k.vectors(0, self.alphabet, ragged=True):
                    (self._at(self.slope, frame) + symbol).store(k.vector(0), mask)
        return k

    def _at(self, array: Pointer, frame: Int) -> Pointer:
        return array + frame * self.batch * self.alphabet

    def _log_sum(self, first: Doubles, *others: Doubles) -> Doubles:
        """log(sum(exp(terms))). The greatest gives exactly 1, which log1p takes as read."""
        greatest, lesser = first, []
        for term in others:
            wins = term > greatest
            lesser.append(wins.choose(greatest, term))
            greatest = wins.choose(term, greatest)
        origin = (greatest == -math.inf).choose(0, greatest)
        rest: Any = sum(self.math.exp((term - origin).to(Vector)) for term in lesser)
        return greatest + self.math.log1p(rest).to(Doubles)

    def _fill(self, row: Pointer, only: Any = None) -> None:
        """Makes every state impossible, but for one that is certain."""
        for state in self.k.range(-WIDTH, self.row_size // 2 - WIDTH, WIDTH):
            (row + 2 * state).store(Doubles.of(self.k, -math.inf))
        if only is not None:
            (row + 2 * only).store_first(Doubles.of(self.k, 0))

    def _price_skips(self) -> None:
        """A state may be entered from the last but one, unless they have the same symbol."""
        self._fill(self.skips)
        for state in self.k.range(2, self.width, WIDTH):
            mask = self.k.first_lanes(self.width - state)
            own, earlier = ((self.states + state - i).load(mask, Words) for i in (0, 2))
            cost = own.equals(earlier).choose(Doubles.of(self.k, -math.inf), 0)
            (self.skips + 2 * state).store(cost)

    def _step(
        self, frame: Int, old: Pointer, new: Pointer, direction: int
    ) -> Iterator[tuple[Int, Doubles]]:
        """Advances by a frame, and yields the log-probabilities of the states before they emit."""
        k = self.k
        for state in k.range(0, self.width, WIDTH):
            same, next_, far = (
                (old + 2 * (state - i * direction)).load(kind=Doubles) for i in range(3)
            )
            cost = (self.skips + 2 * (state + 1 - direction)).load(kind=Doubles)
            arrived = self._log_sum(same, next_, far + cost)
            mask = k.first_lanes(self.width - state)
            symbols = (self.states + state).load(mask, Words)
            emitted = self._at(self.scores, frame).gather(symbols, mask).to(Doubles)
            (new + 2 * state).store(mask.choose(arrived + emitted, -math.inf))
            yield state, arrived

    def _go_forward(self) -> Doubles:
        """Gives the label's log-likelihood."""
        self._fill(self.forward, only=0)
        for frame in self.k.range(0, self.frames):
            old = self.forward + frame * self.row_size
            (old + self.row_size - 2 * WIDTH).store(Doubles.of(self.k, -math.inf))
            for _ in self._step(frame, old, old + self.row_size, 1):
                pass
        end = self.forward + self.frames * self.row_size + 2 * self.width
        return self._log_sum(*((end - 2 * i).broadcast(Doubles) for i in (1, 2)))

    def _go_backward(self, likelihood: Doubles, frames: Int) -> None:
        """The slope is each symbol's probability, less the share of the paths that emit it."""
        k = self.k
        self._fill(self.backward, only=self.width - 1)
        self._fill(self.backward + self.row_size)
        for turn in k.range(0, frames):
            frame = frames - 1 - turn
            old, new = (self.backward + ((turn + i) & 1) * self.row_size for i in (0, 1))
            forward = self.forward + (frame + 1) * self.row_size
            for state, arrived in self._step(frame, old, new, -1):
                through = (forward + 2 * state).load(kind=Doubles) + arrived
                (self.shares + state).store(self.math.exp((through - likelihood).to(Vector)))
            scores, slope = self._at(self.scores, frame), self._at(self.slope, frame)
            for symbol, mask in k.vectors(0, self.alphabet, ragged=True):
                (slope + symbol).store(self.math.exp((scores + symbol).load(mask)), mask)
            for state in k.range(0, self.width):
                cell = slope + (self.states + state).load_int32()
                cell.store_first(cell.broadcast() - (self.shares + state).broadcast())
