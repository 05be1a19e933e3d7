"""Stable sorts of lines: short ones by counting each element's rank, and others by radix."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from remx.backends.llvm import jit
from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.values import (
    WIDTH,
    Int,
    Longs,
    Mask,
    Pointer,
    Vector,
    Words,
    every_lane,
)
from remx.core.dtypes import float32, int64
from remx.core.memory import allocate, empty
from remx.ops.primitives.sorting import NAN_RANK

# Counting takes a vector's comparison for each pair of an element and a vector.
_SHORT = 12 * WIDTH
_DIGITS, _BATCH = 256, 6
_SIGN = 1 << 31


class _Form(NamedTuple):
    is_float: bool
    ascending: bool
    as_order: bool
    is_short: bool


def sort(lines: np.ndarray, ascending: bool, as_order: bool) -> np.ndarray | None:
    length = lines.shape[-1]
    if length >= _SIGN:
        return None
    form = _Form(lines.dtype == float32, ascending, as_order, length <= _SHORT)
    rows = lines.size // length
    kernel = jit.direct("sorting:lines", _write, form, 16 * lines.size * (rows > 1))
    result = empty(lines.shape, int64 if as_order else lines.dtype)
    room = allocate(8 * _room(length) * min(kernel.constants[0], rows))
    kernel.run_once(np.array([rows, length], int64), np.ascontiguousarray(lines), result, room)
    return result


def _room(length: Any) -> Any:
    """In words, for each thread: the digits' counts, and two copies of a line."""
    return _DIGITS + 2 * (length + WIDTH)


def _write(form: _Form) -> Builder:
    k = Builder(4)
    sizes, lines, result, room = k.operands
    rows, length = (sizes.load_word(i, Int) for i in (0, 1))
    # Even with more threads than rows, only the first few need room.
    first, end = k.share(rows)
    own = room.plus_bytes(k.thread.min(first) * _room(length) * 8)
    for row in k.range(first, end):
        start = row * length

        def place(rank: Int, position: Int, start: Int = start) -> None:
            if form.as_order:
                result.store_word(start + rank, position)
            else:
                (result + start + rank).store_first((lines + start + position).broadcast())

        def key(index: Int, mask: Mask | None, start: Int = start) -> Words:
            return _key(form, (lines + start + index).load(mask))

        (_by_counting if form.is_short else _by_radix)(k, own, length, key, place)
    return k


def _key(form: _Form, values: Vector) -> Words:
    """In the wanted order as unsigned integers, and never the largest of those."""
    ranks = values.reinterpret(Words)
    if form.is_float:
        signs = ranks.shift_signed(31)
        ranks = (values != values).choose(NAN_RANK, (ranks & _SIGN - 1 ^ signs) - signs)
    return ranks + (_SIGN - 1) if form.ascending else ranks * -1 + (_SIGN - 1)


_Key = Callable[[Int, Mask | None], Words]
_Place = Callable[[Int, Int], None]


def _by_counting(k: Builder, room: Pointer, length: Int, key: _Key, place: _Place) -> None:
    ranks, keys = room, room + WIDTH
    for index, mask in k.vectors(0, length, ragged=True):
        (keys + index).store(key(index, mask))
    for index in k.range(0, length, WIDTH):
        own, rank = (keys + index).load(kind=Words), k.variable(Words.of(k, 0))
        end = (index + WIDTH).min(length)
        # An equal element counts if it comes earlier.
        for start, stop, bound in [(0, index, own + 1), (index, end, None), (end, length, own)]:
            for other in k.range(start, stop):
                limit = bound
                if limit is None:
                    limit = ((other - index).in_all_lanes() < k.lane_numbers()).choose(own + 1, own)
                is_before = (keys + other).broadcast(Words) < limit
                rank.value = is_before.choose(rank.value + 1, rank.value)
        ranks.store(rank.value)
        for position in k.range(index, end):
            place((ranks + (position - index)).load_int32(), position)


def _by_radix(k: Builder, counts: Pointer, length: Int, key: _Key, place: _Place) -> None:
    """A word has an element's key above its position. Each pass orders the words by one byte."""
    source = k.variable(counts.plus_bytes(8 * _DIGITS))
    target = k.variable(source.value.plus_bytes((length + WIDTH) * 8))
    some, every = (k.variable(Words.of(k, bits)) for bits in (0, -1))
    for index, mask in k.vectors(0, length, ragged=True):
        keys, positions = key(index, mask), k.lane_numbers() + index.in_all_lanes()
        source.value.plus_bytes(index * 8).store(keys.to(Longs) << 32 | positions.to(Longs))
        some.value |= keys if mask is None else mask.choose(keys, 0)
        every.value &= keys if mask is None else mask.choose(keys, -1)
    first = (source.value + 1).broadcast(Words)
    differing = (some.value ^ first) | (every.value ^ first)
    for shift in range(0, 32, 8):
        with k.when(~every_lane((differing >> shift & _DIGITS - 1).equals(0))):
            _radix_pass(k, source.value, target.value, counts, length, 32 + shift)
            source.value, target.value = target.value, source.value
    for rank in k.range(0, length):
        place(rank, source.value.load_word(rank, Int) & _SIGN - 1)


def _radix_pass(
    k: Builder, source: Pointer, target: Pointer, counts: Pointer, length: Int, shift: int
) -> None:
    def counted() -> Iterator[list[tuple[Int, Int]]]:
        """A loop over a few words at a time, each with its digit's count before it. Some systems
        let no load pass a store whose address is unknown, so the loads go first."""
        whole = length - length % _BATCH
        for start, stop, step in [(0, whole, _BATCH), (whole, length, 1)]:
            for index in k.range(start, stop, step):
                found = []
                for word in [source.load_word(index + i, Int) for i in range(step)]:
                    digit = word // (1 << shift) & _DIGITS - 1
                    found.append((word, count := counts.load_word(digit, Int)))
                    counts.store_word(digit, count + 1)
                yield found

    for digit in k.range(0, _DIGITS, WIDTH):
        counts.plus_bytes(digit * 8).store(Longs.of(k, 0))
    for _ in counted():
        pass
    total = k.variable(k.integer(0))
    for digit in k.range(0, _DIGITS):
        count = counts.load_word(digit, Int)
        counts.store_word(digit, total.value)
        total.value += count
    for batch in counted():
        for word, rank in batch:
            target.store_word(rank, word)
