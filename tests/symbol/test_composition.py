import copy
import json
import threading

import numpy as np
import pytest

import mxnet as mx
from mxnet.base import MXNetError, NotImplementedForSymbol

S = mx.sym


@pytest.fixture(autouse=True)
def fresh_names():
    with mx.name.NameManager():
        yield


def last_node(symbol):
    return json.loads(symbol.tojson())["nodes"][-1]


@pytest.mark.parametrize(
    ("make", "operator", "name"),
    [
        (lambda x, y: x + y, "elemwise_add", "_plus0"),
        (lambda x, y: x - y, "elemwise_sub", "_minus0"),
        (lambda x, y: x / y, "elemwise_div", "_div0"),
        (lambda x, y: x**y, "_power", "_power0"),
        (lambda x, y: x >= y, "_greater_equal", "_greater_equal0"),
        (lambda x, y: 2 * x, "_mul_scalar", "_mulscalar0"),
        (lambda x, y: np.float32(2) - x, "_rminus_scalar", "_rminusscalar0"),
        (lambda x, y: -x, "_mul_scalar", "_mulscalar0"),
        (lambda x, y: 2**x, "_rpower_scalar", "_rpower_scalar0"),
        (lambda x, y: S.pow(2, x), "_rpower_scalar", "_rpowerscalar0"),
        (lambda x, y: x == 1, "_equal_scalar", "_equal_scalar0"),
        (lambda x, y: S.maximum(1, x), "_maximum_scalar", "_maximumscalar0"),
        (lambda x, y: S.concat(x, y), "Concat", "concat0"),
        (lambda x, y: S.ElementWiseSum(x, y), "add_n", "elementwisesum0"),
        (lambda x, y: x.astype("int32"), "Cast", "cast0"),
        (lambda x, y: x.flip(0), "reverse", "flip0"),
        (lambda x, y: S.zeros((2, 3)), "_zeros", "_zeros0"),
        (lambda x, y: S.random.uniform(), "_random_uniform", "_random_uniform0"),
    ],
)
def test_operators_and_automatic_names_are_mxnets(make, operator, name):
    node = last_node(make(S.var("x"), S.var("y")))
    assert (node["op"], node["name"]) == (operator, name)


def test_arithmetic_matches_numpy():
    def formula(F, a, b):
        return (2 - a) * b / (b + 3) + 2**a - a % 0.5 + (a > b) + F.maximum(0.7, b) + abs(-a) ** b

    a, b = np.random.RandomState(0).uniform(0.1, 2, (2, 3, 4))
    given = {"a": mx.nd.array(a, dtype="float64"), "b": mx.nd.array(b, dtype="float64")}
    (found,) = formula(S, S.var("a"), S.var("b")).eval(**given)
    np.testing.assert_allclose(found.asnumpy(), formula(np, a, b), rtol=1e-12)


def test_missing_inputs_become_variables():
    net = S.Convolution(S.var("x"), kernel=(1, 1), num_filter=2)
    net = S.LeakyReLU(S.BatchNorm(net, beta=S.var("shift")), act_type="prelu", name="act")
    assert net.list_arguments() == [
        *("x", "convolution0_weight", "convolution0_bias"),
        *("batchnorm0_gamma", "shift", "act_gamma"),
    ]
    assert net.list_auxiliary_states() == ["batchnorm0_moving_mean", "batchnorm0_moving_var"]
    assert net.list_inputs()[5:] == [*net.list_auxiliary_states(), "act_gamma"]
    starts = {k: json.loads(v["__init__"]) for k, v in net.attr_dict().items() if "__init__" in v}
    assert starts == {
        "batchnorm0_moving_mean": ["zero", {}],
        "batchnorm0_moving_var": ["one", {}],
        "act_gamma": ["Constant", {"value": 0.25}],
    }


def test_calling_a_symbol_composes_a_copy():
    inner = S.relu(S.var("x"), name="inner")
    outer = S.FullyConnected(num_hidden=2, name="fc")
    whole = outer(fc_data=inner, name="whole")
    assert whole.list_arguments() == ["x", "fc_weight", "fc_bias"]
    assert whole.list_outputs() == ["whole_output"]
    assert outer.list_arguments() == ["fc_data", "fc_weight", "fc_bias"]
    assert outer(inner).list_arguments() == whole.list_arguments()
    with pytest.raises(MXNetError, match="fc_data"):
        outer(nothing=inner)
    with pytest.raises(MXNetError, match="cycle"):
        inner._compose(x=inner)


def test_outputs_are_chosen_by_position_name_and_slice():
    parts = S.split(S.var("x"), num_outputs=3, name="s")
    assert [part.list_outputs() for part in parts] == [[f"s_output{i}"] for i in range(3)]
    assert parts[-1].list_outputs() == parts["s_output2"].list_outputs() == ["s_output2"]
    assert parts[::2].list_outputs() == ["s_output0", "s_output2"]
    assert parts.get_internals().list_outputs() == ["x", *parts.list_outputs()]
    assert parts.get_children().list_outputs() == ["x"]
    assert repr(S.Group([parts[0], S.var("y")])) == "<Symbol group [s, y]>"
    for index, error in ((3, IndexError), ("t", ValueError), ((0, 1), TypeError)):
        with pytest.raises(error):
            parts[index]
    with pytest.raises(MXNetError, match="one output"):
        S.relu(parts)


def test_variable_options_are_spelt_as_in_files():
    options = {"shape": (np.int64(1), 0), "dtype": np.float16, "stype": "csr", "wd_mult": 2}
    variable = S.var("v", attr={"lr_mult": "1"}, init='["one", {}]', __mine__=3, **options)
    assert last_node(variable)["attrs"] == {
        "__dtype__": "2",
        "__init__": '["one", {}]',
        "__lr_mult__": "1",
        "__mine__": "3",
        "__shape__": "(1, 0)",
        "__storage_type__": "2",
        "__wd_mult__": "2",
    }
    assert variable.attr("lr_mult") == variable.list_attr()["lr_mult"] == "1"
    with pytest.raises(ValueError, match="mine"):
        S.var("v", mine=1)


def test_settings_are_spelt_so_that_mxnet_reads_them():
    x = S.var("x")
    pool = S.Pooling(x, kernel=(np.int64(2), 2.0), stride=[1, 1], global_pool=np.False_)
    assert pool.list_attr() == {"kernel": "(2, 2)", "stride": "[1, 1]", "global_pool": "False"}
    assert S.cast(x, np.float16).attr("dtype") == "float16"
    assert (x * True).attr("scalar") == "1.0"


def test_set_attr_changes_the_operator_or_nothing():
    total = S.sum(S.var("x"), axis=0)
    twin = copy.deepcopy(total)
    total._set_attr(axis="1", __note__="a")
    assert total.infer_shape(x=(2, 3))[1] == [(2,)]
    assert twin.infer_shape(x=(2, 3))[1] == [(3,)]
    with pytest.raises(MXNetError, match="axis"):
        total._set_attr(axis="wrong", __note__="b")
    assert total.list_attr() == {"axis": "1", "__note__": "a"}
    with pytest.raises(MXNetError, match="inputs"):
        S.FullyConnected(num_hidden=1)._set_attr(no_bias="True")


def test_scopes_nest_and_belong_to_one_thread():
    elsewhere = []
    with mx.name.Prefix("p_"), mx.AttrScope(ctx_group="a", __k__="outer"):
        with mx.AttrScope(__k__="inner"):
            layer = S.FullyConnected(S.var("x"), num_hidden=1, lr_mult=2)
        thread = threading.Thread(target=lambda: elsewhere.append(S.relu(S.var("x"))))
        thread.start()
        thread.join()
        assert S.var("y").attr("__k__") == "outer"
    weight = layer.attr_dict()["p_fullyconnected0_weight"]
    assert (weight["ctx_group"], weight["__k__"], weight["__lr_mult__"]) == ("a", "inner", "2")
    assert (elsewhere[0].name, elsewhere[0].attr_dict()) == ("relu0", {})
    assert S.var("z").list_attr() == {}


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: S.sum(x, nonsense=1), MXNetError),
        (lambda x: S.FullyConnected(x, x, x, num_hidden=1, no_bias=True), MXNetError),
        (lambda x: S.FullyConnected(x, num_hidden=1, weight_lr_mult=2), MXNetError),
        (lambda x: S.relu(mx.nd.ones(1)), TypeError),
        (lambda x: x + "a", TypeError),
        (lambda x: S.Group([]), TypeError),
        (bool, NotImplementedForSymbol),
        (lambda x: x.asnumpy(), NotImplementedForSymbol),
        (lambda x: x.get_backend_symbol("TensorRT"), MXNetError),
    ],
)
def test_bad_calls_are_refused(call, error):
    with pytest.raises(error):
        call(S.var("x"))


def test_backends_leave_the_original_graph_alone():
    net = S.relu(S.FullyConnected(num_hidden=2))
    assert net.get_backend_symbol("default").tojson() == net.tojson()
    assert net.optimize_for("MKLDNN").list_arguments() == net.list_arguments()
    assert "Op:FullyConnected, Name=fullyconnected0" in net.debug_str()


def test_a_graph_far_deeper_than_the_stack():
    depth, net = 3000, S.var("x")
    for _ in range(depth):
        net = net + 1
    executor = S.load_json(copy.copy(net).tojson()).simple_bind(mx.cpu(), x=(1,))
    assert executor.forward(is_train=True)[0].asscalar() == depth
    executor.backward(mx.nd.ones(1))
    assert executor.grad_dict["x"].asscalar() == 1
