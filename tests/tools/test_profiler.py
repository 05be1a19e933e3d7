import json
import os
import subprocess
import sys

import pytest
from numpy.testing import assert_array_equal

import mxnet as mx
from mxnet import autograd, gluon, nd, profiler
from remx.core.observers import observers


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / "trace.json"
    profiler.set_config(filename=path, aggregate_stats=True)
    yield path
    profiler.dump()
    profiler.dumps(reset=True)
    profiler.set_config()


def events(path):
    return json.loads(path.read_text())["traceEvents"]


def counts(category="operator"):
    rows = json.loads(profiler.dumps(format="json"))["Time"].get(category, {})
    return {name: row["Count"] for name, row in rows.items()}


def test_each_eager_call_counts_once_and_only_while_running(trace):
    small, large = nd.ones(3), nd.ones((200, 200))
    small + 1
    profiler.set_state("run")
    small + 1, large + 1, nd.softmax(large)
    profiler.pause()
    small.sqrt()
    profiler.resume()
    small.exp()
    profiler.set_state("stop")
    small.log()
    assert counts() == {"_plus_scalar": 2, "softmax": 1, "exp": 1}
    assert [e["name"] for e in events(trace) if e["ph"] == "X"][2:] == ["softmax", "exp"]
    assert not observers


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_compiled_calls_are_seen_and_give_the_same(trace, dtype):
    net = gluon.nn.Dense(32, "relu", dtype=dtype)
    net.initialize()
    net.hybridize()
    x = nd.random.normal(shape=(16, 64), dtype=dtype)
    expected = net(x).asnumpy()
    profiler.set_state("run")
    assert_array_equal(net(x).asnumpy(), expected)
    once = counts()
    net(x)
    assert once
    assert counts() == {name: 2 * count for name, count in once.items()}
    profiler.set_config(filename=trace, aggregate_stats=True, profile_symbolic=False)
    profiler.dumps(reset=True)
    net(x)
    assert counts() == {}


def test_a_graph_without_a_plan_shows_each_operator(trace):
    x = mx.sym.var("x")
    executor = x.exp(name="first").sin(name="second").bind(mx.cpu(), [nd.ones(3, dtype="uint16")])
    profiler.set_state("run")
    executor.forward()
    profiler.dump()
    found = [(e["name"], e["args"]["node"]) for e in events(trace) if e["ph"] == "X"]
    assert found == [("exp", "first"), ("sin", "second")]


def test_the_steps_of_an_eager_call_are_not_symbolic(trace):
    large = nd.ones((200, 200))
    profiler.set_config(filename=trace, aggregate_stats=True, profile_imperative=False)
    profiler.set_state("run")
    nd.softmax(large)
    assert counts() == {}


def test_a_lazy_update_counts_once(trace):
    weight, gradient = nd.ones((4, 2)), nd.ones((4, 2)).tostype("row_sparse")
    profiler.set_state("run")
    nd.sgd_update(weight, gradient, lr=0.5, out=weight)
    assert counts() == {"sgd_update": 1}


def test_backward_and_updates_are_seen(trace):
    param = gluon.Parameter("w", shape=(3,))
    param.initialize()
    trainer = gluon.Trainer([param], "sgd")
    profiler.set_state("run")
    with autograd.record():
        y = param.data().sin()
    y.backward()
    trainer.step(1)
    assert {"sin", "sgd_update"} <= counts().keys()
    assert {"_backward_sin", "cos"} & counts().keys()


def test_annotations_and_repeated_dumps(trace):
    domain = profiler.Domain('a "domain"')
    profiler.set_state("run")
    task, counter = domain.new_task("load\n"), domain.new_counter("queue", 3)
    task.start()
    counter += 4
    profiler.dump(finished=False)
    task.stop()
    domain.new_marker("here").mark("global")
    profiler.dump()
    profiler.dump()
    found = [e for e in events(trace) if e["ph"] != "M"]
    assert [(e["ph"], e["name"]) for e in found] == [
        *[("C", "queue")] * 2,
        ("b", "load\n"),
        ("e", "load\n"),
        ("i", "here"),
    ]
    assert found[2]["ts"] <= found[1]["ts"] <= found[3]["ts"]
    row = json.loads(profiler.dumps(format="json"))["Counter"][domain.name]["queue"]
    assert row == {"Count": 2, "Min": 3, "Max": 7, "Avg": 5}


def test_the_table_is_sorted(trace):
    x = nd.ones(3)
    profiler.set_state("run")
    x.exp(), x.sqrt(), x.sqrt()
    table = profiler.dumps(sort_by="count", ascending=True, reset=True)
    assert table.index("\nexp ") < table.index("\nsqrt ")
    assert counts() == {}


def test_a_custom_operator_is_listed_apart(trace):
    class Twice(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(out_data[0], req[0], in_data[0] * 2)

    @mx.operator.register("profiled_twice")
    class TwiceProp(mx.operator.CustomOpProp):
        def create_operator(self, ctx, shapes, dtypes):
            return Twice()

    x = nd.ones(3)
    profiler.set_state("run")
    nd.Custom(x, op_type="profiled_twice")
    found = counts("Custom Operator")
    assert found["profiled_twice::pure_python"] == found["profiled_twice::_mul_scalar"] == 1


def test_queued_work_is_timed_on_its_worker_and_written_at_exit(tmp_path):
    program = "import mxnet as mx; mx.profiler.set_state('run'); mx.nd.ones(3).exp().asnumpy()"
    environment = os.environ | {"MXNET_ENGINE_TYPE": "ThreadedEngine"}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)
    (event,) = [e for e in events(tmp_path / "profile.json") if e["name"] == "exp"]
    assert event["tid"] != event["pid"]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: profiler.set_state("go"),
        lambda: profiler.dumps(sort_by="name"),
        lambda: profiler.set_config(profile_process="server"),
        lambda: profiler.set_config(dump_period=0),
        lambda: profiler.Event("e").stop(),
    ],
)
def test_mistakes(mistake):
    with pytest.raises(mx.MXNetError):
        mistake()
