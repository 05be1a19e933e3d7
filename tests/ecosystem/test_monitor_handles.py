"""Monitors written for MXNet, such as GluonNLP's calibration, cast their array to a C handle."""

import ctypes

import pytest

import mxnet as mx
from mxnet.base import NDArrayHandle


def from_handle(array):
    return mx.nd.NDArray(ctypes.cast(array, NDArrayHandle), writable=False)


def test_an_executors_monitor_reads_through_a_handle_and_cannot_write():
    seen = []

    def watch(name, array):
        values = from_handle(array)
        seen.append(values.asnumpy().tolist())
        values[:] = 0

    executor = mx.sym.square(mx.sym.var("x")).bind(mx.cpu(), [mx.nd.array([2, 3])])
    executor.set_monitor_callback(watch)
    assert executor.forward()[0].asnumpy().tolist() == [4, 9]
    assert seen == [[4, 9]]


def test_a_blocks_hook_reads_through_a_handle():
    block, seen = mx.gluon.nn.Activation("relu"), []
    block.hybridize()
    block.register_op_hook(lambda name, op, array: seen.append(from_handle(array)))
    block(mx.nd.array([-1, 3]))
    assert [array.asnumpy().tolist() for array in seen] == [[0, 3]]


def test_other_arrays_and_addresses_are_not_handles():
    with pytest.raises(ctypes.ArgumentError):
        from_handle(mx.nd.ones(2))
    with pytest.raises(mx.MXNetError, match="only within the monitor"):
        mx.nd.NDArray(NDArrayHandle(8))
    with pytest.raises(AttributeError, match="no C API"):
        _ = mx.base._LIB.MXGetVersion
