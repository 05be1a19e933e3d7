"""A function's variables, loops and branches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from remx.backends.llvm.language.values import Expression, Flag, Int, L, Source


class Variable:
    """A value that changes, as in a loop. LLVM keeps it in a register."""

    def __init__(self, function: "Function", initial: Expression) -> None:
        self.function, self.kind = function, type(initial)
        function.count += 1
        self.slot = f"%slot{function.count}"
        function.allocations.append(f"{self.slot} = alloca {self.kind.TYPE}")
        self.value = initial

    @property
    def value(self) -> Any:
        return self.function.emit(self.kind, f"load {self.kind.TYPE}, ptr {self.slot}")

    @value.setter
    def value(self, new: Any) -> None:
        self.function.lines.append(f"store {self.kind.of(self.function, new)}, ptr {self.slot}")


class Function(Source):
    def __init__(self) -> None:
        super().__init__()
        self.allocations: list[str] = []

    def definition(self, head: str) -> list[str]:
        return [f"define {head} {{", *self.allocations, *self.lines, "ret void }"]

    def integer(self, value: Any) -> Int:
        return Int.of(self, value)

    def variable(self, initial: Expression) -> Variable:
        return Variable(self, initial)

    def fence(self) -> None:
        self.lines.append("fence seq_cst")

    def _labels(self, *names: str) -> list[str]:
        self.count += 1
        return [f"{name}{self.count}" for name in names]

    def _jump_and_start(self, target: str, label: str) -> None:
        self.lines += [f"br label %{target}", f"{label}:"]

    def _branch_and_start(self, condition: Flag, yes: str, no: str) -> None:
        self.lines += [f"br {condition}, label %{yes}, label %{no}", f"{yes}:"]

    def range(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Int]:
        """`for i in k.range(...)` runs its Python body once, to write the loop's."""
        test, body, done = self._labels("test", "body", "done")
        counter = self.variable(self.integer(start))
        self._jump_and_start(test, test)
        index = counter.value
        self._branch_and_start(index < stop, body, done)
        yield index
        counter.value = index + step
        self._jump_and_start(test, done)

    def while_(self, condition: Callable[[], Flag]) -> Iterator[None]:
        test, body, done = self._labels("test", "body", "done")
        self._jump_and_start(test, test)
        self._branch_and_start(condition(), body, done)
        yield
        self._jump_and_start(test, done)

    @contextmanager
    def when(self, condition: Flag) -> Iterator[None]:
        then, after = self._labels("then", "after")
        self._branch_and_start(condition, then, after)
        yield
        self._jump_and_start(after, after)

    def either(self, condition: Flag) -> Iterator[bool]:
        """Runs its Python body twice: with True to write the one branch, and False the other."""
        then, otherwise, after = self._labels("then", "else", "after")
        self._branch_and_start(condition, then, otherwise)
        yield True
        self._jump_and_start(after, otherwise)
        yield False
        self._jump_and_start(after, after)


def outlined(title: str, write: Callable[..., L], *arguments: L) -> L:
    """`write(function, *arguments)` as a function of its own, which may branch as a formula may not."""
    source, kind = arguments[0].source, type(arguments[0])
    name, f = f"{title}.{kind.SUFFIX}", Function()
    result = source.call(kind, name, *arguments)
    parameters = [kind(f, f"%x{number}") for number in range(len(arguments))]
    ending = f"ret {write(f, *parameters)} }}"
    head = f"define internal {kind.TYPE} @{name}({', '.join(map(str, parameters))}) #0 {{"
    source.declarations |= f.declarations
    source.declarations[name] = "\n".join([head, *f.allocations, *f.lines, ending])
    return result
