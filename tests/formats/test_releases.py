"""Files from five releases of MXNet hold here what they held there."""

import json
import pickle

import numpy as np
import pytest
from formats.release_samples import EXPECTED, SAMPLES, array, beside, check, check_close, named

import mxnet as mx
from mxnet import gluon, nd
from mxnet.optimizer.states import read_states


def network():
    net = gluon.nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(gluon.nn.Conv2D(3, 3, padding=1), gluon.nn.BatchNorm())
        net.add(gluon.nn.Activation("relu"), gluon.nn.MaxPool2D(3))
        net.add(gluon.nn.Flatten(), gluon.nn.Dense(3))
    return net


def module_for(name, devices, kvstore, optimizer="sgd", settings=None, **options):
    contexts = [mx.cpu(i) for i in range(devices)]
    module = mx.mod.Module.load(SAMPLES / beside(name, "module"), 2, context=contexts, **options)
    data = EXPECTED[beside(name, "module-symbol.json")]["data"]
    module.bind([("data", tuple(data["shape"]))], [("softmax_label", (2,))])
    module.init_optimizer(kvstore, optimizer, settings or {"momentum": 0.9})
    return module


def states_of(module):
    return (module._updates.updater or module._updates.kvstore._updater).states


@pytest.mark.parametrize("name", named("ndarray_file"))
def test_arrays(name):
    check(nd.load(SAMPLES / name), EXPECTED[name]["content"])
    check(nd.load_frombuffer((SAMPLES / name).read_bytes()), EXPECTED[name]["content"])


@pytest.mark.parametrize("name", named("pickle"))
def test_pickles(name):
    expected = EXPECTED[name]
    found = pickle.loads((SAMPLES / name).read_bytes(), encoding="latin1")
    if "same_graph_as" in expected:
        graph = mx.sym.load(SAMPLES / beside(name, expected["same_graph_as"]))
        assert found.tojson() == graph.tojson()
    else:
        check(found, expected["content"])
        assert not expected.get("np_shape") or type(found) is mx.np.ndarray


@pytest.mark.parametrize("name", named("symbol"))
def test_graphs(name):
    expected, net = EXPECTED[name], mx.sym.load(SAMPLES / name)
    assert net.list_arguments() == expected["arguments"]
    assert net.list_auxiliary_states() == expected["auxiliary_states"]
    assert net.list_outputs() == expected["outputs"]
    values = {"data": array(expected["data"]), "softmax_label": nd.zeros(2)}
    weights = "export-0000.params" if "export" in name else "module-0002.params"
    values |= {key[4:]: x for key, x in nd.load(SAMPLES / beside(name, weights)).items()}
    outputs = net.eval(**{key: values[key] for key in net.list_inputs()})
    check_close(outputs[0], expected["inference_output"])


@pytest.mark.parametrize("name", named("ndarray_file", "gluon"))
def test_gluon_parameters(name):
    net = network()
    if "collect_params" in name:
        net.collect_params().load(SAMPLES / name)
    else:
        net.load_parameters(SAMPLES / name)
    saved = EXPECTED[name]["content"]
    check(
        net[5].weight.data(),
        next(saved[k] for k in saved if k.endswith(("5.weight", "dense0_weight"))),
    )
    if "data" in EXPECTED[name]:
        check_close(net(array(EXPECTED[name]["data"])), EXPECTED[name]["inference_output"])


@pytest.mark.parametrize("name", named("optimizer_states"))
def test_states(name):
    expected = EXPECTED[name]
    states, optimizer = read_states((SAMPLES / name).read_bytes(), mx.optimizer.SGD())
    check(states, expected["states"])
    for key, value in expected.get("optimizer_attributes", {}).items():
        assert json.loads(json.dumps(getattr(optimizer, key))) == value


@pytest.mark.parametrize("name", named("optimizer_states", "module-0002"))
def test_a_module_resumes(name):
    expected = EXPECTED[name]
    module = module_for(name, 1, "local", "sgd", expected["optimizer_params"])
    module.load_optimizer_states(SAMPLES / name)
    data = array(EXPECTED[beside(name, "module-symbol.json")]["data"])
    module.forward_backward(mx.io.DataBatch([data], [nd.array(expected["label"])]))
    module.update()
    for key, entry in expected["arg_params_after_one_more_update"].items():
        check_close(module.get_params()[0][key], entry)


@pytest.mark.parametrize("name", named("optimizer_states", "module_"))
@pytest.mark.parametrize(("devices", "kvstore"), [(1, None), (2, "local")])
def test_module_states_find_their_parameters_under_any_layout(name, devices, kvstore):
    expected = EXPECTED[name]
    module = module_for(name, devices, kvstore, expected["optimizer"], expected["optimizer_params"])
    module.load_optimizer_states(SAMPLES / name)
    saved, states = expected["states"], states_of(module)
    for position, key in enumerate(module._exec_group.param_names):
        entry = saved.get(key) or saved[str(position * len(saved) // 5)]
        check(states[key if kvstore else position], entry)


def test_states_saved_with_fewer_fixed_parameters_are_paired():
    name = "1.9.1/module_2dev.states"
    module = module_for(name, 1, None, fixed_param_names=["conv_weight"])
    module.load_optimizer_states(SAMPLES / name)
    check(states_of(module)[3], EXPECTED[name]["states"]["6"])


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("1.9.1/trainer.states", "by a Trainer"), ("1.9.1/module_kv.states", "another optimizer")],
)
def test_states_that_do_not_fit_a_module_change_nothing(name, complaint):
    module = module_for(name, 1, None)
    module.load_optimizer_states(SAMPLES / "1.9.1/module-0002.states")
    with pytest.raises(mx.MXNetError, match=rf"\.states: .*{complaint}"):
        module.load_optimizer_states(SAMPLES / name)
    check(states_of(module), EXPECTED["1.9.1/module-0002.states"]["states"])
    assert type(module._updates.updater.optimizer) is mx.optimizer.SGD


@pytest.mark.parametrize("name", named("optimizer_states", "trainer"))
def test_a_trainer_pairs_states_by_name_and_resumes(name):
    expected, net = EXPECTED[name], network()
    net.collect_params().load(SAMPLES / beside(name, "gluon_collect_params.params"))
    trainer = gluon.Trainer(net.collect_params(), "adam")
    trainer.load_states(SAMPLES / name)
    states = {trainer._params[i].name: x for i, x in trainer._updaters[0].states.items()}
    check(states, {expected["index_to_name"][int(i)]: x for i, x in expected["states"].items()})
    with mx.autograd.record():
        loss = net(array(EXPECTED[beside(name, "export-symbol.json")]["data"])).sum()
    loss.backward()
    trainer.step(2)
    assert trainer.optimizer.num_update == 3
    assert trainer.learning_rate == pytest.approx(0.01 * 0.9**2)


def unfused():
    S, x = mx.sym, mx.sym.var("data")

    def conv(name, **options):
        return S.Convolution(x, num_filter=4, kernel=(3, 3), pad=(1, 1), name=name, **options)

    packed = S.tile(S.reshape(x, (2, 4, -1)), (1, 1, 3))
    scores = S.softmax(S.contrib.interleaved_matmul_selfatt_qk(packed, heads=2))
    return {
        "conv_bn_sum_relu": S.relu(S.BatchNorm(conv("c"), name="b", fix_gamma=False) + S.tanh(x)),
        "conv_plus_its_input": x + conv("c"),
        "two_convs": conv("c", no_bias=True) + conv("d"),
        "dense_sigmoid": S.sigmoid(S.FullyConnected(x, num_hidden=3, name="f", no_bias=True)),
        "attention": S.contrib.interleaved_matmul_selfatt_valatt(packed, scores, heads=2),
    }


@pytest.mark.parametrize(
    "name", ["conv_bn_sum_relu", "conv_plus_its_input", "two_convs", "dense_sigmoid", "attention"]
)
def test_graphs_fused_by_mkldnn_compute_what_they_replaced(name):
    plain, fused = unfused()[name], mx.sym.load(SAMPLES / "fused" / f"{name}.json")
    arguments, _, states = plain.infer_shape(data=(2, 4, 4, 4))
    names = plain.list_arguments() + plain.list_auxiliary_states()
    random = np.random.default_rng(0).random
    values = {key: nd.array(random(shape)) for key, shape in zip(names, arguments + states)}
    assert fused.list_outputs()[0].startswith("sg_mkldnn_")
    np.testing.assert_allclose(
        fused.eval(**values)[0].asnumpy(), plain.eval(**values)[0].asnumpy(), 1e-5
    )
