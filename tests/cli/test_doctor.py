import json
import os
import subprocess
import sys

import numpy as np
import pytest

import mxnet as mx
from remx.core.settings import settings

COMMANDS = ["bench", "convert", "doctor", "im2rec", "inspect", "rec2im", "run"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help(remx, command):
    assert command in remx.text("--help")
    assert "--json" in remx.text(f"{command} --help")


def test_a_sound_installation(remx):
    report = remx.json("doctor")
    assert (report["problems"], report["versions"]["numpy"]) == ([], np.__version__)
    with settings.override(llvm=False):
        assert "NOT in use. Unset REMX_LLVM" in remx.text("doctor")


def test_it_speaks_when_another_package_hides_ours(tmp_path):
    (tmp_path / "mxnet").mkdir()
    (tmp_path / "mxnet/__init__.py").write_text("raise AttributeError('numpy has no bool')")

    def remx(*words):
        command = [sys.executable, "-m", "remx", *words]
        variables = os.environ | {"MXNET_MKLDNN_ENABLED": "0"}
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 1 and "Traceback" not in done.stderr
        return done

    problems = " ".join(json.loads(remx("doctor", "--json").stdout)["problems"])
    assert f"{tmp_path / 'mxnet'}, which is not remx's" in problems
    assert "install it again" in remx("inspect", "net").stderr


@pytest.mark.parametrize("arguments", [["doctor"], ["inspect", "a.params"]])
def test_a_closed_pipe_ends_the_command_quietly(arguments, tmp_path):
    mx.nd.save(str(tmp_path / "a.params"), {"w": mx.nd.ones(2)})
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as closed:
        command = [sys.executable, "-m", "remx", *arguments]
        ended = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE, cwd=tmp_path)
    assert (ended.returncode, ended.stderr) == (1, b"")
