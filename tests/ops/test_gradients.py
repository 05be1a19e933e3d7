"""Every gradient, and its own gradient, against finite differences in float64."""

import numpy as np
import pytest
from ops.harness import gradient_graph, graph_of, with_seed
from ops.samples import SMALL

from remx.core.errors import MXNetError
from remx.graph.evaluate import evaluate
from remx.ops.random.sampling import Random

STEP = 1e-6
# Operators whose gradient is by design not their derivative; test_losses.py covers the loss heads.
STOPPED = {"BlockGrad"}
FIRST_ORDER_ONLY = {"CTCLoss", "RNN"}


def has_true_gradient(sample):
    op = sample.op()
    drawn = type(op).gradient is Random.gradient
    special = op.loss_head or op.dynamic or drawn or sample.name in STOPPED
    return sample.differentiable() and not special


def check_against_differences(graph, inputs, positions, rng):
    """Compares along one random direction for each input; gives the gradient's graph and inputs."""
    heads = [rng.standard_normal(v.type.shape) * (v.type.dtype.kind == "f") for v in graph.outputs]
    heads = [np.asarray(head, v.type.dtype) for head, v in zip(heads, graph.outputs)]
    # A result that is rounded to float32 needs a longer step; those operators are linear.
    precise = all(y.dtype == np.float64 or np.all(y % 1 == 0) for y in evaluate(graph, inputs))
    step, tolerance = (STEP, 1e-5) if precise else (1.0, 1e-3)

    def objective(position, shift):
        moved = [x + shift if i == position else x for i, x in enumerate(inputs)]
        results = evaluate(graph, list(map(np.asarray, moved)))
        return sum(np.sum(y.astype(float) * head) for y, head in zip(results, heads))

    backward = gradient_graph(graph, positions)
    for position, found in zip(positions, evaluate(backward, inputs + heads), strict=True):
        assert (found.shape, found.dtype) == (inputs[position].shape, inputs[position].dtype)
        direction = rng.standard_normal(found.shape)
        change = objective(position, step * direction) - objective(position, -step * direction)
        expected = pytest.approx(change / (2 * step), rel=tolerance, abs=tolerance)
        assert np.sum(found * direction) == expected, f"input {position}"
    return backward, inputs + heads


@pytest.mark.parametrize("sample", list(filter(has_true_gradient, SMALL)), ids=str)
def test_first_and_second_order(sample):
    op, arrays, rng = sample.op(), sample.arrays(), np.random.default_rng(0)
    positions, inputs = sample.differentiable(), with_seed(op, arrays)
    backward, extended = check_against_differences(graph_of(op, arrays), inputs, positions, rng)
    heads = [i for i in range(len(inputs), len(extended)) if extended[i].dtype == np.float64]
    if sample.name not in FIRST_ORDER_ONLY:
        check_against_differences(backward, extended, positions + heads, rng)
    else:
        with pytest.raises(MXNetError, match="second-order"):
            gradient_graph(backward, positions)
