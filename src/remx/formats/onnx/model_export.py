"""Turns a Program's graph and its parameters into an ONNX model."""

import functools
import itertools
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import remx
from remx.core.errors import MXNetError
from remx.core.types import UNKNOWN, TensorType
from remx.formats.files.atomic import atomic_write
from remx.formats.onnx import Inexpressible, library, to_onnx  # noqa: F401
from remx.formats.onnx.dims import Atom, Dim, Kind, axis_size, terms_of
from remx.formats.onnx.exporter import Exporter
from remx.formats.onnx.shape_rules import inferred_shapes
from remx.formats.onnx.writer import OPSET, Size, element_type, is_fixed
from remx.graph.emitter import Operand
from remx.graph.inference import infer_shapes
from remx.graph.ir import Graph, Node, Value, needed_nodes
from remx.ops.nn.heads import Labelled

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
    sources = _OpenSources(F, graph, operands)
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

    def __init__(self, F: Exporter, graph: Graph, inputs: Mapping[Value, Operand]) -> None:
        self._writer, self._graph = F.writer, graph
        # An axis's serial number is its position here.
        self._sizes = [dim for x in inputs.values() for dim in x.shape if not is_fixed(dim)]
        serials = itertools.count()
        self._known = {
            value: tuple(dim if is_fixed(dim) else axis_size(next(serials)) for dim in x.shape)
            for value, x in inputs.items()
        }

    @functools.cached_property
    def _shapes(self) -> dict[Value, Any]:
        return inferred_shapes(self._graph, self._known)

    def resolved(self, node: Node) -> Any:
        op = node.op
        if not op.defines("resolved"):
            return op
        shapes = [self._shapes.get(value) for value in node.outputs]
        partial = [x and tuple(UNKNOWN if isinstance(d, Dim) else d for d in x) for x in shapes]
        if shapes[0] is None or is_fixed(partial[0]) or "shape" not in op.attributes():
            return op.resolved(partial)
        if UNKNOWN in shapes[0]:
            axis = shapes[0].index(UNKNOWN)
            raise Inexpressible(f"the size of its axis {axis} does not follow from the inputs'")
        return op.replace(shape=tuple(map(self._written, shapes[0])), np_shape=True)

    def _written(self, size: Any) -> Any:
        terms = terms_of(size).items()
        return sum(math.prod(map(self._atom, atoms)) * factor for atoms, factor in terms)

    def _atom(self, atom: Atom) -> Any:
        if atom.kind == Kind.AXIS:
            return self._sizes[atom.operands[0]]
        operands = list(map(self._written, atom.operands))
        if atom.kind == Kind.QUOTIENT:
            return operands[0] // operands[1]
        return Size(self._writer, self._writer.node("Max", *operands))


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
