"""Keeps what was made from symbolic sizes, and finds what is valid for the sizes of a call."""

import contextlib
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, Generic, TypeVar

from remx.core import forking
from remx.core.cache import LRU
from remx.core.collector import collector_paused
from remx.core.sizes.symbols import Size, source_of, symbols_in, typical
from remx.core.sizes.trace import PinnedError, Sizes, Trace
from remx.core.types import Shape

T = TypeVar("T")
# An input's position, and one of its axes.
Axis = tuple[int, int]

# After this many traces of one thing, further sizes that fail their guards are made as numbers.
_MOST_TRACES = 32
_REMEMBERED_SIZES = 128
_KEYS = 8
_MOST_COLOURS = 3
# A choice that was made for speed serves work up to this many times larger or smaller.
RANGE = 4


def trace_of(value: Any) -> Trace | None:
    symbols = symbols_in(value)
    return symbols[0].term.trace if symbols else None


def guard_range(amount: int, downwards: int, upwards: int) -> None:
    """Limits what is being traced to the sizes at which an amount is about what it is now."""
    _ = typical(amount) // downwards <= amount <= typical(amount) * upwards


def at_sizes(trace: Trace | None, value: Any, sizes: Sizes) -> Any:
    """The value with numbers for its symbols. A formula is quicker for many sizes."""
    if trace is None:
        return value
    with trace.recording(sizes):
        return typical(value)


def formula(trace: Trace | None, value: T) -> Callable[[Sizes], T]:
    """Gives the value for any sizes at which the guards that it was made under hold."""
    if trace is None or not (symbols := symbols_in(value)):
        return lambda _: value
    return trace.function(source_of(trace, value), [symbol.term for symbol in symbols], {})


def passes(guards: Callable[[Sizes], Any], sizes: Sizes) -> bool:
    try:
        return bool(guards(sizes))
    except Exception:  # in a term that is ahead of the guard that rules these sizes out
        return False


class Guarded(Generic[T]):
    """The results of `make(*arguments)`: one for each way that its comparisons of sizes have gone."""

    def __init__(self, trace: Trace | None, make: Callable[..., T], *arguments: Any) -> None:
        self._trace, self._make, self._arguments = trace, make, arguments
        self.traced: list[tuple[Callable[[Sizes], Any], T]] = []
        self._traces_left = 0 if trace is None else _MOST_TRACES
        self._untraced: LRU[T] = LRU(_REMEMBERED_SIZES)
        self._latest: tuple[Sizes | None, Any] = None, None

    def find(self, sizes: Sizes) -> T:
        latest_sizes, found = self._latest
        if sizes != latest_sizes:
            self._latest = sizes, (found := self._search(sizes))
        return found

    def _search(self, sizes: Sizes) -> T:
        for guards, result in self.traced:
            if passes(guards, sizes):
                return result
        if (found := self._untraced.get(sizes)) is not None:
            return found
        with collector_paused():
            return self._made_at(sizes)

    def _made_at(self, sizes: Sizes) -> T:
        if self._trace is not None and self._traces_left > 0:
            # A user's error is raised again below, with numbers in its message.
            with contextlib.suppress(Exception):
                return self._traced_at(self._trace, sizes)
        result = self._make(*at_sizes(self._trace, self._arguments, sizes))
        self._traces_left = 0  # something in `make` takes only numbers
        return self._untraced.put(sizes, result)

    def _traced_at(self, trace: Trace, sizes: Sizes) -> T:
        with trace.recording(sizes) as guards:
            result = self._make(*self._arguments)
            self.traced.append((trace.function("True", [], guards), result))
        self._traces_left -= 1
        return result


class GuardedByKey(Generic[T]):
    """The results of `make(key, *arguments)`, for a few keys."""

    def __init__(self, trace: Trace | None, make: Callable[..., T], *arguments: Any) -> None:
        self._trace, self._make, self._arguments = trace, make, arguments
        self._by_key: LRU[Guarded[T]] = LRU(_KEYS)

    def find(self, key: Hashable, sizes: Sizes) -> T:
        results = self._by_key.get(key) or self._by_key.put(
            key, Guarded(self._trace, self._make, key, *self._arguments)
        )
        return results.find(sizes)


class _Pattern(Generic[T]):
    """Shapes in which some dimensions are symbols. Those that always changed alike share one."""

    def __init__(
        self,
        seen: Sequence[list[Shape]],
        make: Callable[[list[Shape]], T],
        pinned: Collection[Axis] = (),
    ) -> None:
        symbols: dict[tuple[int | None, ...], int] = {}
        # For each symbol, an input and an axis whose length it is.
        self._places: list[tuple[int, int]] = []
        # For each input that varies, the symbol of each of its axes that does.
        self._varying: dict[int, dict[int, int]] = {}
        for position, shapes in enumerate(zip(*seen)):
            # If one side of an image varies, each soon will, and not alike.
            is_image = len(shapes[0]) > 3 and shapes[0][1] <= _MOST_COLOURS
            has_free_sides = is_image and len({shape[2:] for shape in shapes}) > 1
            for axis, lengths in enumerate(zip(*shapes)):
                is_side = has_free_sides and axis > 1 and max(lengths) > 1
                if (is_side and (position, axis) not in pinned) or len(set(lengths)) > 1:
                    history = (axis if is_side else None, *lengths)
                    if history not in symbols:
                        symbols[history] = len(symbols)
                        self._places.append((position, axis))
                    self._varying.setdefault(position, {})[axis] = symbols[history]
        self._shapes = seen[-1]
        self.trace = trace = Trace(
            tuple(seen[-1][position][axis] for position, axis in self._places)
        )
        symbolic = self._with(list(map(Size, trace.symbols)))
        self.results = Guarded(trace, make, symbolic)

    def _with(self, sizes: Sequence[Any]) -> list[Shape]:
        shapes = self._shapes.copy()
        for position, axes in self._varying.items():
            shape = list(shapes[position])
            for axis, symbol in axes.items():
                shape[axis] = sizes[symbol]
            shapes[position] = tuple(shape)
        return shapes

    def axes_of(self, symbols: Collection[int]) -> set[Axis]:
        inputs = self._varying.items()
        return {(i, axis) for i, axes in inputs for axis, own in axes.items() if own in symbols}

    def sizes_in(self, shapes: list[Shape]) -> Sizes:
        return tuple([shapes[position][axis] for position, axis in self._places])

    def match(self, shapes: list[Shape]) -> Sizes | None:
        sizes = self.sizes_in(shapes)
        return sizes if self._with(sizes) == shapes else None


class AnyShapes(Generic[T]):
    """The results of `make(shapes)` for inputs whose ranks stay the same.

    The first shapes are taken as numbers, unless `guess` succeeds. Later ones make symbols of the
    dimensions that differ.
    """

    def __init__(self, make: Callable[[list[Shape]], T]) -> None:
        self._make = make
        self._seen: list[list[Shape]] = []
        self._first: Any = None
        self._patterns: list[_Pattern[T]] = []

    def guess(
        self, shapes: list[Shape], axes: set[Axis], suits: Callable[[T], bool] = bool
    ) -> None:
        """Before any `find`, makes symbols of those of these axes that `make` leaves free."""
        pinned: set[Axis] = set()
        while axes:
            others = [
                tuple([length + ((i, axis) in axes) for axis, length in enumerate(shape)])
                for i, shape in enumerate(shapes)
            ]
            pattern = _Pattern([others, shapes], self._make, pinned)
            pattern.trace.is_guess = True
            try:
                result = pattern.results.find(pattern.sizes_in(shapes))
            except PinnedError as error:
                pinned |= pattern.axes_of(error.symbols)
                axes = axes - pinned if axes & pinned else set()
                continue
            pattern.trace.is_guess = False
            if pattern.results.traced and suits(result):
                self._seen, self._patterns = [others, shapes], [pattern]
            return

    def find(self, shapes: list[Shape]) -> tuple[T, Sizes]:
        if not self._seen:
            with collector_paused():
                result = self._make(shapes)
            with forking.loading:
                if not self._seen:
                    self._first, self._seen = result, [shapes]
        if self._first is not None and shapes == self._seen[0]:
            return self._first, ()
        # Each new pattern has more symbols than the last, so there are few.
        for pattern in self._patterns:
            if (sizes := pattern.match(shapes)) is not None:
                return pattern.results.find(sizes), sizes
        seen = [*self._seen, shapes]
        pattern = _Pattern(seen, self._make)
        sizes = pattern.sizes_in(shapes)
        result = pattern.results.find(sizes)
        # Only now, since shapes that were refused say nothing of those to come.
        self._seen, self._patterns = seen, [*self._patterns, pattern]
        return result, sizes
