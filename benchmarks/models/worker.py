"""One framework's side: builds the model that it is asked for, with seeded weights and inputs."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import mxnet as mx
from benchmarks.export import draw_weight
from benchmarks.models import catalog
from benchmarks.models.parts import Input, Model, data
from benchmarks.runners.gluon import STATIC
from benchmarks.sweep.worker import serve

_LABEL = "softmax_label"
_OPTIMIZERS = {
    "sgd": {"learning_rate": 3e-4, "momentum": 0.9},
    "adam": {"learning_rate": 1e-4, "epsilon": 1e-6},
    "rmsprop": {"learning_rate": 1e-4},
}


def _array(given: Input, random: np.random.Generator) -> Any:
    shape, classes = given
    values = random.integers(classes, size=shape) if classes else random.standard_normal(shape)
    return mx.nd.array(values, dtype="float32")


def _weights(symbol: Any, inputs: dict[str, Any], random: np.random.Generator) -> dict[str, Any]:
    arguments, _, states = symbol.infer_shape(**{name: x.shape for name, x in inputs.items()})
    names = symbol.list_arguments() + symbol.list_auxiliary_states()
    # Matrices of the size that suits ReLU would saturate gates and attention.
    return {
        name: mx.nd.array(draw_weight("", name, shape, random) / (2 if len(shape) == 2 else 1))
        for name, shape in zip(names, arguments + states)
        if name not in (*inputs, _LABEL)
    }


def _with_gluon(
    model: Model, inputs: list[Any], label: Any, weights: dict[str, Any], mode: str
) -> Callable[[], Any]:
    net = mx.gluon.SymbolBlock(model.output, list(map(data, range(len(inputs)))))
    for name, parameter in net.collect_params().items():
        parameter.shape = weights[name].shape
        parameter.grad_req = "null" if label is None else parameter.grad_req
        parameter.initialize(mx.init.Zero())
        parameter.set_data(weights[name])
    flags = STATIC if mode == "static" else {}
    if mode == "MKLDNN":
        net.optimize_for(*inputs, backend=mode, **STATIC)
    else:
        net.hybridize(**flags)
    if label is None:
        return lambda: net(*inputs)
    model.loss.hybridize(**flags)
    trainer = mx.gluon.Trainer(net.collect_params(), model.optimizer, _OPTIMIZERS[model.optimizer])

    def train() -> Any:
        with mx.autograd.record():
            output = net(*inputs)
            losses = model.loss(output, label)
        losses.backward()
        trainer.step(len(losses))
        return output

    return train


def _with_module(
    model: Model, inputs: dict[str, Any], label: Any, weights: dict[str, Any]
) -> Callable[[], Any]:
    labels = {} if label is None else {_LABEL: label}
    module = mx.mod.Module(model.output, list(inputs), list(labels))
    shapes = ([(name, x.shape) for name, x in side.items()] or None for side in (inputs, labels))
    module.bind(*shapes, for_training=bool(labels))
    module.set_params(weights, weights, allow_extra=True)
    if labels:
        options = _OPTIMIZERS[model.optimizer]
        module.init_optimizer(optimizer=model.optimizer, optimizer_params=options)
    batch = mx.io.DataBatch(list(inputs.values()), list(labels.values()))

    def call() -> Any:
        module.forward(batch)
        if labels:
            module.backward()
            module.update()
        return module.get_outputs()[0]

    return call


def prepare(_: str, name: str, seed: int, mode: str) -> Callable[[], Any]:
    """A call that gives the first output. One has been made, so in training an update shows."""
    model, random = catalog.model(name, seed), np.random.default_rng(0)
    inputs = {data(i).name: _array(given, random) for i, given in enumerate(model.inputs)}
    label = _array(model.label, random) if model.label else None
    weights = _weights(model.output, inputs, random)
    if catalog.ENTRIES[name].interface == "Module":
        start = _with_module(model, inputs, label, weights)
    else:
        start = _with_gluon(model, list(inputs.values()), label, weights, mode)

    def call() -> Any:
        output = start()
        mx.nd.waitall()
        return output

    call()
    return call


if __name__ == "__main__":
    serve(sys.argv[1], prepare)
