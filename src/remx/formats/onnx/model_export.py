"""Turns a Program's graph and its parameters into an ONNX model."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import remx
from remx.core.errors import MXNetError
from remx.core.types import UNKNOWN, Shape, TensorType
from remx.formats.atomic import atomic_write
from remx.formats.onnx import Inexpressible, library, to_onnx  # noqa: F401
from remx.formats.onnx.exporter import Exporter
from remx.formats.onnx.writer import OPSET, element_type, is_fixed
from remx.graph.emitter import Operand
from remx.graph.inference import infer_shapes
from remx.graph.ir import Graph, Node, Value, needed_nodes
from remx.ops.heads import Labelled

# The version of the file format that goes with OPSET, which older runtimes also read.
_IR_VERSION = 8
_LARGEST_FILE = 2**31 - 1

# For each dynamic axis of each input, its name in the model.
DynamicAxes = Mapping[str, Mapping[int, str]]


def prediction_nodes(graph: Graph) -> list[Node]:
    """What the outputs depend on, once loss heads no longer read their labels."""
    nodes = [
        n._replace(inputs=n.inputs[:1]) if isinstance(n.op, Labelled) else n for n in graph.nodes
    ]
    return needed_nodes(nodes, graph.outputs)


def build_model(
    graph: Graph,
    inputs: Mapping[str, TensorType],
    dynamic: DynamicAxes,
    parameters: Mapping[str, np.ndarray],
    output_names: Sequence[str],
) -> Any:
    """`inputs` holds example types, of which the dynamic axes' sizes do not reach the model."""
    F = Exporter([*inputs, *parameters])
    published = [F.writer.names.fresh(name) for name in output_names]
    F.writer.constants.update(parameters)
    named = {name: F.tensor(name, x.shape, x.dtype) for name, x in parameters.items()}
    for name, type_ in inputs.items():
        axes, F.writer.scope = dynamic.get(name, {}), name
        shape = [UNKNOWN if axis in axes else dim for axis, dim in enumerate(type_.shape)]
        named[name] = F.tensor(name, shape, type_.dtype)
    operands = {value: named[value.name] for value in graph.inputs if value.name in named}
    examples = {
        v: inputs[v.name].shape if v.name in inputs else x.shape for v, x in operands.items()
    }
    infer_shapes(graph, examples)  # mistaken shapes are reported in the usual words
    sources = _OpenSources(graph, dict(operands), examples)
    for node in prediction_nodes(graph):
        F.writer.scope = node.name
        try:
            if node.op.is_random():  # its seed is no input of the model
                raise Inexpressible("it draws random numbers")
            results = F.all(sources.resolved(node), *[operands[value] for value in node.inputs])
        except MXNetError as error:
            raise type(error)(f"cannot export {node.op} at node {node.name!r}: {error}") from None
        operands.update(zip(node.outputs, results))
    outputs = {name: operands[value] for name, value in zip(published, graph.outputs)}
    return _model(F, {name: named[name] for name in inputs}, outputs, dynamic)


class _OpenSources:
    """Sizes sources such as `zeros(shape=(0, 10))`, whose open dimensions may be dynamic."""

    def __init__(
        self, graph: Graph, inputs: Mapping[Value, Operand], examples: Mapping[Value, Shape]
    ) -> None:
        self._graph, self._inputs, self._examples = graph, inputs, examples
        self._inferred: dict[Any, dict[Value, Any]] = {}

    def _shapes(
        self, chosen: Value | None = None, axis: int = 0, size: int = 0
    ) -> dict[Value, Any]:
        """Every value's shape, with all dynamic axes unknown but the chosen one."""
        if (chosen, axis, size) not in self._inferred:
            known = {
                v: [d if is_fixed(d) else UNKNOWN for d in x.shape] for v, x in self._inputs.items()
            }
            if chosen is not None:
                known[chosen][axis] = size
            found = infer_shapes(self._graph, {v: tuple(shape) for v, shape in known.items()})
            self._inferred[chosen, axis, size] = found
        return self._inferred[chosen, axis, size]

    def resolved(self, node: Node) -> Any:
        op = node.op
        if not op.defines("resolved"):
            return op
        shapes = [self._shapes()[value] for value in node.outputs]
        if shapes[0] is None or is_fixed(shapes[0]) or "shape" not in op.attributes():
            return op.resolved(shapes)
        dims = [
            self._follower(node.outputs[0], axis) if dim is UNKNOWN else dim
            for axis, dim in enumerate(shapes[0])
        ]
        return op.replace(shape=tuple(dims), np_shape=True)

    def _follower(self, source: Value, position: int) -> Any:
        """An open dimension as a multiple of the dynamic axis that decides it."""
        for value, operand in self._inputs.items():
            for axis, dim in enumerate(operand.shape):
                if is_fixed(dim):
                    continue
                sizes = [self._examples[value][axis] * factor for factor in (1, 2, 3)]
                found = [self._shapes(value, axis, size)[source][position] for size in sizes]
                factor = found[0] // sizes[0]
                if is_fixed(found) and found == [size * factor for size in sizes]:
                    return dim * factor
        raise Inexpressible(f"the size of its axis {position} does not follow from one input's")


def _model(
    F: Exporter, inputs: Mapping[str, Operand], outputs: Mapping[str, Operand], dynamic: DynamicAxes
) -> Any:
    onnx = library()

    def described(name: str, x: Operand) -> Any:
        labels = dynamic.get(name, {})
        dims = [dim if is_fixed(dim) else labels.get(axis) for axis, dim in enumerate(x.shape)]
        return onnx.helper.make_tensor_value_info(name, element_type(x.dtype), dims)

    for name, x in outputs.items():
        F.writer.publish(x.payload, name)
    nodes, constants = F.writer.finish(outputs)
    if sum(x.nbytes for x in constants.values()) > _LARGEST_FILE:
        raise Inexpressible("the parameters exceed the 2 GB that an ONNX file can hold")
    ends = ([described(*pair) for pair in group.items()] for group in (inputs, outputs))
    model = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, "model", *ends),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="remx",
        producer_version=remx.__version__,
    )
    for name, array in constants.items():  # last, since each step above copies the graph
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def save_model(model: Any, path: str | os.PathLike[str]) -> None:
    onnx, data = library(), model.SerializeToString()
    try:
        onnx.checker.check_model(data, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise Inexpressible(f"ONNX does not accept the model: {error}") from None
    with atomic_write(path) as file:
        file.write(data)
