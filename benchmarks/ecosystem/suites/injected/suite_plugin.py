"""The pytest plugin that seeds each test, limits its time and appends its outcome to a log."""

import faulthandler
import json
import os
import random
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

PLAN_FILE = Path(os.environ["SUITE_PLAN"])
PLAN = json.loads(PLAN_FILE.read_text())


def _name(nodeid: str) -> str:
    """Without the scratch folder, which differs between runs and may be in a test's parameters."""
    return nodeid.replace(str(PLAN_FILE.parent), ".")


def _log(test: str, outcome: str, detail: str = "") -> None:
    with open(PLAN["log"], "a") as log:
        print(json.dumps([_name(test), outcome, " ".join(detail.split())[:300]]), file=log)


def pytest_configure() -> None:
    origin = str(getattr(find_spec("mxnet"), "origin", None))
    if not Path(origin).is_relative_to(PLAN["framework"]):
        raise pytest.UsageError(f"mxnet comes from {origin}, not from {PLAN['framework']}")


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if report.failed:
        _log(report.nodeid, "not imported", str(report.longrepr).splitlines()[-1])


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    settled = set(PLAN["settled"])
    items[:] = [item for item in items if _name(item.nodeid) not in settled]


def pytest_runtest_logstart(nodeid: str) -> None:
    import mxnet as mx  # Sockeye 1 insists on being imported first.

    _log(nodeid, "crashed", "the process died or ran out of time")
    faulthandler.dump_traceback_later(PLAN["timeout"], exit=True, file=sys.__stderr__ or 2)
    for seed in (random.seed, np.random.seed, mx.random.seed):
        seed(PLAN["seed"])


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.when == "call" or not report.passed:
        crash = getattr(report.longrepr, "reprcrash", None)
        _log(report.nodeid, report.outcome, crash.message if crash else f"{report.duration:.1f} s")


def pytest_sessionfinish(exitstatus: int) -> None:
    # The process's own status would not do: MXNet may crash as Python exits.
    codes = pytest.ExitCode
    if exitstatus in (codes.OK, codes.TESTS_FAILED, codes.NO_TESTS_COLLECTED):
        Path(PLAN["finished"]).touch()
