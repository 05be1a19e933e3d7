"""Names that programs get from MXNet only because MXNet imports them, and its small modules."""

import importlib
import logging
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import mxnet as mx
from mxnet._reexports.tables import NAMED, STARRED
from scripts.names.__main__ import gaps, reason_for


def test_every_lent_name_is_found():
    for table in (STARRED, NAMED):
        for key, entries in table.items():
            module = importlib.import_module(f"mxnet.{key}")
            for name in (entry.partition("=")[0] for entry in entries.split()):
                assert hasattr(module, name), (key, name)
                assert table is NAMED or name in module.__all__


def test_a_new_process_has_what_old_programs_assume(fresh_python):
    fresh_python("""
        import multiprocessing, urllib
        import mxnet as mx
        assert multiprocessing.pool.Pool and urllib.request.urlopen
        assert urllib.parse.quote and not hasattr(urllib, "urlopen")
        from mxnet.contrib.quantization import *
        from mxnet.image import *
        from mxnet.gluon.block import Parameter
        assert (cpu, nd, Parameter) == (mx.cpu, mx.nd, mx.gluon.Parameter)
        assert (np.__name__, random.__name__) == ("numpy", "random")
        array = "the program's own"
        from mxnet.io import *
        assert array == "the program's own"
    """)


def test_the_comparison_finds_each_kind_of_gap():
    survey = {
        "mxnet.nothing": {},
        "mxnet.log": {
            "origins": {"lost": None, "_LINE": None, "re": "re", "INFO": None},
            "star": ["_LINE"],
            "members": {"INFO": ["real", "gone"]},
        },
    }
    found = ["mxnet.nothing", "mxnet.log.lost", "mxnet.log.*_LINE", "mxnet.log.INFO.gone"]
    assert list(gaps(survey)) == found
    assert not any(map(reason_for, found))


def test_a_logger_writes_each_line_once(tmp_path):
    for _ in range(2):
        logger = mx.log.get_logger("once", str(tmp_path / "log"), level=logging.INFO)
    logger.info("a line")
    logger.handlers.pop().close()
    assert (tmp_path / "log").read_text() == "a line\n"


def test_the_oldest_schedule_falls_at_each_multiple():
    schedule = mx.misc.FactorScheduler(2, 0.5)
    assert [schedule(n) for n in (1, 2, 5)] == pytest.approx([0.01, 0.005, 0.0025])


def test_metrics_reach_a_summary_writer(monkeypatch):
    rows = []
    writer = SimpleNamespace(add_scalar=lambda *row, global_step: rows.append((*row, global_step)))
    monkeypatch.setitem(sys.modules, "mxboard", SimpleNamespace(SummaryWriter=lambda _: writer))
    metric = mx.metric.MAE()
    metric.update([mx.nd.ones(1)], [mx.nd.full(1, 3)])
    mx.contrib.tensorboard.LogMetricsCallback("logs", "train")(
        mx.model.BatchEndParam(7, 0, metric, None)
    )
    assert rows == [("train-mae", 2, 7)]


def test_a_histogram_widens_for_new_values():
    old = (*np.histogram([-0.5, 0.5], 4, (-1, 1)), -0.5, 1, 1)
    counts, edges, *ends = mx.contrib.quantization.combine_histogram(old, np.array([2.0]), 2, 2, 2)
    assert (counts.tolist(), edges.tolist(), ends) == (
        [0, 1, 1, 1],
        [-2, -1, 0, 1, 2],
        [-0.5, 2, 2],
    )


def test_adamw_in_a_graph_takes_a_number_as_its_scale():
    graph = mx.sym.contrib.adamw_update(*map(mx.sym.var, "wgmv"), 2, 0.5, 1, beta1=0, beta2=0)
    arrays = {name: mx.nd.ones(1) for name in "wgmv"}
    assert graph.eval(**arrays)[0].asscalar() == pytest.approx(0.5)
    assert arrays["m"].asscalar() == 2


def test_rare_operators_load_when_they_are_first_named(fresh_python):
    fresh_python("""
        import gc, sys
        import mxnet as mx
        gc.freeze()
        mx.gluon.nn.Dense, mx.sym.relu, mx.nd.ones(2).sum()
        assert not {"remx.ops.linalg.matrices", "mxnet.optimizer"} & set(sys.modules)
        assert gc.isenabled() and gc.get_freeze_count() > 1000
        assert mx.nd.linalg.det(2 * mx.nd.eye(3)).asscalar() == 8
        assert "Trainer" in dir(mx.gluon) and mx.gluon.Trainer is mx.gluon.trainer.Trainer
    """)
