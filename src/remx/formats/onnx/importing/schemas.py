"""What the `onnx` package knows of an operator: its results' types, and its function body."""

from collections.abc import Mapping, Sequence
from typing import Any

from remx.core.dtypes import is_floating
from remx.core.errors import MXNetError
from remx.core.types import UNKNOWN
from remx.formats.onnx import Inexpressible, library
from remx.formats.onnx.importing.protos import dtype_of
from remx.formats.onnx.importing.traced import Traced, is_open
from remx.formats.onnx.writer import element_type

STANDARD = ("", "ai.onnx")


def standard_opset(owner: Any, default: int = 0) -> int:
    """Of a model or a function."""
    return next((x.version for x in owner.opset_import if x.domain in STANDARD), default)


def schema_of(node: Any, opset: int) -> Any:
    defs = library().defs
    if node.domain not in STANDARD:
        raise Inexpressible(f"remx has no operators of the domain {node.domain}")
    try:
        return defs.get_schema(node.op_type, opset)
    except defs.SchemaError:
        version = library().__version__
        raise Inexpressible(f"onnx {version} knows no such operator in opset {opset}") from None


def has_body(schema: Any) -> bool:
    return schema.has_function or schema.has_context_dependent_function


def _type_proto(x: Traced | None) -> Any:
    onnx = library()
    if x is None:
        return onnx.TypeProto()
    shape = x.shape and [None if is_open(dim) else dim for dim in x.shape]
    return onnx.helper.make_tensor_type_proto(element_type(x.dtype), shape)


def function_body(schema: Any, node: Any, opset: int, inputs: Sequence[Traced | None]) -> Any:
    """A FunctionProto, with the attributes' defaults. It may be written in a later opset."""
    onnx = library()

    def nearest(versions: Sequence[int]) -> int:
        return max((x for x in versions if x <= opset), default=min(versions))

    if schema.has_context_dependent_function:
        version = nearest(schema.context_dependent_function_opset_versions)
        types = [_type_proto(x).SerializeToString() for x in inputs]
        data = schema.get_context_dependent_function_with_opset_version(
            version, node.SerializeToString(), types
        )
    else:
        data = schema.get_function_with_opset_version(nearest(schema.function_opset_versions))
    function = onnx.FunctionProto.FromString(data)
    if not function.node:
        raise Inexpressible("the onnx package does not write out this form of it")
    defaults = [x.default_value for x in schema.attributes.values()]
    function.attribute_proto.extend(x for x in defaults if x.type)
    return function


def with_attributes(nodes: Sequence[Any], given: Mapping[str, Any]) -> None:
    """Puts a call's attributes in place of the references to them in a function's nodes."""
    for node in nodes:
        for attribute in list(node.attribute):
            name, reference = attribute.name, attribute.ref_attr_name
            if reference in given:
                attribute.CopyFrom(given[reference])
                attribute.name = name
            elif reference:
                node.attribute.remove(attribute)
            elif attribute.type == attribute.GRAPH:
                with_attributes(attribute.g.node, given)


def result_types(node: Any, opset: int, inputs: Sequence[Traced | None], count: int) -> list[Any]:
    """Shapes and dtypes. Only the sizes of integers are taken, which shapes' lengths need."""
    onnx = library()
    if node.op_type == "Reshape":  # only its later rules tell the rank from the shape's length
        opset = onnx.defs.onnx_opset_version()
    twin = onnx.NodeProto(op_type=node.op_type, attribute=node.attribute)
    twin.input.extend("" if x is None else f"x{i}" for i, x in enumerate(inputs))
    twin.output.extend(f"y{i}" for i in range(len(node.output)))
    named = {name: x for name, x in zip(twin.input, inputs) if x is not None}
    types = {name: _type_proto(x) for name, x in named.items()}
    small = {name: x.value for name, x in named.items() if x.is_constant and x.is_small}
    data = {name: onnx.numpy_helper.from_array(value) for name, value in small.items()}
    schema, opsets = schema_of(node, opset), [onnx.helper.make_opsetid("", opset)]
    infer = onnx.shape_inference.infer_node_outputs
    # Some rules take an unknown length for 0, so they are asked again with fewer shapes.
    for name in (*reversed(types), None):
        try:
            found = infer(schema, twin, types, data, None, opsets)
            break
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            if name is None:
                raise MXNetError(str(error)) from None
            types[name].tensor_type.ClearField("shape")
    results = []
    for name in twin.output[:count]:
        # Old opsets' rules leave out some results, which have the first input's dtype.
        tensor = found.get(name, types["x0"] if types else onnx.TypeProto()).tensor_type
        dtype, shape = dtype_of(tensor.elem_type), None
        if name in found and tensor.HasField("shape"):
            is_taken = not is_floating(dtype) or all(x.is_small for x in named.values())
            dims = tensor.shape.dim
            shape = tuple(d.dim_value if is_taken and d.dim_value > 0 else UNKNOWN for d in dims)
        results.append((shape, dtype))
    return results
