"""Lists the built-in operators and their parameters."""

from typing import Literal, NamedTuple, get_args, get_origin

import remx.ops  # noqa: F401  (registers the operators)
from remx.graph.op import REQUIRED, Attribute, find_op, registry


class OperatorArguments(NamedTuple):
    narg: int
    names: list[str]
    types: list[str]


def get_all_registered_operators() -> list[str]:
    """Every operator's names."""
    return sorted({name for name, op in registry.items() if not op.internal} | {"Custom"})


def _described(attribute: Attribute) -> str:
    kind = attribute.expects
    if get_origin(attribute.annotation) is Literal:
        kind = "{" + ", ".join(map(repr, sorted(get_args(attribute.annotation)))) + "}"
    is_required = attribute.default is REQUIRED
    return f"{kind}, " + ("required" if is_required else f"optional, default={attribute.default!r}")


def get_operator_arguments(op_name: str) -> OperatorArguments:
    """The names and the descriptions of an operator's inputs and attributes."""
    op = find_op(op_name)
    inputs = {"data": "NDArray-or-Symbol[]"} if op.variadic else {}
    inputs = inputs or dict.fromkeys(op.inputs, "NDArray-or-Symbol")
    listed = inputs | {name: _described(attribute) for name, attribute in op.attributes().items()}
    return OperatorArguments(len(listed), list(listed), list(listed.values()))
