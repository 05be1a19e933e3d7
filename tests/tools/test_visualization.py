import re
import sys

import pytest

import mxnet as mx
from mxnet import sym


def network():
    x = sym.Convolution(sym.var("data"), kernel=(3, 3), num_filter=4, name="conv")
    x = sym.BatchNorm(x, name="bn")
    shared = sym.var("table")
    left, right = (sym.FullyConnected(x, shared, num_hidden=5, name=n) for n in ("left", "right"))
    return sym.elemwise_add(left, right, name="sum")


def test_summary_counts_what_is_learnt(capsys):
    mx.viz.print_summary(network(), {"data": (1, 2, 5, 5)})
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line[0] not in "_="]
    assert rows[1:] == [
        ["data(null)", "2x5x5", "0"],
        ["conv(Convolution)", "4x3x3", str(4 * 2 * 9 + 4), "data"],
        ["bn(BatchNorm)", "4x3x3", "8", "conv"],
        ["left(FullyConnected)", "5", str(36 * 5 + 5), "bn"],
        ["right(FullyConnected)", "5", "185", "bn"],
        ["sum(elemwise_add)", "5", "0", "left"],
        ["right"],
        ["Total", "params:", str(76 + 8 + 185 + 5)],
    ]


@pytest.mark.filterwarnings("ignore")
def test_bad_arguments():
    with pytest.raises(TypeError, match="Symbol"):
        mx.viz.print_summary("net")
    with pytest.raises(ValueError, match="incomplete"):
        mx.viz.print_summary(network(), {})


def test_a_missing_graphviz_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "graphviz", None)
    with pytest.raises(ImportError, match="pip install graphviz"):
        mx.viz.plot_network(network())


def test_drawing():
    pytest.importorskip("graphviz")
    source = mx.viz.plot_network(network(), shape={"data": (1, 2, 5, 5)}).source
    edges = re.findall(r'(\w+) -> (\w+) \[label="?(\w+)', source)
    assert edges[:2] == [("conv", "data", "2x5x5"), ("bn", "conv", "4x3x3")]
    assert len(edges) == 6
    assert "left -> table" in mx.viz.plot_network(network(), hide_weights=False).source


def test_names_stay_text():
    pytest.importorskip("graphviz")
    x = sym.exp(sym.exp(sym.exp(sym.var("<<b>x</b>>"), name='a:b"\\'), name="e"), name="e")
    with pytest.warns(RuntimeWarning, match="same name in your graph: e"):
        source = mx.viz.plot_network(x, title="<t>").source
    assert source.startswith('digraph "<t>"')
    assert 'label="<<b>x</b>>"' in source
    assert r'label="a:b\"\\"' in source
    assert '"node 1" -> "node 0"' in source
    assert '"node 3" -> e' in source
