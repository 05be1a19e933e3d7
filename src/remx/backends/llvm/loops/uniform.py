"""The float32 numbers that NumPy draws from an SFC64 generator, spread between two bounds."""

import numpy as np

from remx.backends.llvm import jit
from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.values import WIDTH, Int, Lanes, Vector, Words
from remx.core.dtypes import float32
from remx.core.memory import empty


class _Draws(Lanes):
    TYPE = f"<{WIDTH // 2} x i64>"


def uniform(state: np.ndarray, count: int, low: float, high: float) -> np.ndarray:
    values, words = empty((count,), float32), np.append(state, np.uint64(count))
    bounds = np.array([low, high, high - low], float32)
    # Each number follows from the last, so there is one thread.
    jit.direct("uniform", _write, None, work=0).run_once(words, bounds, values)
    return values


def _write(_: None) -> Builder:
    k = Builder(3)
    words, bounds, values = k.operands
    *state, count = (words.load_word(i, Int) for i in range(5))
    a, b, c, counter = map(k.variable, state)
    low, high, span = ((bounds + i).broadcast() for i in range(3))

    def wrapping(opcode: str, left: Int, right: Int | int) -> Int:
        return k.emit(Int, f"{opcode} {left}, {k.integer(right).name}")

    def step() -> Int:
        draw = wrapping("add", wrapping("add", a.value, counter.value), b.value)
        rotated = k.call(Int, "llvm.fshl.i64", c.value, c.value, k.integer(24))
        a.value = wrapping("xor", b.value, wrapping("lshr", b.value, 11))
        b.value, c.value = wrapping("mul", c.value, 9), wrapping("add", rotated, draw)
        counter.value = wrapping("add", counter.value, 1)
        return draw

    for start, mask in k.vectors(0, count, ragged=True):
        draws = _Draws(k, "poison")
        for lane in range(WIDTH // 2):
            draws = k.emit(_Draws, f"insertelement {draws}, {step()}, i32 {lane}")
        value = (draws.reinterpret(Words) >> 8).to(Vector) * 2.0**-24 * span + low
        (values + start).store((value == high).choose(low, value), mask)
    return k
