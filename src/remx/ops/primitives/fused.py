"""Operators that hold a graph. The compiler makes them; each means what its parts mean."""

from typing import Any

from remx.core.types import Shape
from remx.graph.attributes import Ints
from remx.graph.builder import call_graph
from remx.graph.emitter import Emitter, Operand
from remx.graph.ir import Graph, Value
from remx.graph.op import Op
from remx.ops.primitives.elementwise import Elementwise, Math, Number
from remx.ops.tensor.reduce import Reduction


class Subgraph(Op):
    """A typed graph as one operator."""

    body: Graph

    def input_names(self) -> tuple[str, ...]:
        return tuple(f"arg{i}" for i in range(len(self.body.inputs)))

    @property
    def own_dtype(self) -> tuple[str, ...]:
        return self.input_names()

    @property
    def heavy(self) -> bool:
        return any(node.op.heavy for node in self.body.nodes)

    def output_names(self) -> tuple[str, ...]:
        return tuple(f"output{i}" for i in range(len(self.body.outputs)))

    def shapes(self, *_: Shape) -> list[Shape]:
        return [value.type.shape for value in self.body.outputs]

    def dtypes(self, *_: Any) -> Any:
        return [value.type.dtype for value in self.body.outputs]

    def expand(self, F: Emitter, *inputs: Operand) -> list[Operand]:
        return call_graph(F, self.body, inputs)

    def __repr__(self) -> str:
        return f"{self.title()}[{' '.join(node.op.title() for node in self.body.nodes)}]"


class Loop(Subgraph):
    """Elementwise operators over `space`, and reductions of their results over `axes`.

    If `axes` is just the last axis, the reductions may feed further operators, as in softmax.
    """

    space: Ints
    axes: Ints = ()

    @property
    def meaning(self) -> tuple[Any, ...]:
        scalars = [node.op.scalars for node in self.body.nodes]
        return self.space, self.axes, self.body.wiring, *scalars


def stages_of(body: Graph) -> dict[Value, int]:
    """How many passes over a row must end before each value can be computed."""
    stages = dict.fromkeys(body.inputs, 0)
    for node in body.nodes:
        stage = max(stages[v] for v in node.inputs) + isinstance(node.op, Reduction)
        stages.update(dict.fromkeys(node.outputs, stage))
    return stages


class WithEpilogue(Subgraph):
    """A convolution or matrix product, which is the body's first node and takes its first inputs,
    followed by a Loop over its result, which is that Loop's first input."""

    @property
    def product(self) -> Any:
        return self.body.nodes[0].op

    @property
    def epilogue(self) -> Any:
        return self.body.nodes[1].op

    def __repr__(self) -> str:
        return f"{self.product.title()}+{self.epilogue}"

    prefers_channels_last = property(lambda self: self.product.prefers_channels_last)


def product_of(op: Op) -> Any:
    """The operator itself, without any epilogue."""
    return op.product if isinstance(op, WithEpilogue) else op


class ScalarsAsInputs(Elementwise):
    """An elementwise operator that takes its run-time scalars as further inputs."""

    broadcasts = True
    op: Elementwise

    def input_names(self) -> tuple[str, ...]:
        return self.op.input_names() + self.op.schema().scalars

    def output_names(self) -> tuple[str, ...]:
        return self.op.output_names()

    def dtypes(self, shared: Any, *inputs: Any) -> Any:
        return self.op.dtypes(shared, *inputs[: len(self.op.input_names())])

    def formula(self, m: Math, *arguments: Number) -> Number:
        count = len(self.op.input_names())
        return self.op.with_scalars(*arguments[count:]).formula(m, *arguments[:count])
