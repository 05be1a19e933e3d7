"""Runs a function of `F` and some arrays eagerly, hybridized or bound, and judges the results."""

import numpy as np

import mxnet as mx
from remx.core.layout import channels_last
from remx.core.memory import empty
from remx.core.settings import settings
from remx.core.tensor import Tensor

WAYS = ("eager", "eager channels-last", "hybridized", "hybridized channels-last", "bound")


class Function(mx.gluon.HybridBlock):
    """The arrays after the first `given` are parameters, so they may be folded and packed."""

    def __init__(self, function, arrays, given=1):
        super().__init__()
        self.function, self.weights = function, []
        for number, array in enumerate(arrays[given:]):
            weight = self.params.get(f"w{number}", shape=array.shape, dtype=array.dtype)
            weight.initialize(mx.init.Zero())
            weight.set_data(array)
            setattr(self, f"w{number}", weight)
            self.weights.append(weight)
        self.hybridize()

    def hybrid_forward(self, F, *data, **weights):
        return self.function(F, *data, *(weights[f"w{i}"] for i in range(len(weights))))


def as_array(values, dtype="float32", last=False):
    array = mx.nd.array(values, dtype=dtype)
    if last and values.size:
        buffer = empty(values.shape, np.dtype(dtype), channels_last(values.shape))
        buffer[...] = values
        array.tensor = Tensor.adopt(buffer)
    return array


def heads_for(outputs):
    rng = np.random.default_rng(1)
    return [as_array(rng.standard_normal(y.shape).astype("f4"), y.dtype) for y in outputs]


def run(function, values, way, dtype="float32", training=False, given=1):
    """The function's list of outputs and, in training, every input's gradient after them."""
    arrays = [as_array(x, dtype, "channels-last" in way) for x in values]
    if way == "bound":
        return _run_bound(function, arrays, training)
    if way.startswith("hybridized"):
        given = given if all(x.size for x in values) else len(values)  # no parameter is empty
        block = Function(function, arrays, given)
        arrays[given:] = [weight.data() for weight in block.weights]
    for array in arrays if training else ():
        array.attach_grad()
    mx.random.seed(0)
    with mx.autograd.record() if training else mx.autograd.pause():
        outputs = function(mx.nd, *arrays) if way.startswith("eager") else block(*arrays[:given])
    outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    if training:
        mx.autograd.backward(outputs, heads_for(outputs))
        outputs += [array.grad for array in arrays]
    return [y.asnumpy() for y in outputs]


def reference(function, values, dtype="float64", training=False):
    """What the NumPy kernels give."""
    with settings.override(accelerate=False):
        return run(function, values, "eager", dtype, training)


def _run_bound(function, arrays, training):
    named = {f"x{i}": array for i, array in enumerate(arrays)}
    symbol = mx.sym.Group(function(mx.sym, *map(mx.sym.var, named)))
    gradients = {name: mx.nd.zeros_like(array) for name, array in named.items()}
    arguments = symbol.list_arguments()
    executor = symbol.bind(
        mx.cpu(),
        [named[name] for name in arguments],
        [gradients[name] for name in arguments],
        aux_states=[named[name] for name in symbol.list_auxiliary_states()],
    )
    mx.random.seed(0)
    outputs = list(executor.forward(is_train=training))
    if training:
        executor.backward(heads_for(outputs))
        outputs += gradients.values()
    return [y.asnumpy() for y in outputs]


def assert_close(found, expected, what="", slack=0.0):
    """Within 1e-4 of the range, and with NaN and infinity in the same places."""
    assert found.shape == expected.shape, what
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0.0)
    np.testing.assert_allclose(found, expected, 0, 1e-4 * scale + 1e-6 + slack, err_msg=what)


def check(function, values, ways=WAYS, modes=(False, True), given=1):
    """Holds float32 to the NumPy kernels in float64."""
    for training in modes:
        expected = reference(function, values, training=training)
        for way in ways:
            found = run(function, values, way, "float32", training, given)
            for number, pair in enumerate(zip(found, expected, strict=True)):
                assert_close(*pair, f"{way}, training={training}, result {number}")


def normal(*shapes, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape).astype("f4") for shape in shapes]


def kernel_names(plans):
    return [step.kernel_name for plan in plans for step in plan.steps]
