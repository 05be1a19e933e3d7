"""`nd.Custom` and `sym.Custom`. The operator itself is imported only when one is called."""

from typing import Any


def _sorted_arguments(kind: type, kwargs: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    named = {key: value for key, value in kwargs.items() if isinstance(value, kind)}
    return named, {key: str(value) for key, value in kwargs.items() if key not in named}


def on_arrays(*args: Any, out: Any = None, name: str | None = None, **kwargs: Any) -> Any:
    """Runs the Python operator that `mx.operator.register` knows as `op_type`.

    Arrays are its arguments and then its auxiliary states. Other keywords reach its CustomOpProp
    as strings.
    """
    from mxnet.base import _as_list
    from mxnet.ndarray import NDArray
    from mxnet.ndarray.wrapping import placement_for
    from mxnet.operator.definition import Custom
    from remx.core.errors import MXNetError
    from remx.runtime.state import state

    named, options = _sorted_arguments(NDArray, kwargs)
    op = Custom.parse(options, state.mode)
    roles = op.input_names()
    inputs = [*args, *(named.pop(role) for role in roles[len(args) :] if role in named)]
    if named or len(inputs) != len(roles) or not all(isinstance(x, NDArray) for x in inputs):
        raise MXNetError(f"{op} takes the arrays {', '.join(roles) or '(none)'}")
    placement = inputs[0]._placement if inputs else placement_for(None)
    with placement.ctx:
        outputs = op.run(inputs, state.recording, "")
    results = [placement.wrap(x.tensor, x.tape_entry) for x in outputs]
    if out is None:
        return results[0] if len(results) == 1 else results
    for result, target in zip(results, _as_list(out), strict=True):
        result.copyto(target)
    return out


def on_symbols(*args: Any, name: str | None = None, attr: Any = None, **kwargs: Any) -> Any:
    """Adds the Python operator that `mx.operator.register` knows as `op_type` to a graph.

    Inputs that are left out become variables. Other keywords reach its CustomOpProp as strings.
    """
    from mxnet.operator.definition import Custom
    from mxnet.symbol.core import Symbol, only_output
    from mxnet.symbol.creation import new_from_texts

    named, options = _sorted_arguments(Symbol, kwargs)
    positional = [only_output(symbol, "Custom") for symbol in args]
    outputs = {role: only_output(symbol, "Custom") for role, symbol in named.items()}
    return Symbol(
        new_from_texts(Custom, "custom", positional, outputs, options, name, attr).outputs()
    )
