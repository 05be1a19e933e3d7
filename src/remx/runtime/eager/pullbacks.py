"""The gradient of a small call, as one Python function on bare NumPy arrays."""

import functools
from collections.abc import Callable, Iterable, Sequence
from types import CodeType
from typing import Any

import numpy as np

from remx.compiler.passes.tidying import inline_compositions
from remx.core.types import TensorType
from remx.graph.differentiate import trace_pullback
from remx.graph.evaluate import conform, evaluate, kernel_of
from remx.graph.ir import Graph
from remx.graph.op import Op

# Takes the graph's inputs, and then the head even if it is not one. Gives gradients by position.
Run = Callable[[list[Any]], Iterable[tuple[int, np.ndarray]]]


class NumpyPullback:
    __slots__ = ("op", "operands", "run")

    def __init__(self, op: Op, types: Sequence[TensorType], wanted: Sequence[bool]) -> None:
        graph, operands, positions = trace_pullback(op, types, wanted, [True])
        # What it reads besides the head, as positions among the inputs and the output.
        self.operands = [position for position in operands if position <= len(types)]
        self.run = _written_out(inline_compositions(graph), len(self.operands) + 1, positions)
        # The operator for whose scalars it was last found; None if it has none.
        self.op: Op | None = None


def _written_out(graph: Graph, count: int, positions: Sequence[int]) -> Run:
    """An Evaluator's loop would take as long as the kernels. It runs only to report an error."""

    def evaluated(arrays: list[Any]) -> Any:
        return zip(positions, evaluate(graph, arrays[: len(graph.inputs)]))

    if any(len(node.outputs) > 1 for node in graph.nodes):
        return evaluated
    scope: dict[str, Any] = {"ndarray": np.ndarray, "conform": conform, "evaluated": evaluated}
    names = {value: f"x{i}" for i, value in enumerate(graph.inputs)}
    lines = ["".join(f"x{i}, " for i in range(count)) + "= arrays"]
    for i, node in enumerate(graph.nodes):
        type_, y = node.outputs[0].type, names.setdefault(node.outputs[0], f"y{i}")
        scope |= {f"kernel{i}": kernel_of(node), f"type{i}": type_}
        scope |= {f"shape{i}": type_.shape, f"dtype{i}": type_.dtype}
        lines += [
            f"{y} = kernel{i}({', '.join(names[value] for value in node.inputs)})",
            f"if type({y}) is not ndarray or {y}.dtype is not dtype{i} or {y}.shape != shape{i}:",
            f"    {y} = conform({y}[0] if type({y}) in (list, tuple) else {y}, type{i})",
        ]
    pairs = "".join(f"({i}, {names[value]}), " for i, value in zip(positions, graph.outputs))
    body = "\n        ".join([*lines, f"return ({pairs})"])
    ending = "    except Exception:\n        return evaluated(arrays)"
    exec(_compiled(f"def run(arrays):\n    try:\n        {body}\n{ending}"), scope)
    return scope.pop("run")


@functools.lru_cache(256)
def _compiled(source: str) -> CodeType:
    return compile(source, "<pullback>", "exec")
