"""remx and MXNet: the same program, except that only MXNet needs asking to fuse."""

from importlib import metadata
from typing import Any

import numpy as np

import mxnet as mx
from benchmarks import networks
from benchmarks.cases import LEARNING_RATE, MOMENTUM, Case
from benchmarks.runners import Runner, operators

STATIC: dict[str, Any] = {"static_alloc": True, "static_shape": True}


class _Gluon(Runner):
    def to_numpy(self, output: Any) -> np.ndarray:
        return output.astype("float32").asnumpy()


class Inference(_Gluon):
    def __init__(self, framework: str, case: Case) -> None:
        self.framework, self.case = framework, case
        self.net, self.data = networks.load(case), mx.nd.array(case.data())
        # Otherwise gradients that are never used would count in peak memory.
        self.net.collect_params().setattr("grad_req", "null")

    def compile(self) -> None:
        if self.case.precision == "int8":
            samples = mx.io.NDArrayIter(self.data, batch_size=len(self.data))
            self.net = mx.contrib.quantization.quantize_net(
                self.net, calib_data=samples, calib_mode="naive"
            )
            self.net.hybridize(**STATIC)
        elif self.case.precision == "bfloat16":
            self.net.optimize_for(self.data)
            self.net = mx.contrib.amp.convert_hybrid_block(self.net, "bfloat16")
        elif self.case.hybridized and self.framework == "mxnet":
            self.net.optimize_for(self.data, backend="MKLDNN", **STATIC)
        elif self.case.hybridized:
            self.net.hybridize()

    def call(self) -> Any:
        output = self.net(self.data)
        output.wait_to_read()
        return output


class Training(_Gluon):
    def __init__(self, framework: str, case: Case) -> None:
        if case.precision == "bfloat16":
            mx.contrib.amp.init("bfloat16")
        self.net, self.loss = networks.load(case), mx.gluon.loss.SoftmaxCrossEntropyLoss()
        self.data, self.labels = (
            mx.nd.array(case.data()),
            mx.nd.array(case.labels(), dtype="float32"),
        )
        options = {"learning_rate": LEARNING_RATE, "momentum": MOMENTUM}
        self.trainer = mx.gluon.Trainer(self.net.collect_params(), "sgd", options)
        if case.hybridized:
            for block in (self.net, self.loss):
                block.hybridize(**(STATIC if framework == "mxnet" else {}))

    def call(self) -> Any:
        with mx.autograd.record():
            losses = self.loss(self.net(self.data), self.labels)
        losses.backward()
        self.trainer.step(len(self.data))
        mx.nd.waitall()
        return losses


class Operators(_Gluon):
    def __init__(self, framework: str, case: Case) -> None:
        self.operands = [mx.nd.array(array) for array in operators.operands()]
        self.weight, self.training = self.operands[1], case.training
        if self.training:
            self.weight.attach_grad()

    def call(self) -> Any:
        if self.training:
            with mx.autograd.record():
                state = operators.chain(mx.nd, mx.nd.dot, *self.operands)
            state.backward()
            output = self.weight.grad
        else:
            output = operators.chain(mx.nd, mx.nd.dot, *self.operands)
        output.wait_to_read()
        return output


def create(framework: str, case: Case, threads: int) -> Runner:
    kind = Operators if case.network is None else Training if case.training else Inference
    runner = kind(framework, case)
    runner.version = metadata.version(framework)
    return runner
