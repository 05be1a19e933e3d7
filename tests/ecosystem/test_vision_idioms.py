"""What GluonCV and gluoncv2 ask of MXNet beyond its documented use. Neither library is needed."""

import subprocess
import sys

import numpy as np
import pytest

import mxnet as mx


def test_operators_can_be_found_in_and_removed_from_a_namespace_dictionary():
    # In a new process, as using an operator also puts it there.
    program = """
import mxnet as mx
for contrib in (mx.nd.contrib, mx.sym.contrib):
    assert "box_decode" in contrib.__dict__ and "no_such_operator" not in contrib.__dict__
    assert contrib.__dict__.pop("box_encode").__name__ == "box_encode"
    assert "box_encode" not in contrib.__dict__
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_operator_takes_an_initializer_among_its_attributes():
    attr = {"__init__": mx.init.Constant(3), "__depth__": 2}
    layer = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc", attr=attr)
    assert layer.attr("__depth__") == "2"
    module = mx.mod.Module(mx.sym.load_json(layer.tojson()), label_names=[])
    module.bind([("data", (1, 4))])
    module.init_params()
    assert (module.get_params()[0]["fc_weight"].asnumpy() == 3).all()


def test_filling_like_an_array_overlooks_a_dtype_and_says_so():
    with pytest.warns(UserWarning, match="dtype='int64' has no effect"):
        zeros = mx.nd.zeros_like(mx.nd.ones(2), dtype="int64")
    with pytest.warns(UserWarning, match="ones_like keeps"):
        graph = mx.sym.ones_like(mx.sym.var("x"), dtype="int64")
    (ones,) = mx.sym.load_json(graph.tojson()).eval(x=zeros)
    assert zeros.dtype == ones.dtype == np.float32
    assert zeros.asnumpy().tolist() == [0, 0] and ones.asnumpy().tolist() == [1, 1]
    with pytest.raises(mx.MXNetError, match="unknown attribute shape"):
        mx.nd.ones_like(zeros, shape=(3,))
