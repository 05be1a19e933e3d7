"""Which kernels a graph becomes, so that a lost fusion fails without any timing."""

import numpy as np
import pytest
from compiler.ways import Function, check, kernel_names, normal

import mxnet as mx
from mxnet.symbol.lowering import lower
from remx.compiler.function import Specializer
from remx.compiler.plan.steps import ARENA
from remx.core.dtypes import float32
from remx.core.settings import settings
from remx.core.types import TensorType
from remx.graph.op import Mode
from remx.graph.program import specialize
from remx.graph.rules import SEED_TYPE
from remx.ops.primitives.basic import Identity
from remx.ops.primitives.convolution import Conv, ConvTranspose, WeightGradient
from remx.ops.primitives.fused import WithEpilogue

MAPS, POINTWISE = (2, 16, 6, 6), (16, 16, 1, 1)
WITH_LLVM, WITH_ONEDNN = pytest.mark.needs("llvm"), pytest.mark.needs("onednn")


@pytest.fixture
def steps_of(plans):
    """The steps of a function's inference plan, once its results have been checked."""

    def find(function, values, given=1):
        check(function, values, ["hybridized channels-last"], [False], given)
        return plans[-1].steps

    return find


def convolve(F, x, *weights):
    return F.Convolution(x, *weights, kernel=(1, 1), num_filter=16, no_bias=len(weights) == 1)


def computing(steps):
    return [step for step in steps if not isinstance(step.op, Identity)]


@pytest.mark.parametrize(
    "llvm", [pytest.param(True, marks=WITH_LLVM), pytest.param(False, marks=WITH_ONEDNN)]
)
def test_batch_norm_is_folded(steps_of, llvm):
    values = normal(MAPS, POINTWISE, *[(16,)] * 5)
    values[-1] = abs(values[-1])
    with settings.override(llvm=llvm):
        (step,) = steps_of(
            lambda F, x, w, b, *rest: [F.BatchNorm(convolve(F, x, w, b), *rest, fix_gamma=False)],
            values,
        )
    assert isinstance(step.op, Conv)
    assert not step.kernel_name.startswith("numpy")


def test_a_product_that_is_also_an_output_is_not_folded_away():
    def function(F, x, w, *vectors):
        y = convolve(F, x, w)
        return [F.relu(F.BatchNorm(y, *vectors, fix_gamma=False)), y]

    check(function, [abs(x) for x in normal(MAPS, POINTWISE, *[(16,)] * 4)])


@pytest.mark.parametrize(
    ("llvm", "activation"),
    [pytest.param(True, "relu", marks=WITH_LLVM), pytest.param(False, "tanh", marks=WITH_ONEDNN)],
)
@pytest.mark.parametrize("dense", [False, True])
def test_bias_residual_and_activation_join_the_product(steps_of, llvm, activation, dense):
    def function(F, x, residual, w, b):
        y = F.FullyConnected(x, w, b, num_hidden=16) if dense else convolve(F, x, w, b)
        return [F.Activation(y + residual, act_type=activation)]

    data, weight = ((5, 16), (16, 16)) if dense else (MAPS, POINTWISE)
    with settings.override(llvm=llvm):
        (step,) = steps_of(function, normal(data, data, weight, (16,)), given=2)
    assert isinstance(step.op, WithEpilogue)
    assert not step.kernel_name.startswith("numpy")


@WITH_LLVM
@pytest.mark.parametrize(("shown", "count"), [(0, 1), (1, 2), (2, 2)])
def test_an_activation_that_forks_joins_the_product(steps_of, shown, count):
    """Unless one of its values is needed elsewhere."""

    def function(F, x, w):
        y = convolve(F, x, w)
        gate = F.sigmoid(y)
        return [y * gate, *[y, gate][:shown][-1:]]

    assert len(computing(steps_of(function, normal(MAPS, POINTWISE)))) == count


@WITH_LLVM
def test_the_products_in_a_sum_add_themselves(steps_of):
    def function(F, x, *weights):
        return [F.add_n(*[convolve(F, x, w) for w in weights])]

    steps = steps_of(function, normal(MAPS, *[POINTWISE] * 3))
    assert [isinstance(step.op, WithEpilogue) for step in steps] == [False, True, True]


@WITH_LLVM
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_padding_copies_only_its_borders(steps_of, mode):
    def function(F, x, w):
        options = {"mode": mode, "pad_width": (0, 0, 0, 0, 2, 0, 1, 3), "constant_value": 1.5}
        return [convolve(F, F.Pad(F.tanh(x), **options), w)]

    steps = steps_of(function, normal(MAPS, POINTWISE))
    assert all(step.kernel_name.startswith("llvm") for step in steps)
    copied = [step.outputs[0].type.size for step in steps if isinstance(step.op, Identity)]
    assert sum(copied) == 2 * 16 * (8 * 10 - 6 * 6)


@WITH_LLVM
@pytest.mark.parametrize("axis", [0, 1])
def test_the_gradient_of_pick_joins_a_loop(plans, axis):
    labels = np.array([0, 6, 7, 1e30, -1, -0.5, 2.9], "f4")

    def function(F, x, labels):
        return [F.pick(F.log_softmax(x, axis=axis), labels, axis=axis)]

    check(function, [*normal((7, 7)), labels], ["hybridized"], [True], given=2)
    assert "numpy:_adjoint" not in kernel_names(plans)


@WITH_LLVM
def test_a_weight_that_turns_infinite_is_noticed():
    """The kernel for groups skips the padding, where such a weight makes NaN."""

    def function(F, x, w):
        return F.Convolution(x, w, kernel=(3,), pad=(1,), num_filter=8, num_group=2, no_bias=True)

    arrays = [mx.nd.ones(shape) for shape in [(1, 8, 5), (8, 4, 3)]]
    block = Function(function, arrays)
    for first, expected in [(1, 8), (np.inf, np.nan), (2, 8)]:
        block.weights[0].data()[0, 0, 0] = first
        for _ in range(2):
            np.testing.assert_equal(block(arrays[0])[0, 0, 0].asscalar(), expected)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "LayerNorm"])
@pytest.mark.needs("llvm")
def test_a_normalization_of_rows_is_one_loop(steps_of, name):
    shapes = [(6, 40), *[(40,)] * (2 if name == "LayerNorm" else 0)]
    (step,) = steps_of(lambda F, *xs: [getattr(F, name)(*xs)], normal(*shapes))
    assert step.kernel_name.startswith("llvm:loop")


@pytest.mark.needs("llvm")
def test_an_elementwise_chain_with_broadcasts_is_one_loop(steps_of):
    (step,) = steps_of(
        lambda F, x, y: [F.tanh(F.broadcast_mul(x, y) + 1) * x], normal((5, 33), (5, 1)), given=2
    )
    assert step.kernel_name.startswith("llvm:loop")


@WITH_LLVM
def test_parts_are_written_straight_into_a_concatenation(steps_of):
    def function(F, x, w):
        y = F.Pooling(convolve(F, x, w), kernel=(2, 2), stride=(2, 2))
        for _ in range(2):
            y = F.concat(y, F.tanh(F.slice_axis(y, axis=1, begin=0, end=16)), dim=1)
        return [y]

    steps = steps_of(function, normal(MAPS, POINTWISE))
    assert len(steps) == len(computing(steps)) == 4


def test_the_arena_is_smaller_than_its_buffers(steps_of, plans):
    def function(F, x, w):
        for _ in range(8):
            x = F.tanh(convolve(F, x, w / 4))
        return [x]

    steps = steps_of(function, normal(MAPS, POINTWISE))
    buffers = {place.buffer for step in steps for place in step.outputs}
    total = sum(buffer.nbytes for buffer in buffers if buffer.region == ARENA)
    scratch = max(step.scratch.nbytes if step.scratch else 0 for step in steps)
    assert 0 < plans[-1].bind(()).arena_bytes - scratch < total / 2


def test_equal_products_are_computed_once(steps_of):
    steps = steps_of(
        lambda F, x, w: [convolve(F, x, w) * convolve(F, x, w)], normal(MAPS, POINTWISE)
    )
    assert len(convolutions(steps)) == 1


def test_without_acceleration_nothing_is_planned(plans):
    with settings.override(accelerate=False):
        check(lambda F, x, w: [F.relu(convolve(F, x, w))], normal(MAPS, POINTWISE))
    assert not kernel_names(plans)


def product_of(step):
    return step.op.product if isinstance(step.op, WithEpilogue) else step.op


def convolutions(steps):
    return [s for s in steps if isinstance(product_of(s), Conv | ConvTranspose | WeightGradient)]


def planned_steps(symbol, data_shape, training):
    """Plans a network without running it."""
    arguments, _, states = symbol.infer_shape(data=data_shape)
    names = symbol.list_arguments() + symbol.list_auxiliary_states()
    shapes, program = dict(zip(names, arguments + states)), lower(symbol, Mode(training, False))
    types = [TensorType(shapes[name], float32) for name in symbol.list_inputs()]
    wanted = [name != "data" for name in symbol.list_inputs()] + [False] * program.seeds
    weights = frozenset(np.flatnonzero(wanted).tolist())
    types += [SEED_TYPE] * program.seeds
    function = Specializer(lambda types: specialize(program.graph, types), types, weights, 1)(types)
    row_major = [np.empty(0)] * 10_000
    if not training:
        return [step for plan in function.inference.plans.find(row_major) for step in plan.steps]
    forward, backward = function.training(tuple(wanted)).plans.find(row_major)
    return [*forward.steps, *backward.find(((), True), ()).find(row_major).steps]


FAMILIES = """alexnet densenet121 inceptionv3 mobilenet0.25 mobilenetv2_0.25 resnet18_v1 resnet50_v2
squeezenet1.1 vgg11_bn"""


@pytest.mark.parametrize(("llvm", "allowed"), [(False, {"onednn"}), (True, {"onednn", "llvm"})])
@pytest.mark.parametrize("name", FAMILIES.split())
@pytest.mark.needs("llvm", "onednn")
def test_the_model_zoo_s_convolutions_are_accelerated(name, llvm, allowed):
    symbol = mx.gluon.model_zoo.vision.get_model(name)(mx.sym.var("data"))
    count, side = symbol.tojson().count('"Convolution"'), 299 if name == "inceptionv3" else 224
    with settings.override(llvm=llvm, check_graphs=False):
        inference, training = (
            convolutions(planned_steps(symbol, (2, 3, side, side), mode)) for mode in (False, True)
        )
    assert len(inference) == count
    assert len(training) >= 3 * count - 1  # the image needs no gradient
    # oneDNN's weight gradients lose accuracy, so only our own kernels take those.
    steps = [s for s in inference + training if llvm or not isinstance(s.op, WeightGradient)]
    assert {step.kernel_name.split(":")[0] for step in steps} <= allowed
