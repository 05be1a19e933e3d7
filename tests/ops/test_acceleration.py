"""float32 on whatever backend takes it, against the NumPy kernels in float64."""

import numpy as np
import pytest
from ops.harness import (
    assert_all_close,
    compiled,
    eagerly,
    gradient_graph,
    graph_of,
    run,
    run_kernel,
    with_seed,
)
from ops.samples import SAMPLES

from remx.graph.evaluate import evaluate
from remx.ops.random.sampling import Distribution

TOLERANCE = 3e-5


@pytest.mark.parametrize("sample", [s for s in SAMPLES if not s.op().dynamic], ids=str)
def test_results_updates_and_gradients(sample):
    op, narrow, positions = sample.op(), sample.arrays("float32"), sample.differentiable()
    # Each precision draws its own random numbers.
    redrawn = isinstance(op, Distribution) or sample.attributes.get("act_type") == "rrelu"
    wide = narrow if redrawn else sample.arrays("float64")
    results = run_kernel(op, wide)
    outputs, afterwards = results[: op.visible_outputs()], list(wide)
    for position, result in zip(op.updates()[::-1], results[::-1]):
        afterwards[position] = result
    rng = np.random.default_rng(0)
    heads = [np.asarray(rng.standard_normal(y.shape), np.float32).astype(y.dtype) for y in outputs]
    gradients = []
    if positions:
        backward = gradient_graph(graph_of(op, wide), positions)
        gradients = evaluate(backward, with_seed(op, wide) + heads)

    function = compiled(op)
    assert_all_close(run(function, narrow)[0], outputs, TOLERANCE)
    for way in (eagerly(op), function):
        found = run(way, narrow, positions, heads)
        for ours, expected in zip(found, (outputs, afterwards, gradients)):
            assert_all_close(ours, expected, TOLERANCE)
