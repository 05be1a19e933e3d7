"""Writes the `def` of an operator or of an ordinary function."""

import inspect
from collections.abc import Sequence
from inspect import Parameter
from typing import Any, NamedTuple

from mxnet._operators.calls import CallForm
from remx.core.errors import MXNetError
from remx.graph.op import REQUIRED, Op
from scripts.stubs.annotations import literal, spelt, summary


class _Parameter(NamedTuple):
    name: str
    kind: str
    default: str | None = None

    def __str__(self) -> str:
        return f"{self.name}: {self.kind}" + (f" = {self.default}" if self.default else "")


def definition(name: str, function: Any, kind: str, method: bool = False) -> list[str]:
    """The lines that declare a function on arrays or symbols of the class `kind`."""
    form: CallForm | None = getattr(function, "_form", None)
    if form is None:
        variants, result = [_parameters_of(function)], _result_of(function, kind)
    else:
        variants, result = _variants(form, kind), _operator_result(form.definition, kind)
    lines = []
    for parameters in variants:
        texts = [str(parameter) for parameter in parameters]
        if method:
            texts[0 : not texts[0].startswith("*")] = ["self"]
        body = "..." if lines else summary(function)
        lines += ["@overload"] * (len(variants) > 1)
        lines.append(f"def {name}({', '.join(texts)}) -> {result}: {body}")
    return lines


# --- ordinary functions ---


def _parameters_of(function: Any) -> list[Any]:
    found: list[Any] = []
    stars = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}
    for x in inspect.signature(function, eval_str=True).parameters.values():
        if x.kind is Parameter.KEYWORD_ONLY and not any(str(p).startswith("*") for p in found):
            found.append("*")
        default = None if x.default is Parameter.empty else literal(x.default)
        found.append(_Parameter(stars.get(x.kind, "") + x.name, spelt(x.annotation), default))
    return found


def _result_of(function: Any, kind: str) -> str:
    """`kind | Any` completes as an array, yet lets a function give several, or a number."""
    result = spelt(inspect.signature(function, eval_str=True).return_annotation, returned=True)
    return f"{kind} | Any" if result == "Any" else result


# --- operators ---


def _variants(form: CallForm, kind: str) -> list[list[Any]]:
    """The parameters. Python allows no required one after an optional one, so that takes two lists.

    In the first, those are keywords. In the second, everything before them is required too.
    """
    op = form.definition
    attributes = [_attribute(name, op) for name in form.attributes if name != op.variadic]
    options: list[Any] = ["**node: Unpack[Node]"]
    if kind != "Symbol":
        options = [_Parameter("out", "Out", "None"), _Parameter("name", "str | None", "None")]
    if op.variadic:
        by_keyword = [_Parameter(name, kind, "...") for name in op.inputs]
        count = _Parameter(op.variadic, "Int", "...")
        return [[f"*arrays: {kind}", *by_keyword, count, *attributes, *options]]
    parameters = [*_inputs(op, kind), *attributes]
    required = [i for i, parameter in enumerate(parameters) if not parameter.default]
    late = [i for number, i in enumerate(required) if i != number]
    if not late:
        return [[*parameters, *options]]
    leading = [x._replace(default=None) for x in parameters[: late[-1]]]
    return [
        [*parameters[: late[0]], "*", *parameters[late[0] :], *options],
        [*leading, *parameters[late[-1] :], *options],
    ]


def _inputs(op: type[Op], kind: str) -> Sequence[_Parameter]:
    needed = 1 if op.defines("input_names") else len(op.inputs)
    if kind == "Symbol":  # a missing input becomes a variable; only layers are built without data
        needed = 0 if op.title().removeprefix("_contrib_")[0].isupper() else 1
    return [
        _Parameter(name, kind) if i < needed else _Parameter(name, f"{kind} | None", "None")
        for i, name in enumerate(op.inputs)
    ]


def _attribute(name: str, op: type[Op]) -> _Parameter:
    attribute = op.attributes()[name]
    kind = "Ctx" if name == "ctx" else spelt(attribute.annotation).replace("DType | None", "DType")
    default = None if attribute.default is REQUIRED else literal(attribute.default)
    return _Parameter(name, kind, default)


def _operator_result(op: type[Op], kind: str) -> str:
    if kind == "Symbol" or not (op.defines("output_names") or op.defines("visible_outputs")):
        return kind
    try:
        is_usually_one = op().visible_outputs() == 1
    except (AttributeError, MXNetError):  # it depends on a required attribute
        is_usually_one = not op.variadic
    return f"{kind} | Any" if is_usually_one else "Any"
