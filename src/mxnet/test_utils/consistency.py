"""Checks that two ways of computing one thing agree."""

import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mxnet import autograd
from mxnet import ndarray as nd
from mxnet.context import Context
from mxnet.executor import Executor
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol
from mxnet.test_utils.comparison import (
    Tolerance,
    assert_almost_equal,
    compare_ndarray_tuple,
    to_numpy,
)
from mxnet.test_utils.harness import default_context
from mxnet.test_utils.samples import rand_ndarray


def _precision(array: NDArray) -> int:
    return np.dtype(array.dtype).itemsize


def _exact_in_all(values: Any, arrays: Sequence[NDArray]) -> np.ndarray:
    """Values rounded to the least precise dtype, so that every executor starts from the same ones."""
    return to_numpy(values).astype(min(arrays, key=_precision).dtype)


def check_consistency(
    sym: Symbol | Sequence[Symbol],
    ctx_list: Sequence[Mapping[str, Any]],
    scale: float = 1.0,
    grad_req: Any = "write",
    arg_params: Mapping[str, Any] | None = None,
    aux_params: Mapping[str, Any] | None = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    raise_on_err: bool = True,
    ground_truth: Mapping[str, Any] | None = None,
    equal_nan: bool = False,
    use_uniform: bool = False,
    rand_type: Any = np.float64,
) -> Mapping[str, Any]:
    """Assert that outputs and gradients agree for each dict of `simple_bind` arguments in `ctx_list`.

    Arguments not in `arg_params` are random. The results are compared with `ground_truth`, by
    default those of the most precise executor, which is returned.
    """
    symbols = [sym] * len(ctx_list) if isinstance(sym, Symbol) else list(sym)
    if len(ctx_list) < 2 or len(symbols) != len(ctx_list):
        raise ValueError("check_consistency needs two or more settings, and a symbol for each")
    executors = [s.simple_bind(grad_req=grad_req, **how) for s, how in zip(symbols, ctx_list)]
    outputs, arguments = symbols[0].list_outputs(), symbols[0].list_arguments()

    def noise(shape: tuple[int, ...]) -> np.ndarray:
        draw = np.random.uniform(-1, 1, shape) if use_uniform else np.random.standard_normal(shape)
        return np.asarray(draw * scale).astype(rand_type)

    for name in arguments:
        arrays = [executor.arg_dict[name] for executor in executors]
        given = (arg_params or {}).get(name)
        values = _exact_in_all(noise(arrays[0].shape) if given is None else given, arrays)
        for array in arrays:
            array[:] = values
    for name, values in (aux_params or {}).items():
        for executor in executors:
            executor.aux_dict[name][:] = values
    best = max(executors, key=lambda executor: _precision(executor.outputs[0]))

    def results(executor: Executor, with_gradients: bool) -> dict[str, NDArray]:
        gradients = executor.grad_dict if with_gradients else {}
        found = {name: array for name, array in gradients.items() if array is not None}
        return found | dict(zip(outputs, executor.outputs))

    def compare(with_gradients: bool) -> Mapping[str, Any]:
        truth = results(best, with_gradients) if ground_truth is None else ground_truth
        for number, executor in enumerate(executors):
            for name, array in results(executor, with_gradients).items():
                names = f"{name} of executor {number}", "the truth"
                try:
                    assert_almost_equal(array, truth[name], rtol, atol, names, equal_nan)
                except AssertionError:
                    if raise_on_err:
                        raise
                    traceback.print_exc()
        return truth

    for executor in executors:
        executor.forward(is_train=False)
    truth = compare(with_gradients=False)
    if grad_req == "null":
        return truth
    heads = [
        _exact_in_all(np.random.uniform(-1, 1, arrays[0].shape), arrays)
        for arrays in zip(*(executor.outputs for executor in executors))
    ]
    for executor in executors:
        executor.forward(is_train=True)
        executor.backward([nd.array(head, dtype=head.dtype) for head in heads])
    return compare(with_gradients=True)


def check_speed(
    sym: Symbol,
    location: Mapping[str, Any] | None = None,
    ctx: Context | None = None,
    N: int = 20,
    grad_req: Any = None,
    typ: str = "whole",
    **kwargs: Any,
) -> float:
    """The mean seconds of a "forward" or "whole" pass, at `location` or for the shapes given."""
    if typ not in ("whole", "forward"):
        raise ValueError(f'typ must be "whole" or "forward", not {typ!r}')
    shapes = kwargs | {name: values.shape for name, values in (location or {}).items()}
    executor = sym.simple_bind(ctx or default_context(), grad_req or "write", **shapes)
    for name, array in executor.arg_dict.items():
        given = (location or {}).get(name)
        array[:] = np.random.standard_normal(array.shape) if given is None else given

    def seconds(passes: int) -> float:
        start = time.perf_counter()
        for _ in range(passes):
            executor.forward(is_train=typ == "whole")
            if typ == "whole":
                executor.backward(executor.outputs)
        nd.waitall()
        return time.perf_counter() - start

    seconds(1)  # compiles
    return seconds(N) / N


def compare_optimizer(
    opt1: Any,
    opt2: Any,
    shape: Any,
    dtype: Any,
    w_stype: str = "default",
    g_stype: str = "default",
    rtol: Tolerance = 1e-4,
    atol: Tolerance = 1e-5,
    compare_states: bool = True,
    ntensors: int = 1,
) -> None:
    """Assert that a step of `opt2` matches one of `opt1`, which gets dense arrays one at a time.

    With `ntensors` above 1, `shape` is a list, and `opt2` updates all the weights in one call.
    """
    shapes = list(shape) if ntensors > 1 or isinstance(shape, list) else [shape]
    weights = [rand_ndarray(each, w_stype, density=1, dtype=dtype) for each in shapes]
    gradients = [rand_ndarray(each, g_stype, dtype=dtype) for each in shapes]
    states = [opt2.create_state_multi_precision(i, weight) for i, weight in enumerate(weights)]
    expected = []
    for index, arrays in enumerate(zip(weights, gradients)):
        weight, gradient = (nd.array(x.asnumpy(), dtype=dtype) for x in arrays)
        state = opt1.create_state_multi_precision(index, weight)
        if compare_states:
            compare_ndarray_tuple(state, states[index])
        opt1.update_multi_precision(index, weight, gradient, state)
        expected.append((weight, state))
    if len(shapes) == 1:
        opt2.update_multi_precision(0, weights[0], gradients[0], states[0])
    else:
        opt2.update_multi_precision(list(range(len(shapes))), weights, gradients, states)
    for (right_weight, right_state), weight, state in zip(expected, weights, states):
        if compare_states:
            compare_ndarray_tuple(right_state, state, rtol, atol)
        assert_almost_equal(right_weight, weight, rtol, atol)


def check_gluon_hybridize_consistency(
    net_builder: Callable[[], Any],
    data_l: Sequence[NDArray],
    numpy_func: Callable[..., Any] | None = None,
    test_grad: bool = True,
    rtol: Tolerance = 1e-4,
    atol: Tolerance = 1e-4,
) -> None:
    """Assert that hybridizing a block changes neither its output nor its inputs' gradients."""
    runs, first = [], None
    for hybridized in (False, True):
        net = net_builder()
        net.initialize()
        if first is None:
            first = net
        else:
            trained = first._collect_params_with_prefix()
            for path, parameter in net._collect_params_with_prefix().items():
                parameter.set_data(trained[path].data())
        net.hybridize(hybridized)
        inputs = [array.copy() for array in data_l]
        for array in inputs if test_grad else ():
            array.attach_grad()
        with autograd.record():
            output = net(*inputs)
        if test_grad:
            output.backward()
        runs.append((output, *(array.grad for array in inputs if test_grad)))
    compare_ndarray_tuple(runs[0], runs[1], rtol, atol)
    if numpy_func is not None:
        assert_almost_equal(runs[0][0], numpy_func(*map(to_numpy, data_l)), rtol, atol)
