"""A few plans serve all the sizes of a graph."""

import gc
import itertools
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compiler.ways import Function, assert_close, heads_for, normal, reference
from numpy.lib.stride_tricks import sliding_window_view

import mxnet as mx
from remx.compiler.events import PlanStep
from remx.core.observers import observing
from remx.core.sizes.symbols import symbols_in
from remx.core.sizes.trace import Trace
from remx.diagnostics.checking import checking
from remx.diagnostics.explain.figures import Figures
from remx.diagnostics.explain.markup import shape_text
from remx.diagnostics.explain.page import page
from remx.diagnostics.measuring import measure
from remx.runtime.autograd.hooks import gradient_hooks

pytestmark = pytest.mark.needs("llvm")


def attention(F, x, weight):
    queries = F.FullyConnected(x, weight, num_hidden=16, flatten=False, no_bias=True)
    return F.mean(F.batch_dot(F.softmax(F.batch_dot(queries, x, transpose_b=True) / 16), x), 1)


def attention_in_numpy(x, weight):
    scores = np.exp(x @ weight.T @ x.swapaxes(1, 2) / 16)
    return (scores / scores.sum(-1, keepdims=True) @ x).mean(1)


def features(F, x, weight):
    x = F.Convolution(x, weight, kernel=(3, 3), pad=(1, 1), num_filter=16, no_bias=True)
    # NumPy sorts, so the plan has steps of both kinds.
    return F.sort(F.Pooling(F.relu(x), kernel=(2, 2), stride=(2, 2), pool_type="avg"), axis=1)


def features_in_numpy(x, weight):
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    x = np.einsum("nchwij,fcij->nfhw", windows, weight).clip(0)
    return np.sort(sliding_window_view(x, (2, 2), (2, 3))[:, :, ::2, ::2].mean((4, 5)), 1)


def shuffled(items):
    items = list(items)
    return random.Random(0).sample(items, len(items))


SENTENCES = shuffled((batch, length, 16) for batch in (2, 3, 4) for length in range(8, 24))
PICTURES = shuffled((1, 3, height, width) for height in range(8, 15) for width in range(8, 15))
(MATRIX, FILTERS) = normal((16, 16), (16, 3, 3, 3))
NETWORKS = [
    pytest.param(attention, attention_in_numpy, MATRIX, SENTENCES, id="attention"),
    pytest.param(features, features_in_numpy, FILTERS, PICTURES, id="features"),
]


def block_of(function, *weights):
    return Function(function, [None, *map(mx.nd.array, weights)])


def assert_predicts(predict, shape, reference=features_in_numpy, weight=FILTERS):
    (x,) = normal(shape, seed=sum(shape))
    assert_close(predict(mx.nd.array(x)).asnumpy(), reference(x.astype(float), weight), str(shape))


def module_of(function, weight, shape):
    symbol = function(mx.sym, mx.sym.var("data"), mx.sym.var("weight"))
    module = mx.mod.Module(symbol, label_names=None)
    module.bind([("data", shape)], for_training=False)
    module.set_params({"weight": mx.nd.array(weight)}, {})

    def predict(x):
        module.forward(mx.io.DataBatch([x]))
        return module.get_outputs()[0]

    return predict


@pytest.mark.parametrize("way", ["hybridized", "Module"])
@pytest.mark.parametrize("function, reference, weight, shapes", NETWORKS)
def test_many_sizes_take_few_plans(function, reference, weight, shapes, way, plans):
    is_block = way == "hybridized"
    predict = block_of(function, weight) if is_block else module_of(function, weight, shapes[0])
    for shape in shapes:
        assert_predicts(predict, shape, reference, weight)
    assert len(set(plans)) <= 6 and len(plans) >= len(shapes)


def deep(F, x, weight):
    for _ in range(20):
        x = F.tanh(F.FullyConnected(x, weight, num_hidden=16, flatten=False, no_bias=True) / 8) + x
    return x


def deep_in_numpy(x, weight):
    for _ in range(20):
        x = np.tanh(x @ weight.T / 8) + x
    return x


def test_the_first_plan_of_a_network_serves_other_lengths_and_batches(plans):
    block = block_of(deep, MATRIX)
    for sizes in [(4, 12), (4, 13), (3, 7), (5, 30), (2, 3), (4, 12)]:
        assert_predicts(block, (*sizes, 16), deep_in_numpy, MATRIX)
    assert len(set(plans)) == 1
    for shape in [(2, 16, 16), (30, 120, 16), (2, 1, 16), (1, 5, 16)]:
        assert_predicts(block, shape, deep_in_numpy, MATRIX)
    with pytest.raises(mx.MXNetError, match="17"):
        block(mx.nd.ones((2, 12, 17)))


@pytest.mark.parametrize("length, is_brief", [(20, True), (20_000, False)])
def test_only_a_plan_for_brief_calls_serves_ten_times_the_length(length, is_brief, plans):
    block = block_of(deep, MATRIX)
    for shape in [(2, length, 16), (2, 10 * length, 16)]:
        block(mx.nd.ones(shape)).wait_to_read()
    assert (len(set(plans)) == 1) == is_brief


def test_the_first_plan_serves_other_widths_of_a_line_of_text(plans):
    def lines(F, x, weight):
        return deep(F, F.swapaxes(F.reshape(x, (0, -3, 0)), 1, 2), weight)

    def in_numpy(x, weight):
        return deep_in_numpy(x.reshape(2, 16, -1).swapaxes(1, 2), weight)

    block = block_of(lines, MATRIX)
    for width in (12, 13, 7, 30):
        assert_predicts(block, (2, 1, 16, width), in_numpy, MATRIX)
    assert len(set(plans)) == 1


@pytest.mark.parametrize(
    "last, in_numpy",
    [
        (lambda F, x: x.reshape((2, 192)), lambda x: x.reshape(2, 192)),
        (lambda F, x: x + F.sin(F.ones_like(x)), lambda x: x + np.sin(1)),
    ],
    ids=["a fixed size", "much that follows from sizes alone"],
)
def test_a_first_plan_that_would_lose_by_symbols_has_none(last, in_numpy, plans):
    block = block_of(lambda F, x, weight: last(F, deep(F, x, weight)), MATRIX)
    assert_predicts(block, (2, 12, 16), lambda *x: in_numpy(deep_in_numpy(*x)), MATRIX)
    assert plans[0].trace is None


def test_a_plan_for_longer_axes_serves_a_length_of_one(plans):
    block = block_of(lambda F, x, weight: F.concat(x, F.dot(x, weight), dim=1), MATRIX)
    for length in (5, 3, 1):
        assert_predicts(block, (4, length, 16), lambda x, w: np.hstack([x, x @ w]), MATRIX)
    assert plans[1] is plans[2]


def test_an_operator_that_every_backend_declines_keeps_sizes_open(plans):
    block = block_of(lambda F, x, weight: F.sin(F.dot(x, weight)), MATRIX)
    for rows in range(20, 30):
        assert_predicts(block, (rows, 16), lambda x, weight: np.sin(x @ weight), MATRIX)
    assert len(set(plans)) <= 3


def test_each_backward_pass_has_the_sizes_of_its_forward_pass(plans):
    block, values = block_of(attention, MATRIX), normal(*SENTENCES[:20], (1, 1, 16), (2, 1, 16))
    block.w0.data().attach_grad()
    arrays = list(map(mx.nd.array, values))
    for x in arrays:
        x.attach_grad()
    with mx.autograd.record():
        outputs = list(map(block, arrays))
    found = []
    for x, y in zip(arrays, outputs):
        y.backward(heads_for([y])[0])
        found.append([array.asnumpy() for array in (y, x.grad, block.w0.data().grad)])
    assert len(set(plans)) <= 16
    for x, own in zip(values, found):
        for pair in zip(own, reference(attention, [x, MATRIX], training=True)):
            assert_close(*pair, str(x.shape))


def test_sizes_that_change_while_their_product_matches_a_weight():
    def dense(F, x, weight):
        return F.FullyConnected(x, weight, num_hidden=20, no_bias=True)

    (weight,) = normal((20, 48))
    block = block_of(dense, weight)
    for shape in [(30, 6, 8), (31, 8, 6), (33, 4, 12), (29, 24, 2), (30, 48, 1)]:
        assert_predicts(block, shape, lambda x, w: x.reshape(len(x), -1) @ w.T, weight)
    with pytest.raises(mx.MXNetError, match="49"):
        block(mx.nd.ones((30, 7, 7)))


def test_gradient_hooks_get_a_gradient_whose_size_varies(monkeypatch):
    class Hook:
        def found(self, terms):
            self.gradient = sum(terms)

        def written(self):
            pass

    block, hook = block_of(lambda F, x: F.tanh(x) * 2), Hook()
    for length in (40, 50, 60):
        x = mx.nd.ones((length, 8))
        x.attach_grad()
        monkeypatch.setitem(gradient_hooks, id(x.grad), hook)
        with mx.autograd.record():
            y = block(x)
        y.backward()
        assert_close(hook.gradient, np.full(x.shape, 2 / np.cosh(1) ** 2))


@pytest.fixture
def warm():
    """A block whose plan for 10x13 pictures was traced at other sizes."""
    block = block_of(features, FILTERS)
    for height, width in [(8, 8), (9, 12)]:
        assert_predicts(block, (1, 3, height, width))
    return block


def test_observers_see_numbers(warm, plans, tmp_path):
    shape, steps = (1, 3, 10, 13), []
    x = mx.nd.ones(shape)

    def note(event, work):
        steps.extend([event.step] if isinstance(event, PlanStep) else [])
        return work

    with observing(note), checking() as checker:
        assert_predicts(warm, shape)
    assert symbols_in(plans[0].steps) and not symbols_in(steps) and checker.steps > 1
    assert steps[-1].outputs[0].type.shape == (1, 16, 5, 6)

    measurement = measure(lambda: warm(x), calls=1)
    assert max(step.flops for step in measurement.steps) == 2 * FILTERS.size * 10 * 13
    report = page("net", [shape], False, Figures(measurement, 1, None))
    assert shape_text((1, 16, 10, 13)) in report

    mx.profiler.set_config(filename=str(tmp_path / "profile.json"))
    mx.profiler.set_state("run")
    try:
        warm(x).wait_to_read()
    finally:
        mx.profiler.set_state("stop")
    mx.profiler.dump()
    mx.profiler.set_config()
    text = (tmp_path / "profile.json").read_text()
    assert "Conv+relu" in text and "<t" not in text


def test_threads_share_a_block_at_different_sizes():
    block, interval = block_of(features, FILTERS), sys.getswitchinterval()
    shapes = shuffled((1, 3, side, side + more) for side in range(2, 26, 2) for more in (0, 1, 5))
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda shape: assert_predicts(block, shape), shapes))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("method", ["term", "guard", "function"])
def test_ctrl_c_during_a_trace_leaves_the_block_usable(warm, method, monkeypatch):
    original, calls = getattr(Trace, method), itertools.count()

    def interrupted(*arguments):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(Trace, method, interrupted)
    with pytest.raises(KeyboardInterrupt):
        warm(mx.nd.ones((1, 3, 50, 60))).wait_to_read()
    for height, width in [(10, 13), (50, 60), (51, 57)]:
        assert_predicts(warm, (1, 3, height, width))


def test_memory_is_flat():
    block = block_of(lambda F, x: F.softmax(x * 2))
    shapes = shuffled(itertools.product(range(40, 70), range(40, 70)))

    def blocks_after(some):
        for shape in some:
            block(mx.nd.array(np.ones(shape))).wait_to_read()
        gc.collect()
        return sys.getallocatedblocks()

    filled = blocks_after(shapes[:500])
    assert blocks_after(shapes[500:]) - filled < 400
