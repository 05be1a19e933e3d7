"""ncnn, without its 16-bit storage. Run with a network, it converts that from ONNX."""

import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

import ncnn
import numpy as np

from benchmarks.cases import Case
from benchmarks.runners import Runner


class Inference(Runner):
    version = ncnn.__version__

    def __init__(self, case: Case, threads: int) -> None:
        self.files, self.net = case.ncnn_files, ncnn.Net()
        sample = case.data()[0]
        # A first layer that works in place crashes on memory that ncnn does not own.
        self.data = ncnn.Mat(sample).clone()
        self.net.opt.num_threads = threads
        for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
            setattr(self.net.opt, f"use_{option}", False)

    def compile(self) -> None:
        graph, weights = map(str, self.files)
        if self.net.load_param(graph) or self.net.load_model(weights):
            raise RuntimeError(f"ncnn cannot load {graph}")

    def call(self) -> Any:
        with self.net.create_extractor() as extractor:
            extractor.input("in0", self.data)
            return extractor.extract("out0")[1]

    def to_numpy(self, output: Any) -> np.ndarray:
        return np.array(output)[None]


def create(framework: str, case: Case, threads: int) -> Runner:
    return Inference(case, threads)


def convert(case: Case) -> None:
    """By pnnx's program, since its module needs PyTorch. It writes other files that are not kept."""
    program = metadata.distribution("pnnx").locate_file("pnnx/pnnx")
    with tempfile.TemporaryDirectory(dir=case.folder) as folder:
        Path(folder, case.onnx_file.name).symlink_to(case.onnx_file)
        subprocess.run([str(program), case.onnx_file.name, "fp16=0"], cwd=folder, check=True)
        for file in case.ncnn_files:
            Path(folder, file.name).replace(file)


if __name__ == "__main__":
    convert(Case(sys.argv[1]))
