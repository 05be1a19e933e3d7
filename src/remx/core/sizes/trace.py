"""Records arithmetic on sizes as a straight-line program, and comparisons as its guards."""

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from remx.core import forking

# The values of a Trace's symbols in one call.
Sizes = tuple[int, ...]

_REMEMBERED_CALLS = 256


class Term:
    """One line of the program. `value` is its result at the sizes that are being traced."""

    __slots__ = ("evaluate", "factors", "name", "number", "operands", "source", "trace", "value")

    def __init__(
        self, trace: "Trace", source: str, operands: Sequence["Term"], evaluate: Callable[[], Any]
    ) -> None:
        self.trace, self.source, self.operands, self.evaluate = trace, source, operands, evaluate
        self.value = evaluate()
        self.number = len(trace.terms)
        self.name = f"t{self.number}"
        # For a product, the terms that are multiplied, in the order of their numbers.
        self.factors: tuple[Term, ...] = (self,)


class Guard:
    """The values that a term may take."""

    def __init__(self) -> None:
        self.least, self.most = -math.inf, math.inf
        self.excluded: set[int] = set()

    def source(self, name: str) -> str:
        if self.least == self.most:
            return f"{name} == {self.least}"
        conditions = [f"{name} >= {self.least}"] * (self.least > -math.inf)
        conditions += [f"{name} <= {self.most}"] * (self.most < math.inf)
        if excluded := {n for n in self.excluded if self.least <= n <= self.most}:
            conditions.append(f"{name} not in {excluded}")
        return " and ".join(conditions)


class PinnedError(BaseException):
    """Ends a trace whose symbols were a guess. No handler of operators' errors may catch it."""

    def __init__(self, symbols: set[int]) -> None:
        self.symbols = symbols


class Trace:
    """All the terms that have been made from one set of symbols. Equal ones are made once."""

    # Whether to give up as soon as a symbol turns out to have only one value.
    is_guess = False

    def __init__(self, sizes: Sizes) -> None:
        self.terms: dict[str, Term] = {}
        # By their factors' sources. Strides and sizes ask for the same few again and again.
        self.products: dict[tuple[str, str], Any] = {}
        # Named tuples that hold no symbols, by their sources. Equal ones then have one name.
        self.fixed: dict[str, Any] = {}
        self._sizes = sizes
        self._constants: dict[str, Any] = {}
        self._remembering: dict[Callable[..., Any], Callable[..., Any]] = {}
        self._guards: dict[Term, Guard] = {}
        self._recording_thread: int | None = None
        self.symbols = [
            self.term(f"sizes[{i}]", (), lambda i=i: self._sizes[i])  # type: ignore[misc]
            for i in range(len(sizes))
        ]

    def term(self, source: str, operands: Sequence[Term], evaluate: Callable[[], Any]) -> Term:
        found = self.terms.get(source)
        if found is None:
            found = self.terms[source] = Term(self, source, operands, evaluate)
        return found

    def constant(self, value: Any) -> str:
        """The name under which programs find an object."""
        name = f"c{id(value)}"
        self._constants[name] = value
        return name

    def remembering(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Calls of many sizes give a function of a few integers the same ones again."""
        if function not in self._remembering:
            self._remembering[function] = functools.lru_cache(_REMEMBERED_CALLS)(function)
        return self._remembering[function]

    def guard(self, term: Term) -> Guard:
        if self._recording_thread != threading.get_ident():
            raise TypeError("a symbolic size is used outside its trace")
        return self._guards.get(term) or self._guards.setdefault(term, Guard())

    def pin(self, term: Term) -> None:
        """Guards the exact value of a term."""
        if self.is_guess and self._follows_sizes(term):
            raise PinnedError({x.number for x in _needed([term]) if not x.operands})
        guard = self.guard(term)
        guard.least = guard.most = term.value

    def _follows_sizes(self, term: Term) -> bool:
        """A ratio of two sizes, say, may stay the same. Only speed depends on the answer."""
        program = self.function(term.name, [term], {})
        try:
            return program(tuple([2 * size for size in self._sizes])) != term.value
        except Exception:  # the larger sizes are not allowed
            return True

    @contextlib.contextmanager
    def recording(self, sizes: Sizes) -> Iterator[dict[Term, Guard]]:
        """Within it terms have their values at `sizes`, and comparisons add to these guards."""
        with forking.loading:
            try:
                if sizes != self._sizes:
                    self._evaluate(sizes)
                self._guards, self._recording_thread = {}, threading.get_ident()
                yield self._guards
            finally:
                self._recording_thread = None

    def _evaluate(self, sizes: Sizes) -> None:
        self._sizes = sizes
        try:
            for term in self.terms.values():
                try:
                    term.value = term.evaluate()
                except Exception:  # a term of another path, which these sizes do not take
                    term.value = None
        except BaseException:  # Ctrl-C has left values of two sizes
            self._sizes = ()
            raise

    def function(
        self, result: str, reads: Iterable[Term], guards: dict[Term, Guard]
    ) -> Callable[[Sizes], Any]:
        """Gives the value of the expression `result`, or None if a guard fails.

        Its text holds only numbers, arithmetic and names that were made here.
        """
        lines, checked = ["def function(sizes):"], _needed(guards)
        for term in {**checked, **_needed(reads)}:
            lines.append(f"{term.name} = {term.source}")
            if term in guards and (condition := guards[term].source(term.name)):
                lines.append(f"if not ({condition}): return None")
        lines.append(f"return {result}")
        names = dict(self._constants)
        exec(compile("\n ".join(lines), "<sizes>", "exec"), names)
        return names.pop("function")


def _needed(results: Iterable[Term]) -> dict[Term, None]:
    """The terms and all that they follow from, in the order in which they were made."""
    needed, unvisited = set(), list(results)
    while unvisited:
        if (term := unvisited.pop()) not in needed:
            needed.add(term)
            unvisited += term.operands
    return dict.fromkeys(sorted(needed, key=lambda term: term.number))
