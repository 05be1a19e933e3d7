"""What the test suites of Sockeye, keras-mxnet, DGL and GluonTS rely on."""

import numpy as np
import pytest

import mxnet as mx


@pytest.mark.parametrize("axis", [0, 1])
def test_an_empty_sequence_ends_in_zeros_and_has_no_gradient(axis):
    steps = np.arange(1.0, 19).reshape(3, 3, 2)
    data = mx.nd.array(steps.swapaxes(0, axis))
    data.attach_grad()
    with mx.autograd.record():
        last = mx.nd.SequenceLast(data, mx.nd.array([2, 0, 3]), True, axis=axis)
    last.backward()
    np.testing.assert_array_equal(last.asnumpy(), [steps[1, 0], [0, 0], steps[2, 2]])
    expected = np.zeros_like(steps)
    expected[1, 0] = expected[2, 2] = 1
    np.testing.assert_array_equal(data.grad.asnumpy(), expected.swapaxes(0, axis))
