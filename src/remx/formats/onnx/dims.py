"""Sizes that only an exported model will know, as polynomials that hold for every input.

A size is a number or a `Dim`. Equal expressions are equal sizes, but unequal ones may be too, so
`==` and `at_most` say what is proved, and their being false says nothing.
"""

import enum
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from remx.formats.onnx import Inexpressible

# No processor addresses so many bytes.
_LONGEST = 2**60
# How many nested atoms a proof looks into, and how many terms a size may have.
_DEPTH, _MOST_TERMS = 6, 256


class Unproved(Inexpressible):
    """Something that fixed sizes would settle."""


class Kind(enum.IntEnum):
    # The operands: a serial number; a size and a divisor; and for the others, sizes.
    AXIS, QUOTIENT, BROADCAST = range(3)


@dataclass(frozen=True)
class Atom:
    """A whole number between `low` and `high` that is no sum or product of others."""

    kind: Kind
    operands: tuple[Any, ...]
    low: Any = field(compare=False)
    high: Any = field(compare=False)


Monomial = tuple[Atom, ...]


class Dim:
    """Coefficients are whole, except within a proof."""

    def __init__(self, terms: Mapping[Monomial, Any]) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and self._hash == other._hash and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return "?"

    def __add__(self, other: Any) -> Any:
        return _sum([*self.terms.items(), *terms_of(other).items()])

    def __mul__(self, other: Any) -> Any:
        others = terms_of(other).items()
        return _sum((m + n, a * b) for m, a in self.terms.items() for n, b in others)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __floordiv__(self, other: Any) -> Any:
        exact = _exact_quotient(self, other) if at_most(1, other) else None
        if exact is not None:
            return exact
        if isinstance(other, Dim) or other < 1:
            raise Unproved("it divides by a dynamic size")
        whole = _sum((m, c // other) for m, c in self.terms.items())
        rest = self - whole * other
        low, high = (end // other for end in _interval(rest))
        return whole + _atom(Kind.QUOTIENT, (rest, other), low, high)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def _unproved(self, *_: Any) -> Any:
        raise Unproved("it needs a fixed size")

    __bool__ = __int__ = __float__ = __rfloordiv__ = __rmod__ = _unproved
    __lt__ = __le__ = __gt__ = __ge__ = _unproved

    def linear_atoms(self) -> Iterator[tuple[Atom, Any, Any]]:
        """Each atom that is a term by itself, its coefficient, and the sum of the other terms."""
        for monomial, coefficient in self.terms.items():
            if len(monomial) == 1:
                others = _sum(term for term in self.terms.items() if term[0] != monomial)
                yield monomial[0], coefficient, others


def terms_of(size: Any) -> Mapping[Monomial, Any]:
    if isinstance(size, Dim):
        return size.terms
    return {(): size if isinstance(size, Fraction) else int(size)}


def _sum(terms: Iterable[tuple[Monomial, Any]]) -> Any:
    totals: dict[Monomial, Any] = {}
    for atoms, coefficient in terms:
        monomial = tuple(sorted(atoms, key=hash, reverse=True))
        totals[monomial] = totals.get(monomial, 0) + coefficient
    kept = {m: int(c) if c.denominator == 1 else c for m, c in totals.items() if c}
    if len(kept) > _MOST_TERMS or max(map(len, kept), default=0) > _MOST_TERMS:
        raise Unproved("its arithmetic on dynamic sizes is too involved")
    return Dim(kept) if any(kept) else kept.get((), 0)


def _atom(kind: Kind, operands: tuple[Any, ...], low: Any, high: Any) -> Any:
    return low if low == high else Dim({(Atom(kind, operands, low, high),): 1})


def axis_size(serial: int) -> Dim:
    """A size of which nothing else is known."""
    return _atom(Kind.AXIS, (serial,), 0, _LONGEST)


def _denominator(size: Any) -> int:
    return math.lcm(*(c.denominator for c in terms_of(size).values()))


def _exact_quotient(dividend: Any, divisor: Any) -> Any:
    """The polynomial with whole coefficients that gives `dividend` times `divisor`, or None."""

    def leading(size: Any) -> tuple[Monomial, Any]:
        return max(terms_of(size).items(), key=lambda x: (len(x[0]), *map(hash, x[0])))

    (atoms, scale), quotient = leading(divisor), 0
    for _ in range(_MOST_TERMS):
        if dividend == 0:
            return quotient
        monomial, coefficient = leading(dividend)
        if coefficient % scale or any(monomial.count(x) < atoms.count(x) for x in atoms):
            break
        left = list(monomial)
        for atom in atoms:
            left.remove(atom)
        term = _sum([(tuple(left), coefficient // scale)])
        quotient, dividend = quotient + term, dividend - term * divisor
    return None


def _interval(size: Any) -> tuple[Any, Any]:
    low = high = 0
    for monomial, coefficient in terms_of(size).items():
        ends = [coefficient]
        for atom in monomial:
            corners = [a * b for a in ends for b in (atom.low, atom.high)]
            ends = [min(corners), max(corners)]
        low, high = low + ends[0], high + ends[-1]
    return low, high


def _exceeds(size: Any, depth: int) -> bool:
    """Whether it is proved to be above -1, which for a whole number means not negative."""
    if _interval(size)[0] > -1:
        return True
    if not isinstance(size, Dim) or not depth:
        return False
    for atom, factor, rest in size.linear_atoms():
        if atom.kind == Kind.QUOTIENT:
            dividend, divisor = atom.operands
            worst = dividend - (divisor - 1) * (factor > 0)
            return _exceeds(rest + worst * Fraction(factor, divisor), depth - 1)
        if atom.kind == Kind.BROADCAST and atom.low:
            enough = any if factor > 0 else all
            return enough(_exceeds(rest + x * factor, depth - 1) for x in atom.operands)
    return False


def at_most(first: Any, second: Any) -> bool:
    difference = second - first
    return _exceeds(difference * _denominator(difference), _DEPTH)


def _broadcast_parts(size: Dim) -> tuple[Any, ...]:
    for atom, factor, rest in size.linear_atoms():
        if (atom.kind, factor, rest) == (Kind.BROADCAST, 1, 0):
            return atom.operands
    return (size,)


def _broadcast_size(*sizes: Any) -> Any:
    """What sizes that can be broadcast together become. A dynamic one may be 1."""
    numbers = {size for size in sizes if not isinstance(size, Dim)} - {1}
    if len(numbers) > 1:
        raise ValueError(f"the sizes {sorted(numbers)} cannot be broadcast together")
    parts = {part for size in sizes if isinstance(size, Dim) for part in _broadcast_parts(size)}
    if numbers or not parts:
        return max(numbers, default=1)
    kept = sorted(parts, key=hash)
    for part in list(kept):
        if at_most(1, part) and any(x != part and at_most(part, x) for x in kept):
            kept.remove(part)
    low = int(all(at_most(1, part) for part in kept))
    high = max(_interval(part)[1] for part in kept)
    return kept[0] if len(kept) == 1 else _atom(Kind.BROADCAST, tuple(kept), low, high)


def broadcast_shape(*shapes: Iterable[Any]) -> tuple[Any, ...]:
    whole = list(map(tuple, shapes))
    rank = max(map(len, whole))
    return tuple(map(_broadcast_size, *[(1,) * (rank - len(x)) + x for x in whole]))
