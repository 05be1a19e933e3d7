"""`_onnx` nodes, which go back into a model as the ONNX nodes that they hold."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.core.dtypes import bool_, int64
from remx.core.types import UNKNOWN
from remx.formats.onnx import Inexpressible, library
from remx.formats.onnx.exporter import Exporter, converts
from remx.formats.onnx.importing.bodies import Body
from remx.formats.onnx.importing.converters import Step
from remx.formats.onnx.importing.deferred import OnnxNode
from remx.formats.onnx.importing.protos import DTYPE_ATTRIBUTES
from remx.formats.onnx.writer import OPSET, element_type, is_fixed
from remx.graph.builder import call_graph
from remx.graph.emitter import Operand

# Later opsets only gave these more dtypes and attributes.
_ONLY_EXTENDED = {
    *("Cast", "ConstantOfShape", "Equal", "Flatten", "Range", "Reshape", "Shape", "Size"),
    *("Split", "Squeeze", "Transpose", "Unsqueeze"),
}
# Written out, these would lose a runtime's int8 kernels.
_ON_CODES = ("DynamicQuantizeLinear", "MatMulInteger")


@converts(OnnxNode, self_typed=True)
def _imported(F: Exporter, op: OnnxNode, *inputs: Operand) -> list[Operand]:
    is_kept = op.dynamic or op.lines[-1].step.kind in _ON_CODES
    if not is_kept and is_fixed([x.shape for x in inputs]):
        with contextlib.suppress(Inexpressible):
            return op.expand(F, *inputs)
    given = [x.reshape(()) if i in op.scalar_inputs else x for i, x in enumerate(inputs)]
    if op.bodies:
        step, sources = op.lines[-1]
        values = given + _spliced(F, op.lines[:-1], given)
        read = [None if i is None else values[i] for i in sources]
        results = _FLOWS[step.kind](F, op.bodies, *read, **step.attributes)
    else:
        results = _spliced(F, op.lines, given)[-len(op.output_dtypes) :]
    if any(isinstance(x, str) for x in results):
        raise Inexpressible("the number of its result's axes depends on dynamic sizes")
    return [x.reshape((1,)) if i in op.scalar_outputs else x for i, x in enumerate(results)]


def _described(name: str, x: Operand) -> Any:
    dims = [dim if is_fixed(dim) else None for dim in x.shape]
    return library().helper.make_tensor_value_info(name, element_type(x.dtype), dims)


def _is_alike(step: Step, opset: int) -> bool:
    """Whether a node means the same in another opset."""
    defs = library().defs
    if not defs.has(step.kind, opset):
        return False
    own, other = (defs.get_schema(step.kind, version) for version in (step.opset, opset))
    if step.opset > opset == OPSET and step.kind in _ONLY_EXTENDED:
        return step.attributes.keys() <= other.attributes.keys()
    return own.since_version == other.since_version


def _model_of(lines: Sequence[Any], inputs: Sequence[Operand]) -> Any:
    """A program as a model in the opset that we write. Its values are named by their positions."""
    onnx = library()
    steps = [step for step, _ in lines if step.kind not in ("Constant", "Identity")]
    opset = max((step.opset for step in steps), default=OPSET)

    nodes, stored, count = [], [], len(inputs)
    for step, sources in lines:
        results = [f"v{i}" for i in range(count, count + step.output_count)]
        count += step.output_count
        attributes = {key: _attribute(key, value) for key, value in step.attributes.items()}
        if step.kind == "Constant":
            stored.append(onnx.numpy_helper.from_array(step.attributes["value"], results[0]))
        else:
            names = ["" if i is None else f"v{i}" for i in sources]
            nodes.append(onnx.helper.make_node(step.kind, names, results, **attributes))
    described = [_described(f"v{i}", x) for i, x in enumerate(inputs)]
    outputs = [onnx.ValueInfoProto(name=name) for node in nodes for name in node.output]
    graph = onnx.helper.make_graph(nodes, "program", described, outputs, stored)
    version = OPSET if all(_is_alike(x, OPSET) for x in steps) else opset
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", version)])
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    if version == OPSET:
        return model
    if not all(_is_alike(x, opset) for x in steps):
        raise Inexpressible("it mixes opsets")
    try:
        model = onnx.version_converter.convert_version(model, OPSET)
    except (RuntimeError, onnx.version_converter.ConvertError) as error:
        cause = str(error).rpartition("failed: ")[2]
        raise Inexpressible(f"the onnx package cannot write it in opset {OPSET}: {cause}") from None
    return onnx.shape_inference.infer_shapes(model, data_prop=True)


def _attribute(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return library().numpy_helper.from_array(value)
    return element_type(value) if value and name in DTYPE_ATTRIBUTES else value


def _spliced(F: Exporter, lines: Sequence[Any], inputs: Sequence[Operand]) -> list[Any]:
    """Every line's results. One whose rank is unknown is only a name."""
    onnx, graph = library(), _model_of(lines, inputs).graph
    values: dict[str, Any] = {"": None} | {f"v{i}": x for i, x in enumerate(inputs)}
    for tensor in graph.initializer:
        array = onnx.numpy_helper.to_array(tensor)
        values[tensor.name] = F.array(array, array.dtype)
    for node in graph.node:
        attributes = {x.name: onnx.helper.get_attribute_value(x) for x in node.attribute}
        read = [values[name] for name in node.input]
        names = F.writer.several(node.op_type, len(node.output), *read, **attributes)
        values.update(zip(node.output, names))
    for output in graph.output:
        if (tensor := output.type.tensor_type).HasField("shape"):
            shape = [dim.dim_value or UNKNOWN for dim in tensor.shape.dim]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            values[output.name] = F.tensor(values[output.name], shape, dtype)
    count = sum(step.output_count for step, _ in lines)
    return [values.get(f"v{i}") for i in range(len(inputs), len(inputs) + count)]


def _subgraph(
    F: Exporter, body: Body, types: Sequence[Any], captured: Sequence[Operand]
) -> tuple[Any, list[Operand]]:
    """The graph and its results. `types` are the shapes and dtypes of its own inputs."""
    onnx, inner = library(), Exporter(())
    writer = inner.writer
    writer.names, writer.scope = F.writer.names, F.writer.scope
    own = [inner.tensor(writer.names.fresh(f"{writer.scope}/input"), *x) for x in types]
    outer = [inner.tensor(x.payload, _open(x.shape), x.dtype) for x in captured]
    seeds = len(body.graph.inputs) - len(own) - len(outer)
    if seeds:
        raise Inexpressible("it draws random numbers")
    results = call_graph(inner, body.graph, own + outer)
    outputs = [_described(writer.names.fresh(f"{writer.scope}/output"), x) for x in results]
    for x, output in zip(results, outputs):
        writer.publish(x.payload, output.name)
    nodes, constants = writer.finish([output.name for output in outputs])
    stored = [onnx.numpy_helper.from_array(x, name) for name, x in constants.items()]
    inputs = [_described(x.payload, x) for x in own]
    return onnx.helper.make_graph(nodes, "body", inputs, outputs, stored), results


def _open(shape: Sequence[Any]) -> list[Any]:
    return [dim if is_fixed(dim) else UNKNOWN for dim in shape]


def _shared(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    if len(first) != len(second):
        raise Inexpressible("the number of its result's axes depends on the data")
    return [a if a == b else UNKNOWN for a, b in zip(_open(first), _open(second))]


def _if(
    F: Exporter, bodies: Sequence[Body], condition: Any, *captured: Operand, **named: int
) -> Any:
    graphs, results = zip(*[_subgraph(F, bodies[i], [], captured) for i in named.values()])
    branches = dict(zip(named, graphs))
    names = F.writer.several("If", len(results[0]), condition, captured=captured, **branches)
    return [F.tensor(x, _shared(a.shape, b.shape), a.dtype) for x, a, b in zip(names, *results)]


def _stepped(
    F: Exporter,
    names: Sequence[str],
    states: Sequence[Any],
    results: Sequence[Operand],
    axes: Any = None,
) -> list[Any]:
    """A loop's results, given those of its body."""
    outputs = []
    for i, (name, x) in enumerate(zip(names, results)):
        if i < len(states):
            shape = _shared(states[i].shape, x.shape)
        else:
            shape = _open(x.shape)
            shape.insert(axes[i - len(states)] % (x.ndim + 1) if axes else 0, UNKNOWN)
        outputs.append(F.tensor(name, shape, x.dtype))
    return outputs


def _loop(F: Exporter, bodies: Sequence[Body], *inputs: Any, body: int, num_states: int) -> Any:
    own, captured = inputs[: 2 + num_states], inputs[2 + num_states :]
    shapes = [_open(x.shape) for x in own[2:]]
    while True:  # until the states' fixed sizes are those that a step keeps
        types = [((), int64), ((), bool_), *zip(shapes, [x.dtype for x in own[2:]])]
        graph, (_, *results) = _subgraph(F, bodies[body], types, captured)
        kept = [_shared(shape, x.shape) for shape, x in zip(shapes, results)]
        if kept == shapes:
            break
        shapes = kept
    names = F.writer.several("Loop", len(results), *own, captured=captured, body=graph)
    return _stepped(F, names, own[2:], results)


def _scan(
    F: Exporter, bodies: Sequence[Body], *inputs: Any, body: int, num_states: int, **options: Any
) -> Any:
    count = num_states + options["num_scan_inputs"]
    own, captured = inputs[:count], inputs[count:]
    types = [(_open(x.shape), x.dtype) for x in own]
    for (shape, _), axis in zip(types[num_states:], options.get("scan_input_axes") or [0] * count):
        del shape[axis]
    graph, results = _subgraph(F, bodies[body], types, captured)
    names = F.writer.several("Scan", len(results), *own, captured=captured, body=graph, **options)
    return _stepped(F, names, own[:num_states], results, options.get("scan_output_axes"))


_FLOWS: dict[str, Any] = {"If": _if, "Loop": _loop, "Scan": _scan}
