"""Writes a kernel: its arguments, its loops over arrays, and its share of the threads."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, TypeVar

from remx.backends.llvm.language.arguments import Arguments, Word, as_words, mapped
from remx.backends.llvm.language.control import Function
from remx.backends.llvm.language.narrow import computing_dtype, pointer_to
from remx.backends.llvm.language.values import (
    WIDTH,
    Doubles,
    Expression,
    Flag,
    Int,
    Mask,
    Pointer,
    Vector,
    Words,
    splat,
)
from remx.core.dtypes import DType, float32

# The words after a kernel's addresses start with its thread count and the address of the pool,
# whose own first words are the addresses of these routines.
_THREAD_WORDS = 2
_FORK, _BARRIER = range(2)
# So many chains of dependent instructions keep a core busy, and still fit in its registers.
TOGETHER = 4

T = TypeVar("T")


class Builder(Function):
    """Every thread runs the body. Sizes are read from the words, so one kernel serves all shapes."""

    def __init__(self, operands: int | Sequence[DType], arguments: Arguments | None = None) -> None:
        """Takes the dtypes of the inputs and outputs, or their number if all are float32. The
        scratch memory's address follows theirs. If the first is float64, so are the kernel's
        numbers and the scratch memory's; otherwise they are float32."""
        super().__init__()
        dtypes = [float32] * operands if isinstance(operands, int) else operands
        self._has_barrier = False
        self.thread, self.threads = Int(self, "%thread"), Int(self, "%threads")
        self._header = len(dtypes) + 1
        self.operands: list[Pointer] = [
            self._load(position, pointer_to(dtype), "ptr") for position, dtype in enumerate(dtypes)
        ]
        own = pointer_to(computing_dtype(dtypes[0]) if dtypes else float32)
        self.scratch: Pointer = self._load(len(dtypes), own, "ptr")
        self.real = own.VALUE
        first = self._header + _THREAD_WORDS
        self.arguments = as_words(arguments or Arguments(), first)

    # --- arguments ---

    def read(self, words: Any) -> Any:
        """Loads `self.arguments`, or any part of them, under the same names."""
        return mapped(words, self._argument, nested=False)

    def _argument(self, word: Word) -> Expression:
        if word.is_number:
            return splat(self, Doubles, self._load(word.position, Expression, "double").name)
        kind = Pointer if word.is_table else Int
        return self._load(word.position, kind, kind.TYPE)

    def _load(self, position: int, kind: Any, type_: str) -> Any:
        address = self.emit(Pointer, f"getelementptr i64, ptr %words, i64 {position}")
        return self.emit(kind, f"load {type_}, {address}")

    # --- values ---

    def vector(self, value: Any) -> Vector:
        return self.real.of(self, value)

    def numbers(self, address: Pointer) -> Pointer:
        """The same address, as that of the numbers which the kernel computes in."""
        return type(self.scratch).of(self, address)

    def lane_numbers(self) -> Words:
        return Words(self, "<" + ", ".join(f"i32 {lane}" for lane in range(WIDTH)) + ">")

    def first_lanes(self, count: Int) -> Mask:
        """Any count is allowed: it selects no lanes if negative, and all if too large."""
        return self.lane_numbers() < count.max(0).min(WIDTH).in_all_lanes()

    @contextmanager
    def contracting(self) -> Iterator[None]:
        """Lets a * b + c become one instruction. That changes its rounding, so it is not the rule."""
        self.math_flags = "contract "
        yield
        self.math_flags = ""

    # --- loops ---

    def vectors(
        self, start: Any, stop: Int, ragged: bool, overlaps: bool = False
    ) -> Iterator[tuple[Int, Mask | None]]:
        """Steps a vector at a time. If `ragged`, a last one that is not full gets a mask, unless it
        may overlap the one before."""
        whole = stop - (stop - start) % WIDTH if ragged else stop
        for index in self.range(start, whole, WIDTH):
            yield index, None
        if ragged:
            with self.when(whole < stop):
                for moves_back in self.either(whole > start) if overlaps else [False]:
                    yield (
                        (stop - WIDTH, None)
                        if moves_back
                        else (whole, self.first_lanes(stop - whole))
                    )

    def aside(self, write: Callable[[], T]) -> tuple[T, list[str]]:
        """What a function gives, and the instructions that it would have written."""
        length, result = len(self.lines), write()
        lines, self.lines[length:] = self.lines[length:], []
        return result, lines

    def by_turns(self, writers: Iterable[Callable[[], T]]) -> list[T]:
        """Interleaves independent runs of instructions, unless they branch."""
        results, runs = zip(*map(self.aside, writers))
        if not any(line.startswith("br ") for run in runs for line in run):
            runs = tuple(itertools.zip_longest(*runs))
        self.lines += filter(None, itertools.chain(*runs))
        return list(results)

    def positions(self, dims: Sequence[Int], start: Any, stop: Any) -> Iterator[list[Int]]:
        """The indices from one row-major position to another, dividing only when a row ends."""
        if len(dims) < 2:
            for position in self.range(start, stop):
                yield [position][: len(dims)]
            return
        start, length = self.integer(start), dims[-1]
        for row in self.range(start // length, (length + stop - 1) // length):
            outer, first = unravel(row, dims[:-1]), row * length
            for index in self.range((start - first).max(0), (stop - first).min(length)):
                yield [*outer, index]

    def cells(self, bounds: Sequence[tuple[Any, Any]]) -> Iterator[list[Int]]:
        """Nested loops, each from a start to a stop."""
        if not bounds:
            yield []
            return
        for index in self.range(*bounds[0]):
            for rest in self.cells(bounds[1:]):
                yield [index, *rest]

    # --- threads ---

    def share(self, count: Any) -> tuple[Int, Int]:
        """Where this thread's part of `count` items starts and stops."""
        return part_of(count, self.thread, self.threads)

    def barrier(self) -> None:
        self._has_barrier = True
        with self.when(self.threads > 1):
            pool = self._load(self._header + 1, Pointer, "ptr")
            routine = pool.load_word(_BARRIER, Pointer)
            self.lines.append(f"call void {routine.name}({pool}, ptr %seat, {self.threads})")

    def module(self) -> str:
        """The LLVM module. Its `entry(words)` runs the body on up to as many threads as they say."""
        parameters = "ptr noalias %words, i64 %thread, i64 %threads, ptr %seat"
        lines = [
            *self.definition(f"internal void @body({parameters}) #0"),
            "define i32 @entry(ptr %words) nounwind {",
            f"%slot = getelementptr i64, ptr %words, i64 {self._header}",
            "%planned = load i64, ptr %slot",
            "%alone = icmp eq i64 %planned, 1",
            "br i1 %alone, label %serial, label %shared",
            "shared:",
            "%next = getelementptr i64, ptr %slot, i64 1",
            "%pool = load ptr, ptr %next",
            f"%routine = getelementptr i64, ptr %pool, i64 {_FORK}",
            "%fork = load atomic ptr, ptr %routine acquire, align 8",
            "%unstarted = icmp eq ptr %fork, null",
            "br i1 %unstarted, label %serial, label %parallel",
            "serial:",
            "call void @body(ptr %words, i64 0, i64 1, ptr null)",
            "ret i32 0",
            "parallel:",
            "call void %fork(ptr %pool, ptr @body, ptr %words, i64 %planned, "
            f"i64 {int(self._has_barrier)})",
            "ret i32 0 }",
            *self.declarations.values(),
            f'attributes #0 = {{ noinline nounwind "no-builtins" "prefer-vector-width"="{WIDTH * 32}" '
            f'"min-legal-vector-width"="{WIDTH * 32}" }}',
        ]
        return "\n".join(lines)


class Writer(SimpleNamespace):
    """Writes a kernel or a part of one, and has each of its arguments as an attribute."""

    def __init__(self, k: Builder, words: Arguments) -> None:
        super().__init__(**vars(k.read(words)))
        self.k = k


def ceil_div(count: Any, size: Any) -> Any:
    """For Python's integers and a kernel's alike."""
    return (count + size - 1) // size


def part_of(count: Any, part: Int, parts: Int) -> tuple[Int, Int]:
    """Where one of several nearly equal parts of `count` items starts and stops."""
    return part * count // parts, (part + 1) * count // parts


def lies_in(index: Int, size: Int) -> Flag:
    """To an unsigned comparison, a negative index is huge."""
    return index.source.emit(Flag, f"icmp ult {index}, {size.name}")


def unravel(position: Int, dims: Sequence[Int]) -> list[Int]:
    indices = []
    for dim in reversed(dims[1:]):
        indices.append(position % dim)
        position = position // dim
    return [position, *reversed(indices)][: len(dims)]


def ravel(indices: Sequence[Int], dims: Sequence[Int]) -> Any:
    position: Any = 0
    for index, dim in zip(indices, dims):
        position = position * dim + index
    return position


def dot(indices: Sequence[Any], strides: Sequence[Any]) -> Any:
    return sum(index * stride for index, stride in zip(indices, strides, strict=True))
