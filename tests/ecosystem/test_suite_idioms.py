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


class _Where(mx.gluon.HybridBlock):
    def hybrid_forward(self, F, condition, x, y):
        return F.where(condition, x, y)


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("shape", [(4,), (4, 3), (4, 1), (4, 1, 1), (4, 3, 1)])
def test_a_condition_over_leading_axes_chooses_slices(shape, hybridize):
    condition, values = np.arange(np.prod(shape)) % 3 == 0, np.arange(1.0, 25)
    x, y, net = mx.nd.array(values.reshape(4, 3, 2)), mx.nd.zeros((4, 3, 2)), _Where()
    net.hybridize(hybridize)
    x.attach_grad()
    with mx.autograd.record():
        chosen = net(mx.nd.array(condition.reshape(shape)), x, y)
    chosen.backward()
    expected = condition.repeat(24 // condition.size)
    np.testing.assert_array_equal(chosen.asnumpy().ravel(), values * expected)
    np.testing.assert_array_equal(x.grad.asnumpy().ravel(), expected)


@pytest.mark.parametrize("shape", [(3, 2), (4, 6), (4, 1, 2), (1, 3, 2), (4, 3, 2, 1)])
def test_a_condition_over_other_axes_is_refused(shape):
    with pytest.raises(mx.MXNetError, match="condition must have shape"):
        mx.nd.where(mx.nd.ones(shape), mx.nd.ones((4, 3, 2)), mx.nd.ones((4, 3, 2)))
