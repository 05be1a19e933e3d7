"""The branches and loop bodies of `_onnx` nodes. Each is a symbol's graph of its own."""

from collections.abc import Sequence
from typing import Any

from remx.core.cache import cached_property
from remx.core.types import TensorType
from remx.formats.models import symbol_json
from remx.graph.inference import infer_dtypes, infer_shapes
from remx.graph.op import Mode
from remx.graph.program import ProgramBuilder
from remx.runtime.compiled import CompiledFunction


class Body:
    """Its variables are its inputs, in order: the ONNX graph's own, then what it captures."""

    def __init__(self, text: str, training: bool) -> None:
        record, builder = symbol_json.loads(text), ProgramBuilder()
        values: list[Any] = []
        self._weights: list[int] = []
        variables = 0
        for op, name, attrs, inputs in record.nodes:
            if op is None:
                values.append((builder.input(name),))
                self._weights += [variables] * ("__shape__" in attrs)
                variables += 1
            else:
                op = symbol_json.parse_operator(type(op), attrs, Mode(training))
                values.append(builder.call(op, [values[n][i] for n, i in inputs], name))
        self._program = builder.finish([values[node][index] for node, index in record.heads])
        self.graph = self._program.graph

    @property
    def fits_in_plan(self) -> bool:
        has_effects = self._program.seeds or self._program.updates
        return not (has_effects or any(node.op.dynamic for node in self.graph.nodes))

    @cached_property
    def function(self) -> CompiledFunction:
        return CompiledFunction(self._program, self._weights)

    def states(self) -> list[int]:
        """The inputs that are auxiliary states, by their positions from the end."""
        inputs = self.graph.inputs[: len(self.graph.inputs) - self._program.seeds]
        states = {
            value
            for node in self.graph.nodes
            for role, value in zip(node.op.input_names(), node.inputs)
            if role in node.op.auxiliary
        }
        return [i - len(inputs) for i, value in enumerate(inputs) if value in states]

    def output_types(self, types: Sequence[TensorType]) -> list[tuple[Any, Any]]:
        """Each output's shape and dtype, as far as they follow without a run."""
        graph = self.graph
        shapes = infer_shapes(graph, {v: t.shape for v, t in zip(graph.inputs, types)})
        dtypes = infer_dtypes(graph, {v: t.dtype for v, t in zip(graph.inputs, types)})
        return [(shapes[value], dtypes[value]) for value in graph.outputs]
