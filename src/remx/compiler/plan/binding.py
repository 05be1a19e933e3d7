"""All that a Plan works out for new sizes: its argument words and its amounts of memory."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.core.cache import LRU
from remx.core.memory import SMALLEST_POOLED, address_of
from remx.core.sizes.guarded import RANGE, formula
from remx.core.sizes.symbols import Symbolic, Table, typical
from remx.core.sizes.trace import Sizes, Trace

_MOST_BYTES = 4 << 20
_MOST_BINDINGS = 128
_LARGEST_SURPLUS = 64 << 20


class Binding(NamedTuple):
    sizes: Sizes
    # What to add to the address of each word's region.
    offsets: np.ndarray
    # Those whose addresses are among the offsets.
    tables: list[np.ndarray]
    # The arguments of `empty` for each.
    outputs: list[Any]
    arena_bytes: int
    kept_bytes: int


def _shared(nbytes: int) -> int:
    """An amount that serves many plans. New memory is slow to touch, and untouched memory is free."""
    return nbytes + -nbytes % min(1 << (nbytes - 1).bit_length(), _LARGEST_SURPLUS)


class Binder:
    def __init__(
        self,
        trace: Trace | None,
        offsets: Sequence[Any],
        outputs: Any,
        arena_bytes: int,
        kept_bytes: int,
    ) -> None:
        # One block then serves all of the plan's sizes, and only its further pages are new.
        self._least_arena = min(RANGE * typical(arena_bytes), _LARGEST_SURPLUS)
        words = enumerate(offsets) if trace else ()
        varying = {i: x for i, x in words if isinstance(x, Symbolic)}
        distinct = {x.source: x for x in varying.values()}.values()
        numbers = [x for x in distinct if not isinstance(x, Table)]
        tables = [x for x in distinct if isinstance(x, Table)]
        order = {x.source: i for i, x in enumerate(numbers + tables)}
        self._positions = np.array(list(varying), np.intp)
        self._sources = np.array([order[x.source] for x in varying.values()], np.intp)
        fixed = [0 if i in varying else x for i, x in enumerate(offsets)] if varying else offsets
        self._fixed = np.array(fixed, np.int64)
        self._formula: Callable[[Sizes], Any] = formula(
            trace, (numbers, tables, outputs, arena_bytes, kept_bytes)
        )
        self._recent: LRU[Binding] = LRU(_MOST_BYTES)

    def bind(self, sizes: Sizes) -> Binding:
        found = self._recent.get(sizes)
        if found is None:
            numbers, tables, outputs, arena_bytes, kept_bytes = self._formula(sizes)
            offsets = self._fixed.copy()
            words = np.array([*numbers, *map(address_of, tables)], np.int64)
            offsets[self._positions] = words[self._sources]
            if sizes:
                arena_bytes, kept_bytes = max(arena_bytes, self._least_arena), _shared(kept_bytes)
            if arena_bytes >= SMALLEST_POOLED:
                arena_bytes = _shared(arena_bytes)
            found = Binding(sizes, offsets, tables, outputs, arena_bytes, kept_bytes)
            nbytes = _MOST_BYTES // _MOST_BINDINGS + sum([x.nbytes for x in (offsets, *tables)])
            # The latest is kept however large it is.
            self._recent.put(sizes, found, min(nbytes, _MOST_BYTES))
        return found
