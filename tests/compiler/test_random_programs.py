"""A few random programs, and the machinery that runs many. `make fuzz` runs a minute of them."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from fuzzing import __main__ as command
from fuzzing import oracle
from fuzzing.bounds import Bounded
from fuzzing.coverage import PROGRAMS, Coverage
from fuzzing.graphs import Graph, Input, Step
from fuzzing.judging import Judge
from fuzzing.oracle import Oracle
from fuzzing.programs import Program
from fuzzing.sabotage import SABOTAGES, sabotaged
from fuzzing.shrinking import script, shrink
from fuzzing.trial import Trial, check_graph
from fuzzing.worker import Worker
from remx.core.cache import LRU
from remx.ops.tensor.pointwise import Clip
from remx.runtime.autograd import backward

GRAPH = Graph(
    (Input("d0", (4, 6), "data"), Input("w1", (6,))),
    (
        Step(("v2",), "tanh", ("d0",), {}),
        Step(("v3",), "broadcast_mul", ("v2", "w1"), {}),
        Step(("v4",), "sum", ("v3",), {"axis": 0}),
    ),
    ("v4", "v2"),
    np_shape=False,
)
MODEL = [Program(GRAPH, 100 * i, {"d0": "write", "w1": "add"}, backward=i > 2) for i in range(6)]


def test_values_and_gradients(backend_mix):
    first = {"both": 0, "onednn": 100, "llvm": 200}[backend_mix]
    counts = [check_graph(0, number, programs=10) for number in range(first, first + 3)]
    assert sum(own["runs that reached a compiled kernel: hybridized"] for own in counts) > 10


@pytest.mark.parametrize("variables", [{"OMP_NUM_THREADS": "3"}, {"REMX_MAX_ISA": "AVX2"}], ids=str)
def test_other_threads_and_vector_widths(fresh_python, variables):
    program = """
        from fuzzing.trial import check_graph
        for number in range(3):
            check_graph(0, number, programs=6, ways=["hybridized"])
    """
    fresh_python(program, OMP_WAIT_POLICY="passive", **variables)


def test_a_fault_is_shrunk_to_a_script_that_shows_it(monkeypatch):
    def run(model):
        return Trial(model, ["hybridized"], Coverage()).run()

    assert run(MODEL) is None
    with monkeypatch.context() as patch:
        patch.setattr(backward, "add_gradients", lambda first, second: second)
        failure = shrink(run(MODEL), run, seconds=60)
    assert failure.kind == "wrong value" and "gradient w1" in failure.message
    assert len(failure.model) == 1 and len(failure.model[0].graph.steps) == 1
    # It passes as remx is, and fails with the fault put back.
    text = script(failure, "default")
    fault = (
        "import remx.runtime.autograd.backward as b; b.add_gradients = lambda first, second: second"
    )
    sound, faulty = (
        subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
        for source in (text, f"{fault}\n{text}")
    )
    assert sound.returncode == 0 and "AssertionError" in faulty.stderr


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="it needs POSIX signals")
def test_a_crash_or_a_hang_is_a_failure_and_the_run_goes_on():
    worker = Worker("no LLVM", patience=100)
    try:
        assert worker.run(MODEL).counts[PROGRAMS] == len(MODEL)
        os.kill(worker._process.pid, signal.SIGSEGV)
        assert worker.run(MODEL).failure.kind == "crash"
        assert worker.run(MODEL).failure is None
        os.kill(worker._process.pid, signal.SIGSTOP)
        worker.patience = 0.05
        assert worker.run(MODEL).failure.kind == "hang"
    finally:
        worker.close()


def test_shards_resume_from_one_log(monkeypatch, tmp_path, capsys):
    def ran(number, options, workers):
        record = {"seed": 0, "number": number, "wiring": number, "typed": 1, "seconds": 0}
        return record | {"failures": [], "counts": {PROGRAMS: 10}}

    monkeypatch.setattr(command, "_run_graph", ran)
    log = tmp_path / "log"
    for arguments in ("20 --shard 0 2", "40 --shard 1 2", "40 --shard 0 2"):
        assert command.main(["--log", str(log), "--programs", *arguments.split()]) == 0
    assert [json.loads(line)["number"] for line in log.read_text().splitlines()] == [0, 1, 3, 2]
    assert "40 programs, 0 failed; 4 distinct graphs" in capsys.readouterr().out


def test_the_search_for_an_operator_that_is_never_drawn_ends(monkeypatch):
    monkeypatch.setattr(command, "_MOST_SKIPPED", 20)
    with pytest.raises(SystemExit, match="none of 20 graphs has sort"):
        command.main(["--operator", "sort"])


def convolved(data):
    graph = Graph(
        (Input("d0", (1, 1, 8), "data"), Input("w1", (1, 1, 3))),
        (
            Step(
                ("v2",),
                "Convolution",
                ("d0", "w1"),
                {"kernel": 3, "num_filter": 1, "no_bias": True},
            ),
        ),
        ("v2",),
        np_shape=False,
    )
    own, arrays = Oracle(graph, False), [np.float32([[data]]), np.float32([[[1, -1, 2]]])]
    return Judge(own.results(list(map(Bounded.exactly, arrays)), 0, []), own.result_types)


@pytest.mark.parametrize(
    "at, value, is_right",
    [
        (0, 0, True),
        (0, 1e-20, False),
        (2, 5.0005, True),
        (2, 5.002, False),
        (2, np.nan, False),
        (3, -20_000, True),
        (5, 0, False),
    ],
)
def test_an_element_is_judged_by_its_own_terms(at, value, is_right):
    judge = convolved([0, 0, 0, 1, 3, -9999, 0, np.nan])
    found = np.float32([[[0, 2, 5, -20_000, 10_002, np.nan]]])
    found[0, 0, at] = value
    assert (judge.mismatch({"output 0": found}, {}) is None) == is_right


def test_a_gradient_that_multiplies_by_its_mask_is_found_though_the_oracle_shares_it(monkeypatch):
    clip = Step(("v1",), "clip", ("d0",), {"a_min": -1, "a_max": 1})
    graph = Graph((Input("d0", (3, 5), "data", scale=3),), (clip,), ("v1",), np_shape=False)
    probe = Program(graph, 0, {"d0": "write"}, heads="infinite", backward=True, is_probe=True)
    assert Trial([probe], ["eager"], Coverage()).run() is None
    monkeypatch.setattr(Clip, "gradient", lambda op, F, grad, y, x: grad * y.equals(x))
    monkeypatch.setattr(oracle, "_oracles", LRU(4))
    assert Trial([probe._replace(is_probe=False)], ["hybridized"], Coverage()).run() is None
    assert "it is nan, not 0" in Trial([probe], ["hybridized"], Coverage()).run().message


def test_there_is_a_sabotage_that_fits_the_source_for_each_rule():
    assert {sabotage.name for sabotage in SABOTAGES} >= set("12345678")
    for sabotage in SABOTAGES:
        compile(sabotaged(sabotage), sabotage.file, "exec")
