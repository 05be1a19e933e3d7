"""Loops and branches over arrays. They are plain Python, so autograd follows them."""

from collections.abc import Callable
from typing import Any

from mxnet._control_flow.nesting import flatten, iteration_limit, regroup, step_results
from mxnet.base import _as_list
from mxnet.ndarray import op
from mxnet.ndarray.creation import zeros
from mxnet.ndarray.dense import NDArray
from remx.core.errors import MXNetError, MXNetValueError

__all__ = ["cond", "foreach", "while_loop"]


def foreach(body: Callable[..., Any], data: Any, init_states: Any) -> tuple[Any, Any]:
    """Calls `outputs, states = body(items, states)` along the first axis of `data`.

    Gives the outputs, stacked along a new first axis, and the last states.
    """
    arrays, structure = flatten(data, NDArray, "data")
    count = len(flatten(init_states, NDArray, "init_states")[0])
    lengths = {len(array) for array in arrays}
    if len(lengths) != 1 or 0 in lengths:
        raise MXNetError(f"foreach needs data of one length above 0, not {sorted(lengths)}")
    steps, states = [], init_states
    shape: Any = []
    for index in range(lengths.pop()):
        returned = body(regroup([array[index] for array in arrays], structure), states)
        outputs, shape, _ = step_results(returned, NDArray, count)
        steps.append(outputs)
        states = returned[1]
    return regroup([op.stack(*column) for column in zip(*steps, strict=True)], shape), states


def while_loop(
    cond: Callable[..., Any], func: Callable[..., Any], loop_vars: Any, max_iterations: Any = None
) -> tuple[Any, Any]:
    """Calls `outputs, loop_vars = func(*loop_vars)` while `cond(*loop_vars)` is true.

    Gives the outputs, stacked and padded with zeros to `max_iterations`, and the last variables.
    If there was no step, there are no outputs.
    """
    limit, count = iteration_limit(max_iterations), len(flatten(loop_vars, NDArray, "loop_vars")[0])
    if not count:
        raise ValueError("while_loop needs at least one loop variable")
    steps: list[list[NDArray]] = []
    shape: Any = []
    while len(steps) < limit and bool(cond(*_as_list(loop_vars))):
        returned = func(*_as_list(loop_vars))
        outputs, shape, _ = step_results(returned, NDArray, count)
        steps.append(outputs)
        loop_vars = returned[1]
    return regroup(
        [_padded(column, limit) for column in zip(*steps, strict=True)], shape
    ), loop_vars


def _padded(column: tuple[NDArray, ...], length: int) -> NDArray:
    first, shapes = column[0], {array.shape for array in column}
    if len(shapes) > 1:
        raise MXNetValueError(f"while_loop: an output has the shapes {sorted(shapes)} in turn")
    stacked = op.stack(*column)
    if len(column) == length:
        return stacked
    rest = zeros((length - len(column), *first.shape), first.context, first.dtype)
    return op.concat(stacked, rest, dim=0)


def cond(pred: Any, then_func: Callable[[], Any], else_func: Callable[[], Any]) -> Any:
    """The result of `then_func()` if `pred`, an array of one element, is not 0, or of `else_func()`."""
    return then_func() if bool(pred) else else_func()
