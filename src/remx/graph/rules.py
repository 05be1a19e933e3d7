"""Applies one operator's type rules, to complete types or to partial ones."""

from collections.abc import Sequence
from typing import Any

from remx.core.dtypes import DType, float32, is_floating, uint64
from remx.core.errors import MXNetError, located
from remx.core.types import AnyType, PartialType, Shape, TensorType, is_known, same_shape
from remx.graph.emitter import Emitter, Operand, as_list
from remx.graph.op import Op

SEED_TYPE = TensorType((2,), uint64)


def place(op: Op, inputs: Sequence[AnyType], node: str = "") -> str:
    """Names a call in an error message."""
    operands = ", ".join(f"{name} {type_}" for name, type_ in zip(op.input_names(), inputs))
    return f"{op}{f' at node {node!r}' if node else ''}{f' with {operands}' if operands else ''}"


def refine_shapes(
    op: Op, inputs: Sequence[Shape | None], outputs: Sequence[Shape | None]
) -> tuple[list[Shape | None], list[Shape | None]]:
    """All that the rules add to what is known of the named inputs' and the outputs' shapes."""
    inputs, positions = list(inputs), {name: i for i, name in enumerate(op.input_names())}
    for name, implied in op.implied_shapes(inputs, outputs).items():
        if name in positions:
            position = positions[name]
            try:
                inputs[position] = same_shape(inputs[position], implied)
            except MXNetError:
                raise MXNetError(
                    f"{name} must have shape {implied}, not {inputs[position]}"
                ) from None
    found = None if None in inputs else _output_shapes(op, inputs)
    if found is None:
        return inputs, list(outputs)
    if not op.np_shape:
        found = [(1,) if shape == () else shape for shape in found]
    return inputs, [same_shape(old, new) for old, new in zip(outputs, found, strict=True)]


def _output_shapes(op: Op, inputs: Sequence[Any]) -> Sequence[Shape | None] | None:
    if op.defines("shapes"):
        found: Any = op.shapes(*inputs)
        return [found] if isinstance(found, tuple) else found
    if not all(map(is_known, inputs)):
        return None
    types = [TensorType(shape, float32) for shape in inputs] + [SEED_TYPE] * op.is_random()
    F = TypeChecker()
    return [x.shape for x in as_list(op.expand(F, *(Operand(F, None, t) for t in types)))]


class TypeChecker(Emitter):
    """Works out the types of results, and neither computes nor records them."""

    def all(self, op: Op, *inputs: Operand) -> list[Operand]:
        return [Operand(self, None, t) for t in output_types(op, [x.type for x in inputs])]


def refine_dtypes(
    op: Op, inputs: Sequence[DType | None], outputs: Sequence[DType | None]
) -> tuple[list[DType | None], list[DType | None]]:
    """The same for dtypes."""
    inputs, names = list(inputs), op.input_names()
    sharing = [i for i, name in enumerate(names) if name not in op.own_dtype]
    known = [inputs[i] for i in sharing] + ([] if op.defines("dtypes") else list(outputs))
    shared = next((dtype for dtype in known if dtype is not None), None)
    if shared is not None:
        if op.floating and not is_floating(shared):
            raise MXNetError(f"it needs floating-point data, not {shared}")
        implied = {names[i]: shared for i in sharing} | dict(op.implied_dtypes(shared))
        for position, name in enumerate(names):
            if name in implied:
                inputs[position] = _same_dtype(inputs[position], implied[name], name)
    found = op.dtypes(shared, *inputs)
    found = found if isinstance(found, list) else [found] * len(outputs)
    return inputs, [_same_dtype(a, b, "the result") for a, b in zip(outputs, found, strict=True)]


def _same_dtype(actual: DType | None, implied: DType | None, what: str) -> DType | None:
    if actual is not None and implied is not None and actual != implied:
        raise MXNetError(f"{what} must have dtype {implied}, not {actual}; convert it with astype")
    return implied if actual is None else actual


def output_stypes(op: Op, inputs: Sequence[str]) -> list[str]:
    found = op.stypes(*inputs)
    return [found] * len(op.output_names()) if isinstance(found, str) else list(found)


def output_types(op: Op, inputs: Sequence[TensorType], node: str = "") -> list[Any]:
    """Checks a call and gives its results' types. Only a dynamic operator's may be partial."""
    count = len(op.input_names())
    try:
        if len(inputs) != count + op.is_random():
            expected = ", ".join(op.input_names()) or "no inputs"
            raise MXNetError(f"it takes {expected}, but got {len(inputs) - op.is_random()} inputs")
        named, unknown = inputs[:count], [None] * len(op.output_names())
        _, dtypes = refine_dtypes(op, [type_.dtype for type_ in named], unknown)
        _, shapes = refine_shapes(op, [type_.shape for type_ in named], unknown)
        stypes = output_stypes(op, [type_.stype for type_ in named])
        types: list[Any] = []
        for shape, dtype, stype in zip(shapes, dtypes, stypes):
            if shape is not None and any(dim < 0 for dim in shape):
                raise MXNetError(f"the result would have the negative shape {shape}")
            if shape is not None and dtype is not None and is_known(shape):
                types.append(TensorType(shape, dtype, stype))
            elif op.dynamic:
                types.append(PartialType(shape, dtype, stype))
            else:
                raise MXNetError(f"the result's type {PartialType(shape, dtype)} is incomplete")
    except MXNetError as error:
        raise located(error, place(op, inputs, node)) from None
    return types
