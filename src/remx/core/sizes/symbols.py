"""Stand-ins for numbers that depend on the sizes of a call.

Arithmetic on one gives another. A comparison gives a bool, and guards it. Whatever needs the number
itself, such as `range`, gets it and guards its exact value. They cannot be hashed, since a miss in
a set or a cache would be a comparison that no guard records.
"""

import dataclasses
import math
import numbers
import operator
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType
from typing import Any

from remx.core.dtypes import float32
from remx.core.sizes.trace import Term, Trace


def _by_call(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: "Symbolic", other: Any) -> Any:
        if not isinstance(other, Symbolic | numbers.Real):
            return NotImplemented
        return computed(function, other, self) if reflected else computed(function, self, other)

    return method


def _compared_by_call(function: Callable[..., Any]) -> Callable[..., Any]:
    compute = _by_call(function)

    def method(self: "Symbolic", other: Any) -> Any:
        result = compute(self, other)
        return result if result is NotImplemented else bool(result)

    return method


class Symbolic:
    """A term's value, whatever its type."""

    __slots__ = ("source", "term")
    __hash__ = None  # type: ignore[assignment]
    __array_ufunc__ = None  # so that NumPy's scalars leave the arithmetic to it

    def __init__(self, term: Term) -> None:
        self.term, self.source = term, term.name

    @property
    def value(self) -> Any:
        return self.term.value

    def __repr__(self) -> str:
        return f"<{self.source}>"

    def __bool__(self) -> bool:
        return bool(computed(bool, self))

    def __float__(self) -> float:
        value = float(self.value)
        if self != value:
            raise TypeError("NaN cannot be guarded")
        return value

    def __int__(self) -> int:
        return int(computed(int, self))

    def __neg__(self) -> Any:
        return computed(operator.neg, self)

    def __abs__(self) -> Any:
        return computed(abs, self)

    def __round__(self) -> Any:
        return computed(round, self)

    def __floor__(self) -> Any:
        return computed(math.floor, self)

    def __ceil__(self) -> Any:
        return computed(math.ceil, self)

    __add__, __radd__ = _by_call(operator.add), _by_call(operator.add, True)
    __sub__, __rsub__ = _by_call(operator.sub), _by_call(operator.sub, True)
    __mul__, __rmul__ = _by_call(operator.mul), _by_call(operator.mul, True)
    __truediv__, __rtruediv__ = _by_call(operator.truediv), _by_call(operator.truediv, True)
    __floordiv__, __rfloordiv__ = _by_call(operator.floordiv), _by_call(operator.floordiv, True)
    __mod__, __rmod__ = _by_call(operator.mod), _by_call(operator.mod, True)
    __pow__, __rpow__ = _by_call(operator.pow), _by_call(operator.pow, True)
    __eq__, __ne__ = _compared_by_call(operator.eq), _compared_by_call(operator.ne)
    __lt__, __le__ = _compared_by_call(operator.lt), _compared_by_call(operator.le)
    __gt__, __ge__ = _compared_by_call(operator.gt), _compared_by_call(operator.ge)


def _for_integers(method: Callable[["Size", Any], Any]) -> Callable[..., Any]:
    """With any other number, the operation is Symbolic's."""
    general = getattr(Symbolic, method.__name__)

    def checked(self: "Size", other: Any) -> Any:
        if type(other) is int or type(other) is Size:
            return method(self, other)
        is_whole = isinstance(other, numbers.Integral)
        return method(self, int(other)) if is_whole else general(self, other)

    return checked


class Size(Symbolic):
    """The integer `scale * term + offset`. In this form most of the arithmetic on shapes and strides
    makes no new term, and most of their comparisons need no guard."""

    __slots__ = ("offset", "scale")
    __hash__ = None

    def __init__(self, term: Term, scale: int = 1, offset: int = 0) -> None:
        self.term, self.scale, self.offset = term, scale, offset
        source = term.name if scale == 1 else f"{scale}*{term.name}"
        self.source = f"{source}+{offset}" if offset else source

    @property
    def value(self) -> int:
        return self.scale * self.term.value + self.offset

    @_for_integers
    def __add__(self, other: Any) -> Any:
        if type(other) is int:
            return Size(self.term, self.scale, self.offset + other) if other else self
        offset = self.offset + other.offset
        if self.term is other.term:
            return _linear(self.term, self.scale + other.scale, offset)
        first, second = (self, other) if self.term.number < other.term.number else (other, self)
        scale = math.gcd(first.scale, second.scale) * (1 if first.scale > 0 else -1)
        parts = [Size(x.term, x.scale // scale) for x in (first, second)]
        return Size(_infix(operator.add, "+", *parts), scale, offset)

    @_for_integers
    def __mul__(self, other: Any) -> Any:
        if type(other) is int:
            return (
                self if other == 1 else _linear(self.term, self.scale * other, self.offset * other)
            )
        products, key = self.term.trace.products, (self.source, other.source)
        if key not in products:
            (scale, own), (other_scale, others) = self._factored(), other._factored()
            products[key] = _product(scale * other_scale, [*own, *others])
        return products[key]

    @_for_integers
    def __floordiv__(self, other: Any) -> Any:
        if type(other) is int and self.scale % other == 0:
            return Size(self.term, self.scale // other, self.offset // other)
        exact = self._exact_quotient(other)
        return Size(_infix(operator.floordiv, "//", self, other)) if exact is None else exact

    @_for_integers
    def __mod__(self, other: Any) -> Any:
        if type(other) is int and self.scale % other == 0:
            return self.offset % other
        exact = self._exact_quotient(other)
        return Size(_infix(operator.mod, "%", self, other)) if exact is None else 0

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __neg__(self) -> "Size":
        return Size(self.term, -self.scale, -self.offset)

    def __abs__(self) -> "Size":
        return self if self >= 0 else -self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def _factored(self) -> tuple[int, tuple[Term, ...]]:
        if not self.offset:
            return self.scale, self.term.factors
        scale = math.gcd(self.scale, self.offset) * (1 if self.scale > 0 else -1)
        rest = Size(self.term, self.scale // scale, self.offset // scale)
        return scale, (self.term.trace.term(rest.source, [self.term], lambda: rest.value),)

    def _exact_quotient(self, other: Any) -> Any:
        """None unless the divisor's factors are among its own."""
        if type(other) is int or not other:
            return None
        (scale, own), (other_scale, others) = self._factored(), other._factored()
        left = list(own)
        for factor in others:
            if factor not in left:
                return None
            left.remove(factor)
        return None if scale % other_scale else _product(scale // other_scale, left)

    def __bool__(self) -> bool:
        return self != 0

    def _equals(self, number: int) -> bool:
        term, (root, spare) = self.term, divmod(number - self.offset, self.scale)
        if spare:
            return False
        guard = term.trace.guard(term)
        if term.value != root:
            guard.excluded.add(root)
            return False
        if root > 0:
            term.trace.pin(term)
        else:  # a difference or a remainder, which many sizes may share
            guard.least = guard.most = root
        return True

    def _exceeds(self, number: int) -> bool:
        if self.scale < 0:
            return not (-self)._exceeds(-number - 1)
        # The largest value of the term for which it does not.
        guard, edge = self.term.trace.guard(self.term), (number - self.offset) // self.scale
        if exceeds := self.term.value > edge:
            guard.least = max(guard.least, edge + 1)
        else:
            guard.most = min(guard.most, edge)
        if guard.least == guard.most > 0:
            self.term.trace.pin(self.term)
        return exceeds

    @_for_integers
    def __eq__(self, other: Any) -> bool:
        if type(other) is int:
            return self._equals(other)
        return self.source == other.source or self - other == 0

    @_for_integers
    def __ne__(self, other: Any) -> bool:
        if type(other) is int:
            return not self._equals(other)
        return self.source != other.source and self - other != 0

    @_for_integers
    def __gt__(self, other: Any) -> bool:
        return self._exceeds(other) if type(other) is int else self - other > 0

    @_for_integers
    def __ge__(self, other: Any) -> bool:
        return self._exceeds(other - 1) if type(other) is int else self - other >= 0

    @_for_integers
    def __lt__(self, other: Any) -> bool:
        return not self._exceeds(other - 1) if type(other) is int else self - other < 0

    @_for_integers
    def __le__(self, other: Any) -> bool:
        return not self._exceeds(other) if type(other) is int else self - other <= 0

    def __index__(self) -> int:
        self.term.trace.pin(self.term)
        return self.value

    __int__ = __index__

    def __float__(self) -> float:
        return float(int(self))


def _linear(term: Term, scale: int, offset: int) -> Any:
    return Size(term, scale, offset) if scale else offset


def _product(scale: int, factors: list[Term]) -> Any:
    if len(factors) < 2:
        return Size(factors[0], scale) if factors else scale
    factors.sort(key=lambda term: term.number)
    source = "*".join([factor.name for factor in factors])
    term = factors[0].trace.term(source, factors, lambda: math.prod([x.value for x in factors]))
    term.factors = tuple(factors)
    return Size(term, scale)


def _infix(function: Callable[[int, int], int], sign: str, first: Size, second: Any) -> Term:
    if type(second) is int:
        source, operands = f"({first.source}){sign}{second}", [first.term]
    else:
        source, operands = f"({first.source}){sign}({second.source})", [first.term, second.term]
    return first.term.trace.term(source, operands, lambda: function(first.value, typical(second)))


# Most of what a walk meets.
_ATOMS = {int, float, bool, str, type, type(None), type(float32)}


class _Substitution:
    """What is met twice is copied once, since values and buffers are told apart by identity."""

    def __init__(self, replace: Callable[[Symbolic], Any]) -> None:
        self._replace = replace
        self._copies: dict[int, tuple[Any, Any]] = {}

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if kind is tuple or kind is list:
            parts = [part if type(part) in _ATOMS else self(part) for part in value]
            return value if all(map(operator.is_, parts, value)) else kind(parts)
        if kind in _ATOMS:
            return value
        if isinstance(value, Symbolic):
            return self._replace(value)
        if id(value) not in self._copies:
            self._copies[id(value)] = value, self._copy(kind, value)
        return self._copies[id(value)][1]

    def _copy(self, kind: Any, value: Any) -> Any:
        if hasattr(kind, "substituted"):
            return value.substituted(self)
        if hasattr(kind, "_fields"):
            parts = self(old := tuple(value))
            return value if parts is old else kind(*parts)
        if hasattr(kind, "__dataclass_fields__"):
            changes = changed(vars(value), self)
            return dataclasses.replace(value, **changes) if changes else value
        return value


def changed(fields: Mapping[str, Any], substitute: Callable[[Any], Any]) -> dict[str, Any]:
    """The fields that hold symbols, with those replaced."""
    return {name: new for name, old in fields.items() if (new := substitute(old)) is not old}


def substituted(value: Any, replace: Callable[[Symbolic], Any]) -> Any:
    """A copy with each Symbolic replaced, or the value itself if it holds none.

    It looks into tuples, lists, dataclasses, and objects with a method `substituted(substitute)`.
    """
    return _Substitution(replace)(value)


def symbols_in(value: Any) -> list[Symbolic]:
    found: list[Symbolic] = []
    substituted(value, lambda symbol: found.append(symbol) or symbol)  # type: ignore[func-returns-value]
    return found


_value = operator.attrgetter("value")


def typical(value: Any) -> Any:
    """As it is at the sizes being traced, without a guard: for choices that only affect speed."""
    if type(value) is int:
        return value
    return value.value if isinstance(value, Symbolic) else substituted(value, _value)


def matches(first: Any, second: Any) -> bool:
    """Equality, for where False only misses a shortcut, and so needs no guard."""
    if first is second:
        return True
    try:
        hash((first, second))  # far quicker than a search for symbols
    except TypeError:
        return typical(first) == typical(second) and first == second
    return first == second


def may_be_ragged(length: Any, step: int) -> bool:
    """Whether steps may fail to divide a length, at any size."""
    return type(spare := length % step) is Size or spare > 0


def is_symbolic(key: Any) -> bool:
    """For shapes, types and layouts, which only a symbol keeps from being hashed."""
    try:
        hash(key)
    except TypeError:
        return True
    return False


def hashable(key: Any) -> Any:
    """For a cache that ends with the trace, and in which a miss does no harm."""
    return spelt(key) if is_symbolic(key) else key


def spelt(key: Any) -> Any:
    """With their sources for its symbols."""
    if isinstance(key, tuple):
        return tuple(
            [x if type(x) in _ATOMS else x.source if type(x) is Size else spelt(x) for x in key]
        )
    return substituted(key, operator.attrgetter("source")) if is_symbolic(key) else key


def computed(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, called again for each size rather than traced, so it adds no guard.

    The function must be pure, and give a number or a tuple of them, of the same types at all sizes.
    """
    symbols = symbols_in(arguments)
    if not symbols:
        return function(*arguments)
    trace = symbols[0].term.trace
    is_plain = isinstance(function, FunctionType) and _are_integers(arguments)
    source = _call_source(trace, trace.remembering(function) if is_plain else function, arguments)
    reads = [symbol.term for symbol in symbols]
    return _symbolic(trace.term(source, reads, lambda: function(*typical(arguments))))


def _are_integers(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_are_integers, value))
    return type(value) in (int, bool, Size)


def _symbolic(term: Term) -> Any:
    if term.value is None:
        term.evaluate()  # raises what it raised when the sizes changed
    if not isinstance(term.value, tuple):
        return Size(term) if isinstance(term.value, int) else Symbolic(term)

    def part(i: int) -> Any:
        return _symbolic(term.trace.term(f"{term.name}[{i}]", [term], lambda: term.value[i]))

    return tuple(map(part, range(len(term.value))))


def source_of(trace: Trace, value: Any) -> str:
    """An expression in the trace's terms that gives the value with numbers for its symbols."""
    kind = type(value)
    if isinstance(value, Symbolic):
        return value.source
    if kind in (int, bool) or value is None or (kind is float and math.isfinite(value)):
        return repr(value)
    if hasattr(kind, "_fields"):
        source = _call_source(trace, kind, value)
        return (
            source if symbols_in(value) else trace.constant(trace.fixed.setdefault(source, value))
        )
    if kind in (tuple, list):
        parts = "".join([f"{source_of(trace, part)}," for part in value])
        return f"({parts})" if kind is tuple else f"[{parts}]"
    if symbols := symbols_in(value):
        return f"{trace.constant(_filled)}({trace.constant(value)}, {source_of(trace, symbols)})"
    return trace.constant(value)


def _call_source(trace: Trace, function: Callable[..., Any], arguments: Any) -> str:
    return f"{trace.constant(function)}({','.join([source_of(trace, x) for x in arguments])})"


def _filled(value: Any, numbers: list[Any]) -> Any:
    rest = iter(numbers)
    return substituted(value, lambda _: next(rest))


def largest(amounts: Iterable[Any]) -> Any:
    """`max` of amounts that are not negative, with no guard on which it is."""
    constant, by_term = 0, {}  # type: ignore[var-annotated]
    for amount in amounts:
        if type(amount) is Size:  # of two multiples of one term, the same is always larger
            key = amount.term, amount.offset
            by_term[key] = max(by_term.get(key, amount), amount)
        else:
            constant = max(constant, amount)
    options = [*by_term.values(), constant] if constant or not by_term else list(by_term.values())
    return options[0] if len(options) == 1 else computed(max, *options)


def total(amounts: Iterable[Any]) -> Any:
    """`sum`, with a step for each distinct term rather than for each amount."""
    by_term: dict[Term | None, Any] = {}
    for amount in amounts:
        term = amount.term if type(amount) is Size else None
        by_term[term] = by_term.get(term, 0) + amount
    return sum(by_term.values())


def exact(value: Any) -> Any:
    """With numbers for its symbols, which are guarded to keep them."""
    return substituted(value, lambda x: int(x) if type(x) is Size else float(x))


class Table(Symbolic):
    """An array that only a run needs, so tracing does not make it."""

    __slots__ = ("_make",)
    __hash__ = None

    def __init__(self, function: Callable[..., Any], arguments: Any) -> None:
        reads = [symbol.term for symbol in symbols_in(arguments)]
        trace = reads[0].trace
        super().__init__(trace.term(_call_source(trace, function, arguments), reads, int))
        self._make = lambda: function(*typical(arguments))

    @property
    def value(self) -> Any:
        return self._make()


def table(function: Callable[..., Any], *arguments: Any) -> Any:
    """Like `computed`, for a function that gives an array."""
    return Table(function, arguments) if symbols_in(arguments) else function(*arguments)
