"""The interpreter and the environment variables that each framework runs with."""

import argparse
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.cases import BUILD, ROOT, Case

_REQUIREMENTS = {
    "mxnet": ["mxnet==1.9.1", "numpy==1.23.5"],
    "peers": [
        "torch==2.13.0",
        "openvino",
        "nncf",
        "onnxruntime",
        "onnx",
        "onnxscript",
        "matplotlib",
    ],
}


class BenchmarkError(Exception):
    """A framework could not be installed, failed, or gave another answer."""


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def interpreter(text: str) -> str:
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return str(Path(found).absolute())  # not resolved: a link's place selects its environment


@dataclass
class Environments:
    threads: int
    mxnet_python: str | None = None
    peers_python: str | None = None

    def python(self, framework: str) -> str:
        if framework in ("remx", "float32"):
            return sys.executable
        if framework == "mxnet":
            return self.mxnet_python or installed("mxnet", _REQUIREMENTS["mxnet"], old_numpy=True)
        if framework == "ncnn":
            # Their helpers would bring PyTorch and OpenCV, which are not needed.
            return installed("ncnn", ["--no-deps", "ncnn", "pnnx", "numpy"])
        return self.peers_python or installed("peers", _REQUIREMENTS["peers"])

    def variables(self) -> dict[str, str]:
        # The first two would hold OpenBLAS to older instructions; the last could replace MXNet by remx.
        dropped = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONPATH")
        counts = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        return {
            **{name: value for name, value in os.environ.items() if name not in dropped},
            **dict.fromkeys(counts, str(self.threads)),
            "TORCHINDUCTOR_CACHE_DIR": str(BUILD / "inductor"),
            "ORT_DISABLE_TELEMETRY": "1",
            "NNCF_CI": "1",  # which turns its telemetry off
        }

    def run(self, framework: str, *arguments: str, **variables: str) -> str:
        """What the framework's Python prints, given these arguments."""
        command, env = [self.python(framework), *arguments], self.variables() | variables
        done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
        if done.returncode:
            raise BenchmarkError(
                f"{' '.join(command)} ended with status {done.returncode}:\n{done.stderr[-3000:]}"
            )
        return done.stdout

    def prepare(self, case: Case, onnx: bool = False) -> None:
        """Export and convert the case's network, unless an earlier run did."""
        if case.network and not (case.folder / "flops.json").exists():
            note(f"exporting {case.network}")
            self.run("remx", "-m", "benchmarks.export", case.network)
        if case.network and onnx and not case.onnx_file.exists():
            note(f"converting {case.name} to ONNX")
            self.run("torch", "-m", "benchmarks.torch_networks", case.network, str(case.batch))


def installed(name: str, packages: list[str], old_numpy: bool = False) -> str:
    """The interpreter of an environment with these packages, made on first use."""
    folder = BUILD / "environments" / name
    python, record = str(folder / "bin" / "python"), folder / "requirements.txt"
    requirements = "\n".join(packages)
    if not (record.exists() and record.read_text() == requirements):
        note(f"installing {', '.join(packages)} into {folder}")
        base = _python_for_mxnet() if old_numpy else sys.executable
        for command in (
            [base, "-m", "venv", "--clear", str(folder)],
            [python, "-m", "pip", "install", "--quiet", *packages],
        ):
            if subprocess.run(command, stdout=sys.stderr).returncode:
                advice = f"; --{name}-python takes your own" if name in _REQUIREMENTS else ""
                raise BenchmarkError(f"could not create {folder}{advice}")
        record.write_text(requirements)
    return python


def _python_for_mxnet() -> str:
    """NumPy 1.23, which MXNet needs, has no wheels after Python 3.11."""
    if sys.version_info < (3, 12):
        return sys.executable
    for python in filter(None, map(shutil.which, ("python3.11", "python3.10"))):
        # A version manager's shim may be on the path without the version behind it.
        if not subprocess.run([python, "-V"], capture_output=True).returncode:
            return python
    raise BenchmarkError("MXNet needs python3.11 or python3.10 on the path, or --mxnet-python")
