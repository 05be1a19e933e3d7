import json
from html.parser import HTMLParser

import numpy as np
import pytest

import mxnet as mx
from mxnet.gluon import nn
from remx.backends.llvm import peak
from remx.core.settings import settings
from remx.diagnostics.explain.drawing import rows_of
from remx.diagnostics.explain.figures import Figures
from remx.diagnostics.measuring import measure
from remx_cli.main import main


@pytest.fixture(autouse=True)
def _brief_peak(monkeypatch):
    measure = peak.measure
    monkeypatch.setattr(peak, "measure", lambda steps, runs: measure(steps, 1))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture
def explain(tmp_path):
    def explain(block, *inputs, **options):
        path = tmp_path / "page.html"
        return mx.contrib.explain(block, *inputs, path=path, seconds=0, **options), Page(path)

    return explain


def steps_of(block, *inputs):
    block.hybridize()
    return measure(lambda: block(*inputs), 1)


def test_steps_have_their_layers_layouts_and_work(net, x):
    reorder, stem, _, summed, *_ = steps_of(net, x).steps
    assert (reorder.about.kind, reorder.about.outputs[0].layout) == ("reorder", "bordered")
    assert stem.about.layers == ["net_stem_fwd", "net_norm_fwd", "net_relu"]
    assert (stem.flops, stem.about.outputs[0].layout) == (2 * 2 * 16 * 64 * 27, "NHWC")
    assert summed.about.layers == ["net_right_fwd", "net_sum"]


def test_each_gradient_of_a_product_costs_what_it_does(x):
    block = nn.HybridSequential()
    block.add(nn.Conv2D(6, 3, strides=2, groups=3), nn.Dense(7))
    block.initialize()
    block.hybridize()
    x.attach_grad()

    def train():
        with mx.autograd.record():
            y = block(x)
        y.backward()

    work = sorted(step.flops for step in measure(train, 1).steps if step.flops)
    assert work == [2 * 2 * 54 * 7] * 3 + [2 * 2 * 54 * 9] * 3


def test_a_residual_is_drawn_beside_its_branch(net, x):
    _, stem, left, right, *_ = rows_of(Figures(steps_of(net, x), 1, None))
    assert left.reads == left.passing == stem.writes != left.writes
    assert sorted(right.reads) == sorted(stem.writes + left.writes) and not right.passing


@pytest.mark.parametrize(
    "function, dtype, changes, reason",
    [
        (lambda F, x: F.sort(x), "float32", {}, "LLVM: no kernel for sort"),
        (lambda F, x: F.sort(x), "float32", {"onednn": False}, "oneDNN: switched off"),
        (lambda F, x: F.relu(x), "uint16", {}, "no kernel computes in uint16"),
        (lambda F, x: F.relu(x), "float32", {"accelerate": False}, "MXNET_MKLDNN_ENABLED is 0"),
        (
            lambda F, x: F.Pooling(x, kernel=(2, 2), pad=(2, 2)),
            "float32",
            {},
            "LLVM: a window lies",
        ),
        (lambda F, x: F.contrib.boolean_mask(x, x.max((1, 2, 3))), "float32", {}, "no plan can"),
    ],
)
def test_a_fallback_has_its_reason(explain, x, function, dtype, changes, reason):
    with settings.override(**changes):
        report, page = explain(nn.HybridLambda(function), x.astype(dtype))
    (fallback,) = report["fallbacks"]
    assert any(text.startswith(reason) for text in fallback["reasons"])
    assert set(fallback["reasons"]) <= set(page.texts)


def test_the_page_is_self_contained_and_names_stay_text(explain, x):
    name = '</title></svg><script>alert("&lt;")</script><img src=x>'
    _, page = explain(nn.HybridLambda(lambda F, x: F.sort(x, name=name)), x, title=name + "\ud800")
    assert "svg" in page.tags and not page.tags & {"script", "img", "link"}
    assert any(text.endswith(name) for text in page.texts)
    anchors = {f"#{value}" for key, value in page.attributes if key == "id"}
    assert {value for key, value in page.attributes if key in ("href", "src")} <= anchors


def test_explaining_training_leaves_the_block_as_it_was(explain, net, x):
    def state():
        params = net.collect_params().values()
        return [(p.data() if p.grad_req == "null" else p.grad()).asnumpy() for p in params]

    before = state()
    _, page = explain(net, x, training=True)
    assert "stem_backward" in page.texts and not net._active
    np.testing.assert_equal(state(), before)
    assert not net.stem.weight.data()._fresh_grad


def test_bad_arguments_leave_an_earlier_page_alone(explain, net, x, tmp_path):
    (tmp_path / "page.html").write_text("earlier")
    for arguments in ((nn.Sequential(), x), (net,), (net, x.asnumpy()), (net, x[:, :2])):
        with pytest.raises(mx.MXNetError):
            explain(*arguments)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_the_command(saved, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["explain", *saved, "--seconds", "0", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["fallbacks"] == [] and report["peak_gflops"] > 0
    assert "+ norm + relu" in Page(tmp_path / "net-explain.html").texts
