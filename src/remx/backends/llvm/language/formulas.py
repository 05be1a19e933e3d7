"""Writes the formulas of elementwise operators as vector arithmetic."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from remx.backends.llvm.language.arguments import Arguments, Number
from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.elementary import ElementaryMath
from remx.backends.llvm.language.integers import Int32s, Int64s, IntegerMath, Integers, truncated
from remx.backends.llvm.language.narrow import as_kind, as_loaded, pointer_to
from remx.backends.llvm.language.values import Doubles, Vector
from remx.core.cache import LRU
from remx.core.dtypes import DType, float32, float64, int32, int64, is_floating
from remx.graph.emitter import as_list
from remx.graph.ir import Graph, Value
from remx.graph.op import Op
from remx.ops.primitives.basic import Cast
from remx.ops.primitives.elementwise import Elementwise
from remx.ops.tensor.reduce import Reduction

_verdicts: LRU[bool] = LRU(1024)


def compiles(op: Op, dtypes: Sequence[DType]) -> bool:
    """Whether an operator can be part of a loop, with these dtypes for its inputs and outputs.
    A formula is tried, so no list can go stale."""
    if isinstance(op, Reduction):
        kinds = set(map(is_floating, dtypes))
        is_whole = kinds == {False} and op.reducer in ("sum", "max", "min")
        return is_whole or (kinds == {True} and op.reducer is not None)
    if not isinstance(op, Elementwise):
        return False
    key = op.key, *dtypes
    verdict = _verdicts.get(key)
    return _verdicts.put(key, _can_write(op, dtypes)) if verdict is None else verdict


def _can_write(op: Elementwise, dtypes: Sequence[DType]) -> bool:
    count = len(op.input_names())
    if any(map(is_floating, dtypes)):
        reads = op.reads_as_float or all(map(is_floating, dtypes[:count]))
        # What NumPy makes of a float beyond a narrow integer's range depends on how it was compiled.
        is_defined = op.saturates or _truncates(op, dtypes)
        if not reads or not (is_defined or all(d.kind not in "iu" for d in dtypes[count:])):
            return False
    k = Builder(dtypes[:count], Arguments(scalars=_scalars(op, dtypes)))
    try:
        _apply(k, op, dtypes, [x.load() for x in k.operands], k.read(k.arguments.scalars))
    except (AttributeError, TypeError, KeyError, NotImplementedError):
        return False
    return True


def _truncates(op: Elementwise, dtypes: Sequence[DType]) -> bool:
    """Whether it is a cast for which the processor has an instruction."""
    return isinstance(op, Cast) and dtypes[0] in (float32, float64) and dtypes[1] in (int32, int64)


def _scalars(op: Any, dtypes: Sequence[DType]) -> list[Any]:
    is_whole = op.scalars and not any(map(is_floating, dtypes))
    whole = op.integer_scalars(dtypes[0]) if is_whole else None
    return list(map(Number, op.scalars) if whole is None else whole)


def _kind(op: Elementwise, dtypes: Sequence[DType]) -> Any:
    """What a formula computes in."""
    if any(map(is_floating, dtypes)):
        return Doubles if float64 in dtypes else Vector
    return Int64s if int64 in dtypes or op.widens_integers else Int32s


def _apply(
    k: Builder, op: Any, dtypes: Sequence[DType], inputs: Sequence[Vector], scalars: Sequence[Any]
) -> list[Vector]:
    kind, outer = _kind(op, dtypes), k.real
    k.real, is_whole = kind, issubclass(kind, Integers)
    inputs = [as_kind(value, dtype, kind) for value, dtype in zip(inputs, dtypes)]
    if op.clamps and not is_whole and dtypes[0].itemsize == 2:
        inputs = [x if x.precise is None else x.precise for x in inputs]
    # Integers are compared with a number in float64.
    scalars = [x if is_whole and isinstance(x, Doubles) else k.vector(x) for x in scalars]
    op = op.with_scalars(*scalars)
    if is_whole:
        results = op.integer_formula(IntegerMath(k), *inputs)
    else:
        results = op.formula(ElementaryMath(k), *inputs)
    results, k.real = list(map(k.vector, as_list(results))), outer
    if _truncates(op, dtypes):
        results = [truncated(results[0], pointer_to(dtypes[1]).WHOLE)]
    return [as_loaded(*pair) for pair in zip(results, dtypes[len(inputs) :], strict=True)]


class Formulas:
    def __init__(self, k: Builder, words: Arguments, body: Graph) -> None:
        self.k, self.body = k, body
        self._scalars = dict(zip(map(id, body.nodes), k.read(words.scalars), strict=True))

    @staticmethod
    def arguments(body: Graph | None) -> Arguments:
        nodes = body.nodes if body else ()
        return Arguments(scalars=[_scalars(node.op, node.dtypes) for node in nodes])

    def evaluator(
        self, load: Callable[[int], Vector], known: Mapping[Value, Vector]
    ) -> Callable[[Value], Vector]:
        """Gives any value at one position, writing each step once. `load` reads an input there."""
        values = dict(known)

        def evaluate(value: Value) -> Vector:
            if value not in values:
                node = self.body.producers.get(value)
                if node is None:
                    values[value] = load(self.body.inputs.index(value))
                else:
                    inputs, scalars = list(map(evaluate, node.inputs)), self._scalars[id(node)]
                    results = _apply(self.k, node.op, node.dtypes, inputs, scalars)
                    values.update(zip(node.outputs, results))
            return values[value]

        return evaluate
