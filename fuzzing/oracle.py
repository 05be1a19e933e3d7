"""What a graph must give: its NumPy kernels in float64, with no compiler, tape or engine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from fuzzing.graphs import Graph
from remx.compiler.rewrite import inline_compositions
from remx.core.dtypes import float32, float64, is_bfloat16, is_floating, uint64
from remx.core.errors import MXNetError
from remx.core.types import TensorType
from remx.graph import ir
from remx.graph.builder import GraphBuilder, replay
from remx.graph.differentiate import backpropagate
from remx.graph.evaluate import compute, evaluate
from remx.ops.elementwise import Elementwise
from remx.ops.interpolation import Resample
from remx.ops.linear import Adjoint
from remx.ops.pooling import MaxPool, MaxPoolGradient
from remx.ops.primitives import Cast
from remx.ops.reduce import Max, Reduction

Arrays = Sequence[np.ndarray]
# Takes a node, its operands and one floating result, and gives the result to go on with.
Rounding = Callable[[ir.Node, Arrays, np.ndarray, TensorType], np.ndarray]

# The errors that variants give each step, in units in the last place. Winograd makes the largest.
_WIDE_ERRORS, _NARROW_ERRORS = (8, 8, 32, 32, 128, 128, 128, 128), (0.5, 0.5, 1, 1, 1, 1)


def last_place(dtype: np.dtype) -> float:
    return 2.0**-7 if is_bfloat16(dtype) else float(np.finfo(dtype).eps)


class Oracle:
    """For one graph in one mode. Raises MXNetError if the graph is invalid."""

    def __init__(self, graph: Graph, training: bool) -> None:
        self.graph, F = graph, GraphBuilder()
        values = {x.name: F.input(x.type) for x in graph.inputs}
        seed, updates = F.input(TensorType((2,), uint64)), {}
        for step in graph.steps:
            op = step.op(training, graph.np_shape)
            results = F.all(op, *[values[x] for x in step.operands], *[seed] * op.is_random())
            values.update(zip(step.results, results))
            updates.update(zip([step.operands[i] for i in op.updates()[::-1]], results[::-1]))
        self.types = {name: TensorType(x.shape, x.dtype) for name, x in values.items()}
        self.updated = list(updates)
        self._typed = F.finish([*(values[name] for name in graph.outputs), *updates.values()])
        self._forward = inline_compositions(self._typed)

    @cached_property
    def dtypes(self) -> set[np.dtype]:
        return {type_.dtype for type_ in self.types.values()}

    @cached_property
    def _with_gradients(self) -> ir.Graph:
        F, graph, count = GraphBuilder(), self._typed, len(self.graph.outputs)
        inputs = [F.input(value.type) for value in graph.inputs]
        heads = [F.input(value.type) for value in graph.outputs[:count]]
        operands, wanted = (
            replay(F, graph, inputs),
            [x.is_differentiable for x in self.graph.inputs],
        )
        visible = ir.Graph(graph.inputs, graph.nodes, graph.outputs[:count])
        found = backpropagate(F, visible, operands, heads, [*wanted, False])
        gradients = [
            F.constant(0, x.shape, x.dtype) if gradient is None else gradient
            for x, gradient, is_wanted in zip(inputs, found, wanted)
            if is_wanted
        ]
        return inline_compositions(F.finish([*(operands[v] for v in graph.outputs), *gradients]))

    @cached_property
    def is_differentiable(self) -> bool:
        try:
            return all(map(is_floating, self.dtypes)) and bool(self._with_gradients)
        except MXNetError:
            return False

    def results(self, inputs: Arrays, seed: int, heads: Arrays) -> Iterator[dict[str, np.ndarray]]:
        """The exact results by label, and then variants that rounding could as well have given.

        Each random variant is followed by its opposite, so one of the two crosses a near kink.
        """
        graph = self._with_gradients if heads else self._forward
        arrays = [*inputs, np.array([seed, 0], uint64), *heads]
        labels = [f"output {i}" for i in range(len(self.graph.outputs))] + self.updated
        labels += [f"gradient {x.name}" for x in self.graph.inputs if x.is_differentiable]
        yield dict(zip(labels, _evaluate(graph, arrays, None)))
        yield dict(zip(labels, evaluate(graph, arrays)))
        for number in range(len(_WIDE_ERRORS)):
            for sign in (1, -1):
                rounding = partial(_disturbed, np.random.default_rng(number), number, sign)
                yield dict(zip(labels, _evaluate(graph, arrays, rounding)))


def _evaluate(graph: ir.Graph, arrays: Arrays, rounding: Rounding | None) -> list[np.ndarray]:
    values: dict[ir.Value, Any] = {
        value: x.astype(float64) if is_floating(x.dtype) else x
        for value, x in zip(graph.inputs, arrays)
    }
    for node in graph.nodes:
        operands = [values[value] for value in node.inputs]
        keeps = isinstance(node.op, Cast) and is_floating(node.op.dtype)
        for value, x in zip(node.outputs, operands if keeps else compute(node.op, operands)):
            shape, dtype, _ = value.type
            result = np.asarray(x, float64 if is_floating(dtype) else dtype).reshape(shape)
            if rounding is not None and is_floating(dtype) and result.size:
                result = np.asarray(rounding(node, operands, result, value.type))
                result = result.astype(dtype).astype(float64)
            values[value] = result
    return [values[value] for value in graph.outputs]


def _disturbed(
    rng: np.random.Generator,
    number: int,
    sign: int,
    node: ir.Node,
    operands: Arrays,
    result: np.ndarray,
    type_: TensorType,
) -> np.ndarray:
    """What is only copied or chosen has no error, so that a wrong rule for ties is not excused."""
    errors = _NARROW_ERRORS if type_.dtype.itemsize == 2 else _WIDE_ERRORS
    op, size = node.op, sign * errors[number % len(errors)] * last_place(type_.dtype)
    if isinstance(op, Elementwise):
        # Equal values move alike.
        bits = result.astype(float32).view(np.uint32) * np.uint32(rng.integers(2**31) * 2 + 1)
        is_exact = result == np.rint(result)
        for operand in operands:
            is_exact = is_exact | (abs(result) == abs(operand))
        return np.where(is_exact, result, result * (1 + size * (bits / 2.0**31 - 1)))
    adds = op.heavy or isinstance(op, Reduction | Resample | Adjoint) or op.title() == "cumsum"
    if not adds or isinstance(op, Max | MaxPool | MaxPoolGradient):
        return result
    # A sum's error is in proportion to its terms, however well they cancel.
    scale = max(abs(x).max(initial=0, where=np.isfinite(x)) for x in (result, operands[0]))
    return result + size * scale * rng.uniform(-1, 1, result.shape)


def is_valid(graph: Graph) -> bool:
    try:
        types: Mapping[str, TensorType] = Oracle(graph, True).types
    except MXNetError:
        return False
    has_empty = any(not type_.size for type_ in types.values())
    return bool(graph.having("data")) and (graph.np_shape or not has_empty)
