import os
import subprocess
import sys
import textwrap

import pytest

from remx.backends import selection
from remx.compiler.plan.plan import _Frame
from remx.core.settings import settings

MIXES = {"both": {}, "onednn": {"llvm": False}, "llvm": {"onednn": False}}


def skip_without(*backends):
    for entry in selection.registered:
        if entry.name in backends and entry.backend() is None:
            pytest.skip(f"needs the {entry.name} backend")


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*backends): skip unless these are installed")
    config.addinivalue_line("markers", "posix: skip on Windows, for forks, signals or links")


def pytest_runtest_setup(item):
    if os.name != "posix" and item.get_closest_marker("posix"):
        pytest.skip("needs POSIX")
    for marker in item.iter_markers("needs"):
        skip_without(*marker.args)


@pytest.fixture(scope="session", autouse=True)
def _checked_graphs_and_own_kernel_cache(request, tmp_path_factory):
    cache = getattr(request.config, "cache", None)
    folder = cache.mkdir("kernels") if cache else tmp_path_factory.mktemp("kernels")
    settings.check_graphs, settings.cache_folder = True, str(folder)
    os.environ.update(REMX_CHECK_GRAPHS="1", REMX_CACHE_DIR=str(folder))


@pytest.fixture(params=MIXES)
def backend_mix(request):
    """Runs a test with both backends, and with each alone."""
    skip_without(*(name for name in ("llvm", "onednn") if name not in MIXES[request.param]))
    with settings.override(**MIXES[request.param]):
        yield request.param


@pytest.fixture
def plans(monkeypatch):
    """The Plans that have run, in order."""
    seen, load = [], _Frame.load

    def recording(frame, plan, *arguments):
        seen.append(plan)
        load(frame, plan, *arguments)

    monkeypatch.setattr(_Frame, "load", recording)
    return seen


@pytest.fixture
def fresh_python(request):
    """Runs a program, which must succeed, in a new process with some environment variables."""

    def run(program, **variables):
        root = request.config.rootpath
        paths = [str(root / "tests"), str(root), os.environ.get("PYTHONPATH")]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))} | variables
        command = [sys.executable, "-c", textwrap.dedent(program)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return run
