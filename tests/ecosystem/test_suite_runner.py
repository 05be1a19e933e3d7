"""The runner of other projects' tests, on a project of four tests."""

import sys
from argparse import Namespace

import pytest

from benchmarks.cases import ROOT
from benchmarks.ecosystem.suites.__main__ import run_tests
from benchmarks.ecosystem.suites.projects import Project
from benchmarks.environments import BenchmarkError

TESTS = """
import os
def test_dies(): os._exit(1)
def test_fails(): raise ValueError("wrong")
def test_downloads(): pass
def test_passes(): pass
"""


def run(source, framework):
    (source / "tests").mkdir()
    (source / "tests" / "test_it.py").write_text(TESTS)
    project = Project("it==1", ("tests",), online=("downloads",))
    options = Namespace(seed="1", k=None, timeout=60)
    return run_tests(sys.executable, project, source, [framework], source / "log", set(), options)


def test_the_run_goes_on_after_a_crash(tmp_path):
    outcomes = {test.split("::")[1]: row[0] for test, row in run(tmp_path, ROOT / "src").items()}
    assert outcomes == {"test_dies": "crashed", "test_fails": "failed", "test_passes": "passed"}


def test_another_mxnet_than_the_one_meant_stops_the_run(tmp_path):
    with pytest.raises(BenchmarkError, match="before any test"):
        run(tmp_path, tmp_path)
