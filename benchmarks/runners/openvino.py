"""OpenVINO, held to float32: by default it computes in bfloat16 where the processor can."""

import sys
from typing import Any

import numpy as np

from benchmarks.cases import Case
from benchmarks.runners import Runner

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or the import reports its use
import openvino  # noqa: E402


class Inference(Runner):
    version = openvino.__version__.split("-")[0]

    def __init__(self, case: Case, threads: int) -> None:
        self.file, self.data, self.threads = case.onnx_file, openvino.Tensor(case.data()), threads

    def compile(self) -> None:
        options = {
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": self.threads,
        }
        self.request = (
            openvino.Core().compile_model(self.file, "CPU", options).create_infer_request()
        )
        self.request.set_input_tensor(self.data)

    def call(self) -> Any:
        return self.request.infer(share_outputs=True)

    def to_numpy(self, output: Any) -> np.ndarray:
        return output[0]


def create(framework: str, case: Case, threads: int) -> Runner:
    return Inference(case, threads)
