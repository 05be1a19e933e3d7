"""A graph compiled for one set of input types: for inference, and for training."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.core.dtypes import uint8
from remx.core.tensor import Tensor
from remx.core.types import TensorType
from remx.graph.builder import GraphBuilder, replay
from remx.graph.differentiate import backpropagate
from remx.graph.evaluate import evaluate, owned_results
from remx.graph.ir import Graph
from remx.graph.program import specialize


def _run(graph: Graph, inputs: Sequence[Tensor]) -> list[np.ndarray]:
    arrays = [tensor.read() for tensor in inputs]
    return owned_results(evaluate(graph, arrays), [v.type for v in graph.outputs], arrays)


class Specialization:
    def __init__(
        self,
        graph: Graph,
        types: Sequence[TensorType],
        weights: frozenset[int],
        differentiable: int,
    ) -> None:
        self.graph = specialize(graph, types)
        self.differentiable = differentiable
        self.output_types = [value.type for value in self.graph.outputs]
        self.has_loss_head = any(node.op.loss_head for node in self.graph.nodes)

    def infer(self, inputs: Sequence[Tensor]) -> list[np.ndarray]:
        return _run(self.graph, inputs)

    def for_gradients(self, wanted: tuple[bool, ...]) -> "Training":
        return Training(self.graph, wanted, self.differentiable)


class Training:
    SAVED_TYPE = TensorType((0,), uint8)

    def __init__(self, graph: Graph, wanted: tuple[bool, ...], differentiable: int) -> None:
        F = GraphBuilder()
        operands = replay(F, graph, [F.input(value.type) for value in graph.inputs])
        heads = [F.input(value.type) for value in graph.outputs[:differentiable]]
        found = backpropagate(F, graph, operands, heads, wanted)
        self.gradient_positions = [i for i, gradient in enumerate(found) if gradient is not None]
        self.graph = graph
        self.gradient = F.finish([gradient for gradient in found if gradient is not None])

    def forward(self, inputs: Sequence[Tensor]) -> tuple[list[np.ndarray], Any]:
        return _run(self.graph, inputs), [Tensor.adopt(x.read().copy()) for x in inputs]

    def backward(self, inputs: Sequence[Tensor], saved: Any, heads: Sequence[Tensor]) -> list[Any]:
        return _run(self.gradient, [*saved, *heads])
