"""How each kind of reduction accumulates. Sums are kept in 64 bits."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.integers import Int64s
from remx.backends.llvm.language.narrow import as_kind, as_loaded, pointer_to
from remx.backends.llvm.language.values import WIDTH, Doubles, Mask, Vector, every_lane
from remx.core.dtypes import float64, is_floating
from remx.graph.ir import Node


class Reducer:
    def __init__(self, node: Node, source: Node | None = None) -> None:
        """`source` computes the terms, if that is known."""
        self.kind: str = cast(Any, node.op).reducer
        self.reads, self.gives = node.inputs[0].type.dtype, node.outputs[0].type.dtype
        self.is_extreme, pointer = self.kind in ("max", "min"), pointer_to(self.reads)
        if is_floating(self.reads):
            self.type: Any = pointer.VALUE if self.is_extreme else Doubles
            least, greatest = -math.inf, math.inf
        else:
            self.type = pointer.WHOLE if self.is_extreme else Int64s
            least, greatest = np.iinfo(self.type.dtype).min, np.iinfo(self.type.dtype).max
        # Whether a few terms may meet before they are widened. Those of one sign cannot cancel, and
        # overflow only if their total does.
        is_one_sided = source is not None and getattr(source.op, "never_negative", False)
        self.groups_terms = self.is_extreme or (self.kind == "sum" and is_one_sided)
        self.identity = {"max": least, "min": greatest}.get(self.kind, 0)
        # How many accumulators it has: moments sum the terms, and the squares of their
        # distances from an origin. With a term as the origin, a large mean cancels nothing.
        # A float64 result needs the distances' own sum too, since their mean has no digits to spare.
        self.count = 2 + (self.gives == float64) if self.kind == "moments" else 1

    def start(self, k: Builder) -> list[Any]:
        return [self.type.of(k, self.identity)] * self.count

    def terms(self, value: Vector, mask: Mask | None, origin: Any) -> list[Any]:
        if not is_floating(self.reads):
            value = as_kind(value, self.reads, self.type)
        value = value if mask is None else mask.choose(value, self.identity)
        term = value if self.groups_terms else self.type.of(value.source, value)
        if self.kind != "moments":
            return [term]
        distance = term - origin if mask is None else mask.choose(term - origin, 0)
        return [term, distance * distance, distance][: self.count]

    def combine(self, total: Any, term: Any) -> Any:
        if not self.is_extreme:
            return total + term
        if not is_floating(self.reads):
            return self._winner(total, term)
        # Any bits that include a NaN's are one. So the next step waits for two quick instructions.
        bits, nan = self.type.BITS, self.type.of(term.source, math.nan)
        nan = (term != term).choose(nan, 0).reinterpret(bits)
        return (self._winner(total, term).reinterpret(bits) | nan).reinterpret(self.type)

    def _winner(self, total: Any, term: Any) -> Any:
        return (term > total if self.kind == "max" else term < total).choose(term, total)

    def across_lanes(self, total: Any) -> Any:
        """The lanes' combined value, in every lane."""
        combine, result, distance = self._winner if self.is_extreme else self.combine, total, WIDTH
        while distance := distance // 2:
            result = combine(result, result.shuffle(result, [i ^ distance for i in range(WIDTH)]))
        if self.is_extreme and is_floating(self.reads):
            return every_lane(total == total).choose(result, math.nan)
        return result

    def finish(self, totals: Sequence[Any], count: Any, origin: Any) -> list[Vector]:
        if self.kind in ("mean", "moments"):
            # Multiplying is quicker, and only float64 would show the second rounding.
            totals = [x / count if self.gives == float64 else x * (1 / count) for x in totals]
        if self.kind == "moments":
            distance = totals[2] if self.count == 3 else totals[0] - origin
            variance = totals[1] - distance * distance
            totals = totals[0], (variance < 0).choose(0, variance)
        return [as_loaded(total, self.gives) for total in totals]
