"""Mistakes that MXNet passes over, and that published programs therefore make."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import autograd, gluon, nd
from remx.core.cache import clear_caches

X = np.array([[0.25, 1.75, 2.5]], "float32")


@pytest.fixture(autouse=True)
def _nothing_said_yet():
    clear_caches()


def test_a_stray_attribute_gets_one_warning_at_the_programs_line():
    x = nd.array(X)
    with pytest.warns(UserWarning, match="broadcast_mul has no attribute axis") as caught:
        products = [nd.broadcast_mul(x, x, axis=axis) for axis in (0, 1, [2])]
    assert [warning.filename for warning in caught] == [__file__]
    for product in products:
        assert_array_equal(product.asnumpy(), X * X)


def test_a_graph_keeps_stray_attributes_through_a_file():
    x = mx.sym.var("x")
    with pytest.warns(UserWarning, match="no effect"):
        ones = mx.sym.ones_like(x, dtype="int64")
        graph = mx.sym.LinearRegressionOutput(x.log(axis=1), ones, smooth=True)
    (result,) = mx.sym.load_json(graph.tojson()).eval(x=nd.array(X))
    assert_allclose(result.asnumpy(), np.log(X), rtol=1e-6)


def test_misspelt_inputs_and_settings_are_still_refused():
    x = mx.sym.var("x")
    with pytest.raises(mx.MXNetError, match="no input rsh"):
        mx.sym.broadcast_add(x, rsh=x)
    with pytest.raises(mx.MXNetError, match="unknown attribute axes"):
        mx.sym.sum(x, axes=1)


@pytest.mark.filterwarnings("error")
def test_numpy_rounds_an_array_to_the_decimals_asked_for():
    x = nd.array([0.26, 1.74])
    assert np.round(x).asnumpy().tolist() == [0, 2]
    assert_allclose(np.asarray(np.round(x, 1)), [0.3, 1.7], rtol=1e-6)
    with pytest.raises(mx.MXNetError, match="whole numbers"):
        x.round(decimals=1)


def test_iterators_pass_over_options_of_other_kinds(tmp_path):
    np.savetxt(tmp_path / "a.csv", X, delimiter=",")
    with pytest.warns(UserWarning, match="does not take shuffle"):
        rows = mx.io.CSVIter(data_csv=tmp_path / "a.csv", data_shape=3, batch_size=1, shuffle=True)
    assert_array_equal(next(rows).data[0].asnumpy(), X)


def test_unknown_choices_mean_what_they_do_in_mxnet():
    with pytest.warns(UserWarning, match="local one"):
        store = mx.kv.create("None")
    total = nd.zeros(1)
    store.init(0, total)
    store.pushpull(0, [nd.ones(1), nd.ones(1)], total)
    assert total.asscalar() == 2
    with pytest.warns(UserWarning, match="taken as 'micro'"):
        assert mx.metric.F1(average="binary").average == "micro"


def test_a_head_gradient_needs_only_the_outputs_size():
    x = nd.array(X)
    x.attach_grad()
    with autograd.record():
        y = x * 2
    with pytest.raises(mx.MXNetError, match="got the gradient"):
        y.backward(nd.ones(1), retain_graph=True)
    y.backward(nd.array([1, 2, 3]))
    assert x.grad.asnumpy().tolist() == [[2, 4, 6]]


def test_a_blank_among_ctc_labels_counts_as_a_symbol():
    # With equal scores, the loss cannot depend on which symbols the label has.
    scores = nd.ones((5, 2, 4))
    with pytest.warns(UserWarning, match="the blank"):
        loss = nd.CTCLoss(scores, nd.array([[3, 1], [2, 1]]), blank_label="last").asnumpy()
    assert_allclose(loss, -np.log(35 / 4**5), rtol=1e-6)


@pytest.mark.parametrize("caught", [AssertionError, ValueError])
def test_a_layers_refusal_is_caught_either_way(caught):
    with pytest.raises(caught, match="layout"):
        gluon.nn.Conv2D(1, 3, layout="HWNC")


def test_an_operator_without_inputs_passes_over_one():
    with pytest.warns(UserWarning, match="no input data"):
        draws = mx.sym.random.uniform(2, 2, shape=3, data=mx.sym.var("x"))
    assert draws.eval()[0].asnumpy().tolist() == [2, 2, 2]
