"""bfloat16 through DLPack, and recorded steps as a Symbol."""

import ctypes

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, gluon, nd

VALUES = [1.0, 2.5, -3.0, 2.0**100]


class DLTensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.POINTER(ctypes.c_uint16)),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    ]


def test_a_capsule_says_bfloat16():
    capsule = nd.array(VALUES).astype("bfloat16").to_dlpack_for_read()
    prototype = ctypes.PYFUNCTYPE(ctypes.POINTER(DLTensor), ctypes.py_object, ctypes.c_char_p)
    tensor = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor").contents
    assert (tensor.code, tensor.bits, tensor.ndim) == (4, 16, 1)
    assert tensor.data[:4] == (np.float32(VALUES).view("uint32") >> 16).tolist()


@pytest.mark.parametrize("export", [nd.to_dlpack_for_write, lambda array: array])
def test_bfloat16_memory_is_shared(export):
    array = nd.array(VALUES).astype("bfloat16")
    shared = nd.from_dlpack(export(array))
    shared[0] = 7
    shared.wait_to_read()  # the threaded engine cannot know that the two arrays are one
    assert shared.dtype == array.dtype
    assert array.astype("float32").asnumpy().tolist() == [7, *VALUES[1:]]


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs DLPack 1.0")
def test_a_versioned_capsule_holds_bfloat16():
    capsule = nd.array(VALUES).astype("bfloat16").__dlpack__(max_version=(1, 0))
    assert nd.from_dlpack(capsule).astype("float32").asnumpy().tolist() == VALUES
    with pytest.raises(mx.MXNetError, match="unused capsule"):
        nd.from_dlpack(capsule)


def test_a_recorded_formula_runs_again_from_a_file():
    x, constant = nd.ones((3, 2)), nd.ones(2)
    x.attach_grad()
    with autograd.record():
        y = ((x * x + 2 * x)[1:] * constant + constant).reshape(-1).astype("float64").sum()
    graph = mx.sym.load_json(autograd.get_symbol(y).tojson())
    assert graph.list_arguments() == ["var0", "var1"]
    a, b = np.arange(6.0).reshape(3, 2), np.array([2.0, 5.0])
    (result,) = graph.eval(var0=nd.array(a), var1=nd.array(b))
    assert result.asscalar() == ((a * a + 2 * a)[1:] * b + b).sum()


@pytest.mark.parametrize("hybridize", [False, True])
def test_a_recorded_network_predicts_as_its_block_does(hybridize):
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Dense(3), gluon.nn.BatchNorm(), gluon.nn.Dropout(0.5))
    net.initialize()
    net.hybridize(hybridize)
    x = nd.random.normal(shape=(4, 2))
    with autograd.record():
        graph = autograd.get_symbol(net(x))
    arrays = dict(zip(graph.list_inputs(), [x, *(p.data() for p in net.collect_params().values())]))
    for each in (graph, mx.sym.load_json(graph.tojson())):
        states = {name: arrays[name] for name in each.list_auxiliary_states()}
        (result,) = each.bind(mx.cpu(), arrays, aux_states=states).forward()
        assert_allclose(result.asnumpy(), net(x).asnumpy(), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("key", [-1, (..., 1), (slice(None, None, -1), None, 0), (1, 2, 0)])
def test_recorded_indexing_becomes_slices(key):
    values = np.arange(24.0).reshape(2, 3, 4)
    x = nd.array(values)
    x.attach_grad()
    with autograd.record():
        graph = autograd.get_symbol(x[key] * 2)
        gathered = autograd.get_symbol(x[[1, 0]])
    (result,) = mx.sym.load_json(graph.tojson()).eval(var0=x)
    assert result.asnumpy().tolist() == np.atleast_1d(values[key] * 2).tolist()
    with pytest.raises(mx.MXNetError, match="a file cannot hold"):
        gathered.tojson()
