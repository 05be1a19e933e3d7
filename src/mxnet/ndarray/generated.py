"""Makes the function that applies an operator to NDArrays."""

import sys
from collections.abc import Callable
from typing import Any

from mxnet._operators import synchronized
from mxnet._operators.calls import ArgumentError, CallForm
from mxnet.ndarray.wrapping import PlacedArray, array_classes, wrapper_for
from remx.core.errors import MXNetError
from remx.graph.op import Mode, Op
from remx.ops.nn.synchronized import SyncBatchNorm
from remx.runtime.eager.dispatch import invoke, invoke_into
from remx.runtime.state import state


def make_function(name: str, definition: type[Op]) -> Callable[..., Any]:
    dense = array_classes["default"]
    form = CallForm(definition, dense, ("out", "name"))
    parse, counter = definition.parse, definition.variadic
    # The updates of many weights count them in a way of their own.
    takes_any = counter and not hasattr(definition, "count_for")
    most_inputs = sys.maxsize if takes_any else len(form.inputs)
    only_attributes = frozenset(form.attributes).issuperset
    without_attributes: dict[Mode, Op] = {}
    run = synchronized.invoke if definition is SyncBatchNorm else invoke

    def function(*args: Any, out: Any = None, name: Any = None, **kwargs: Any) -> Any:
        # The usual call needs no sorting: inputs by position and attributes by keyword.
        if out is None and 0 < len(args) <= most_inputs:
            for arg in args:
                if type(arg) is not dense and not isinstance(arg, dense):
                    break
            else:
                op, mode = None, state.mode
                try:
                    if counter:
                        if only_attributes(kwargs):
                            op = parse({counter: len(args), **kwargs}, mode)
                    elif not kwargs:
                        op = without_attributes.get(mode)
                        op = op or without_attributes.setdefault(mode, parse(kwargs, mode))
                    elif only_attributes(kwargs):
                        op = parse(kwargs, mode)
                except MXNetError:
                    pass  # `dtype=None` and the like are valid, and the rest is raised again below
                if op is not None:
                    results = run(op, args, args[0]._placement.wrap_result)
                    return results[0] if len(results) == 1 else results
        return _apply(form, run, args, kwargs, out)

    return form.describe(function, name)


def _apply(
    form: CallForm, run: Any, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any
) -> Any:
    named, attributes, options = form.split(args, kwargs)
    inputs = list(named.values())
    out = options.get("out", out)
    outputs = None if out is None else _outputs(form, out)
    ctx = attributes.pop("ctx", None)
    wrap = wrapper_for(ctx) if ctx or not inputs else inputs[0]._placement.wrap_result
    # `attr` and `__x__` annotate symbols, and reach here from code written for both.
    for key in [key for key in attributes if key == "attr" or key[:2] == key[-2:] == "__"]:
        del attributes[key]
    if outputs and not form.inputs and not form.definition.variadic:
        for key, value in zip(("shape", "dtype"), outputs[0].tensor.type):
            if key in form.attributes:
                attributes.setdefault(key, value)
    mode = state.mode
    if not inputs and 0 in _requested_shape(attributes):
        mode = mode._replace(np_shape=True)  # with nothing to infer from, 0 can only mean empty
    op = form.definition.parse(attributes, mode)
    if outputs is not None:
        invoke_into(op, inputs, outputs)
        return out
    results = run(op, inputs, wrap)
    return results[0] if len(results) == 1 else results


def _requested_shape(attributes: dict[str, Any]) -> Any:
    shape = attributes.get("shape")
    return shape if isinstance(shape, tuple | list) else [shape] if isinstance(shape, int) else []


def _outputs(form: CallForm, out: Any) -> list[PlacedArray]:
    outputs = list(out) if isinstance(out, list | tuple) else [out]
    for array in outputs:
        if not isinstance(array, PlacedArray):
            raise ArgumentError(
                f"{form.definition.title()}: out must hold NDArrays, not {type(array).__name__}"
            )
    return outputs
