"""PyTorch with channels last, eager or through torch.compile."""

from typing import Any

import numpy as np
import torch

from benchmarks import torch_networks
from benchmarks.cases import LEARNING_RATE, MOMENTUM, Case
from benchmarks.runners import Runner, operators


class _Torch(Runner):
    version = str(torch.__version__)

    def to_numpy(self, output: Any) -> np.ndarray:
        return output.detach().numpy()


class Inference(_Torch):
    def __init__(self, framework: str, case: Case) -> None:
        self.net, self.data = torch_networks.load(case), torch.from_numpy(case.data())
        if layout := {4: torch.channels_last, 5: torch.channels_last_3d}.get(self.data.ndim):
            self.net = self.net.to(memory_format=layout)
            self.data = self.data.contiguous(memory_format=layout)
        self.is_compiled, self.training = framework == "compile", case.training

    def compile(self) -> None:
        if self.is_compiled:
            from torch._inductor import config

            config.freezing = not self.training  # for the whole process: tracing reads it too
            self.net = torch.compile(self.net, dynamic=False)

    def call(self) -> Any:
        with torch.no_grad() if self.is_compiled else torch.inference_mode():
            return self.net(self.data)


class Training(Inference):
    def __init__(self, framework: str, case: Case) -> None:
        super().__init__(framework, case)
        self.labels = torch.from_numpy(case.labels())
        self.optimizer = torch.optim.SGD(self.net.parameters(), LEARNING_RATE, MOMENTUM, fused=True)

    def call(self) -> Any:
        self.optimizer.zero_grad()
        losses = torch.nn.functional.cross_entropy(
            self.net(self.data), self.labels, reduction="none"
        )
        losses.mean().backward()
        self.optimizer.step()
        return losses


class Operators(_Torch):
    def __init__(self, framework: str, case: Case) -> None:
        self.operands = [torch.from_numpy(array) for array in operators.operands()]
        self.weight = self.operands[1].requires_grad_(case.training)

    def call(self) -> Any:
        state = operators.chain(torch, torch.mm, *self.operands)
        if not self.weight.requires_grad:
            return state
        self.weight.grad = None
        state.backward(torch.ones_like(state))
        return self.weight.grad


def create(framework: str, case: Case, threads: int) -> Runner:
    torch.set_num_threads(threads)
    kind = Operators if case.network is None else Training if case.training else Inference
    return kind(framework, case)
