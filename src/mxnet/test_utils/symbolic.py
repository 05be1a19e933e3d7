"""Checks a symbol's outputs and gradients against expected values or finite differences."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet.context import Context
from mxnet.executor import Executor
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol
from mxnet.test_utils.comparison import (
    Tolerance,
    assert_almost_equal,
    default_numeric_eps,
    get_tolerance,
    to_numpy,
)
from mxnet.test_utils.harness import default_context


def _named(names: Sequence[str], values: Any) -> dict[str, Any]:
    return dict(values) if isinstance(values, Mapping) else dict(zip(names, values))


def _array(values: Any, ctx: Context, dtype: Any) -> NDArray:
    """An NDArray stays as it is. The dtype "asnumpy" keeps that of a NumPy array."""
    if isinstance(values, NDArray):
        return values
    keep = isinstance(dtype, str) and dtype == "asnumpy"
    return nd.array(values, ctx=ctx, dtype=np.asarray(values).dtype if keep else dtype)


def _arrays(names: Sequence[str], given: Any, ctx: Context, dtype: Any) -> dict[str, NDArray]:
    if isinstance(given, Mapping) and set(given) != set(names):
        raise ValueError(f"the symbol takes {sorted(names)}, but got {sorted(given)}")
    return {name: _array(x, ctx, dtype) for name, x in _named(names, given).items()}


def _parse_location(
    sym: Symbol, location: Any, ctx: Context, dtype: Any = np.float32
) -> dict[str, NDArray]:
    return _arrays(sym.list_arguments(), location, ctx, dtype)


def _parse_aux_states(
    sym: Symbol, aux_states: Any, ctx: Context, dtype: Any = np.float32
) -> dict[str, NDArray] | None:
    if aux_states is None:
        return None
    return _arrays(sym.list_auxiliary_states(), aux_states, ctx, dtype)


def simple_forward(
    sym: Symbol, ctx: Context | None = None, is_train: bool = False, **inputs: Any
) -> Any:
    """The output for inputs given by name, as a NumPy array; a list if there are several."""
    ctx = ctx or default_context()
    executor = sym.bind(ctx, {name: nd.array(values, ctx=ctx) for name, values in inputs.items()})
    outputs = [output.asnumpy() for output in executor.forward(is_train)]
    return outputs[0] if len(outputs) == 1 else outputs


def check_symbolic_forward(
    sym: Symbol,
    location: Any,
    expected: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    aux_states: Any = None,
    ctx: Context | None = None,
    equal_nan: bool = False,
    dtype: Any = np.float32,
) -> list[NDArray]:
    """Assert that a prediction at `location` gives `expected`, each a list or a dict by name."""
    ctx, names = ctx or default_context(), sym.list_outputs()
    arguments = _parse_location(sym, location, ctx, dtype)
    states = _parse_aux_states(sym, aux_states, ctx, dtype)
    outputs = sym.bind(ctx, arguments, aux_states=states).forward()
    if isinstance(expected, Mapping):
        expected = [expected[name] for name in names]
    for name, right, output in zip(names, expected, outputs):
        assert_almost_equal(right, output, rtol, atol, (f"expected {name}", name), equal_nan)
    return outputs


class _Gradients:
    """Gradient arrays that start with noise, so that write, add and null can be told apart."""

    def __init__(
        self,
        arguments: Mapping[str, NDArray],
        requests: Mapping[str, str],
        stypes: Mapping[str, str | None] | None,
    ) -> None:
        self.requests = requests
        self.arrays = {}
        for name, array in arguments.items():
            noise = np.random.uniform(1, 2, array.shape)
            gradient = nd.array(noise, ctx=array.context, dtype=array.dtype)
            stype = (stypes or {}).get(name) or "default"
            self.arrays[name] = gradient if stype == "default" else gradient.tostype(stype)
        self.before = {name: array.asnumpy() for name, array in self.arrays.items()}

    def check(
        self, name: str, right: Any, source: str, rtol: Tolerance, atol: Tolerance, equal_nan: bool
    ) -> None:
        request, found = self.requests.get(name, "null"), self.arrays[name].asnumpy()
        if request == "null":
            names = f"gradient of {name} before", "after backward with grad_req null"
            assert_almost_equal(self.before[name], found, 0, 0, names)
            return
        if request == "add":
            found = found - self.before[name]
        names = f"{source} gradient of {name}", "backward's"
        assert_almost_equal(right, found, rtol, atol, names, equal_nan)


def check_symbolic_backward(
    sym: Symbol,
    location: Any,
    out_grads: Any,
    expected: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    aux_states: Any = None,
    grad_req: Any = "write",
    ctx: Context | None = None,
    grad_stypes: Mapping[str, str] | None = None,
    equal_nan: bool = False,
    dtype: Any = np.float32,
) -> dict[str, NDArray]:
    """Assert that a training pass at `location` turns `out_grads` into the gradients `expected`."""
    ctx, names = ctx or default_context(), sym.list_arguments()
    arguments = _parse_location(sym, location, ctx, dtype)
    states = _parse_aux_states(sym, aux_states, ctx, dtype)
    expected = _named(names, expected)
    requests = _named(names, [grad_req] * len(names) if isinstance(grad_req, str) else grad_req)
    gradients = _Gradients({name: arguments[name] for name in expected}, requests, grad_stypes)
    executor = sym.bind(ctx, arguments, gradients.arrays, requests, states)
    executor.forward(is_train=True)
    if isinstance(out_grads, Mapping):
        out_grads = [out_grads[name] for name in sym.list_outputs()]
    if isinstance(out_grads, list | tuple):
        out_grads = [_array(values, ctx, dtype) for values in out_grads]
    executor.backward(out_grads)
    for name, right in expected.items():
        gradients.check(name, right, "expected", rtol, atol, equal_nan)
    return gradients.arrays


def _finite_differences(
    executor: Executor,
    name: str,
    weights: Sequence[Any],
    states: Mapping[str, Any],
    eps: float,
    is_train: bool,
) -> np.ndarray:
    """The central differences of the outputs' weighted sum, for each element of one argument."""
    point = executor.arg_dict[name].asnumpy()

    def outputs_at(index: tuple[int, ...], offset: float) -> tuple[float, list[np.ndarray]]:
        moved = point.copy()
        moved[index] = float(point[index]) + offset
        executor.copy_params_from({name: moved}, states)
        outputs = executor.forward(is_train)
        return float(moved[index]), [output.asnumpy().astype(np.float64) for output in outputs]

    slopes = np.zeros(point.shape)
    for index in np.ndindex(*point.shape):
        (high, above), (low, below) = outputs_at(index, eps / 2), outputs_at(index, -eps / 2)
        rise = sum(np.sum(w * (a - b)) for w, a, b in zip(weights, above, below))
        # The step that was really taken, after rounding to the argument's dtype.
        slopes[index] = rise / (high - low or eps)
    executor.copy_params_from({name: point}, states)
    return slopes.astype(point.dtype)


def numeric_grad(
    executor: Executor,
    location: Mapping[str, Any],
    aux_states: Mapping[str, Any] | None = None,
    eps: float = 1e-4,
    use_forward_train: bool = True,
    dtype: Any = np.float32,
) -> dict[str, np.ndarray]:
    """Finite differences of the sum of the first output, for each argument in `location`."""
    executor.copy_params_from(location)
    states = aux_states or {}
    return {
        name: _finite_differences(executor, name, [1], states, eps, use_forward_train).astype(dtype)
        for name in location
    }


def check_numeric_gradient(
    sym: Symbol,
    location: Any,
    aux_states: Any = None,
    numeric_eps: float | None = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    grad_nodes: Sequence[str] | Mapping[str, str] | None = None,
    use_forward_train: bool = True,
    ctx: Context | None = None,
    grad_stype_dict: Mapping[str, str] | None = None,
    dtype: Any = np.float32,
) -> None:
    """Assert that backward agrees with finite differences, for a random weighting of the outputs.

    `grad_nodes` lists the arguments to check, or maps them to a grad_req; by default, all.
    """
    ctx = ctx or default_context()
    arguments = {k: x.copy() for k, x in _parse_location(sym, location, ctx, dtype).items()}
    given_states = _parse_aux_states(sym, aux_states, ctx, dtype) or {}
    states = {name: array.copy() for name, array in given_states.items()}
    checked = sym.list_arguments() if grad_nodes is None else grad_nodes
    requests = dict(checked) if isinstance(checked, Mapping) else dict.fromkeys(checked, "write")
    gradients = _Gradients({name: arguments[name] for name in requests}, requests, grad_stype_dict)
    executor = sym.bind(ctx, arguments, gradients.arrays, requests, states)
    heads = [
        nd.array(np.random.uniform(0.1, 1.1, output.shape), ctx=ctx, dtype=output.dtype)
        for output in executor.forward(use_forward_train)
    ]
    executor.backward(heads)
    weights = [to_numpy(head).astype(np.float64) for head in heads]
    for name, request in requests.items():
        slopes = None
        if request != "null":
            steps = {arguments[name].dtype: 1.0} | default_numeric_eps()
            eps = get_tolerance(arguments[name], numeric_eps, steps)
            slopes = _finite_differences(
                executor, name, weights, given_states, eps, use_forward_train
            )
        gradients.check(name, slopes, "numerical", rtol, atol, False)


def same_symbol_structure(sym1: Symbol, sym2: Symbol) -> bool:
    """Whether two graphs have the same operators in the same order."""
    first, second = ([n["op"] for n in json.loads(sym.tojson())["nodes"]] for sym in (sym1, sym2))
    return first == second
