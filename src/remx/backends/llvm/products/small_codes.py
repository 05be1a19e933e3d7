"""Without VNNI, multiplies codes as bytes wherever that is exact, and otherwise leaves them in 16 bits.

x86 adds two products of bytes in 16 bits, with saturation. That cannot happen if the data is unsigned
and the weights are within ±64, as in ONNX's models of reduced range. Both are checked as they are read.
"""

from typing import Any

from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.values import WIDTH, Flag, Int, Pointer, Vector, Words, every_lane
from remx.backends.llvm.products.arithmetic import INT16, SMALL_BYTES, Arithmetic, Quads

_LARGEST_WEIGHT = 64
_HIGH_BYTES = 0xFF00FF00


def may_be_small(arithmetic: Arithmetic, words: int) -> bool:
    """For a sum over so many words. Its bytes must fill whole vectors."""
    return arithmetic == INT16 and SMALL_BYTES.is_available and words % (2 * WIDTH) == 0


def _are_clear(bits: Words) -> Flag:
    return every_lane(bits.equals(0))


def append_bytes(k: Builder, weights: Pointer, panels: Int, words: Int, columns: Int) -> None:
    """After the panels, a word for each column that is 0 if its weights are small, and then the
    panels again as bytes."""
    marks = weights + panels * words * columns
    for panel in k.range(*k.share(panels)):
        source = weights + panel * words * columns
        target = marks + (panels + panel * (words // 2)) * columns
        for lane in k.range(0, columns, WIDTH):
            excess: Any = k.variable(Words.of(k, 0))
            for step in k.range(0, words // 2):
                pair = [(source + (2 * step + i) * columns + lane).load() for i in (0, 1)]
                halves = [x.reinterpret(Words) for x in pair]
                numbers = [(x << bits).shift_signed(16) for x in halves for bits in (16, 0)]
                word: Any = 0
                for place, number in enumerate(numbers):
                    excess.value |= (number + _LARGEST_WEIGHT) | (
                        Words.of(k, _LARGEST_WEIGHT) - number
                    )
                    word = ((number & 255) << 8 * place) | word
                (target + step * columns + lane).store(word.reinterpret(Vector))
            (marks + panel * columns + lane).store((excess.value >> 31).reinterpret(Vector))


def are_small(k: Builder, marks: Pointer, first: Int, end: Int) -> Flag:
    """Of the weights in these columns."""
    found: Any = k.variable(Words.of(k, 0))
    for column in k.range(first, end, WIDTH):
        found.value |= (marks + column).load().reinterpret(Words)
    return _are_clear(found.value)


def copy_as_bytes(
    k: Builder, source: Pointer, stride: Int, rows: Int, words: Int, target: Pointer
) -> Flag:
    """Whether all the rows' numbers were unsigned bytes."""
    found: Any = k.variable(Words.of(k, 0))
    for row in k.range(0, rows):
        for word in k.range(0, words // 2, WIDTH):
            low, high = ((source + row * stride + 2 * word + i).load() for i in (0, WIDTH))
            found.value |= low.reinterpret(Words) | high.reinterpret(Words)
            even = low.reinterpret(Quads).shuffle(high.reinterpret(Quads), range(0, 8 * WIDTH, 2))
            (target + row * (words // 2) + word).store(even.reinterpret(Vector))
    return _are_clear(found.value & _HIGH_BYTES)
