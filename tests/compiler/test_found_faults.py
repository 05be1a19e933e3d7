"""Faults that random programs have found."""

import numpy as np

import mxnet as mx


def test_sums_of_unsigned_64_bit_windows():
    x = mx.nd.array(np.full((1, 1, 2), 2**62 + 1, "uint64"), dtype="uint64")
    assert mx.nd.Pooling(x, kernel=(2,), pool_type="sum").asnumpy().item() == 2**63 + 2


def test_compiled_gelu_stays_negative_for_as_long_as_float32_can_tell():
    x = mx.nd.array(np.linspace(-5.54, -5, 1 << 15))
    assert (mx.nd.LeakyReLU(x, act_type="gelu").asnumpy() < 0).all()
