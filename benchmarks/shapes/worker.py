"""One framework makes one row's calls, and prints their seconds as JSON.

A call starts from the framework's own arrays, and ends when its outputs are NumPy's.
"""

import argparse
import json
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cases import LEARNING_RATE, MOMENTUM
from benchmarks.shapes.rows import ROWS, Row

_COMPARED_CALLS = 3


class Model(NamedTuple):
    call: Callable[[list[Any]], Sequence[np.ndarray]]
    to_array: Callable[[np.ndarray], Any] = np.asarray


def predictions(net: Any, arrays: list[Any]) -> list[np.ndarray]:
    outputs = net(*arrays)
    return [x.asnumpy() for x in (outputs if isinstance(outputs, list) else [outputs])]


def _gluon(row: Row, options: argparse.Namespace) -> Model:
    import mxnet as mx

    files = [str(row.file(name)) for name in ("net-symbol.json", "net-0000.params")]
    net = mx.gluon.SymbolBlock.imports(files[0], row.names, files[1])
    net.hybridize(static_alloc=options.static_alloc)
    if row.way != "training":
        return Model(partial(predictions, net), mx.nd.array)
    settings = {"learning_rate": LEARNING_RATE, "momentum": MOMENTUM}
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", settings)

    def train(arrays: list[Any]) -> list[np.ndarray]:
        with mx.autograd.record():
            losses = (net(*arrays) - 1).square().mean(axis=0, exclude=True)
        losses.backward()
        trainer.step(len(losses))
        mx.nd.waitall()
        return [losses.asnumpy()]

    return Model(train, mx.nd.array)


def _module(row: Row, _: argparse.Namespace) -> Model:
    import mxnet as mx

    symbol, weights, statistics = mx.model.load_checkpoint(str(row.file("net")), 0)
    module = mx.mod.Module(symbol, row.names, label_names=None)
    module.bind(list(zip(row.names, row.warm_up)), for_training=False)
    module.set_params(weights, statistics)

    def predict(arrays: list[Any]) -> list[np.ndarray]:
        described = [(name, x.shape) for name, x in zip(row.names, arrays)]
        module.forward(mx.io.DataBatch(arrays, provide_data=described), is_train=False)
        return [x.asnumpy() for x in module.get_outputs()]

    return Model(predict, mx.nd.array)


def in_peer(file: Path, names: list[str], options: argparse.Namespace, **more: str) -> Model:
    """An ONNX file in ONNX Runtime, or in OpenVINO with `more` settings."""
    if options.framework == "onnxruntime":
        from benchmarks.runners.onnxruntime import session_for

        session = session_for(file, options.threads)
        return Model(lambda arrays: session.run(None, dict(zip(names, arrays))))
    from benchmarks.runners.openvino import request_for

    request, sharing = request_for(file, options.threads, **more), (True, True)
    return Model(lambda arrays: request.infer(dict(zip(names, arrays)), *sharing).to_tuple())


def _exported(row: Row, options: argparse.Namespace) -> Model:
    # With its fused subgraphs, OpenVINO 2026.5 crashes while it compiles the decoder.
    more = {"SNIPPETS_MODE": "DISABLE"} if row.network == "decoder" else {}
    return in_peer(row.file("net.onnx"), row.names, options, **more)


def parse_options(rows: Collection[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("framework")
    parser.add_argument("row", choices=rows)
    parser.add_argument("threads", type=int)
    parser.add_argument("outputs", help="a file for the last calls' outputs")
    parser.add_argument("--static-alloc", action="store_true")
    parser.add_argument("--repeats", type=int, default=1, help="calls at each shape")
    return parser.parse_args()


def make_calls(
    model: Model, inputs: Iterable[Iterable[np.ndarray]], count: int, options: argparse.Namespace
) -> None:
    """`inputs` are for the warm-up, and then for `count` calls."""
    times, kept = [], []
    for number, values in enumerate(inputs):
        arrays = list(map(model.to_array, values))
        for _ in range(options.repeats):
            start = time.perf_counter()
            outputs = model.call(arrays)
            times.append(time.perf_counter() - start)
        if number > count - _COMPARED_CALLS:
            kept += [x.flatten() for x in outputs]
    np.save(options.outputs, np.concatenate(kept))
    print(json.dumps(times[options.repeats :]))


def main() -> None:
    options = parse_options(ROWS)
    row = ROWS[options.row]
    if options.repeats > 1:
        row = row._replace(calls=[*row.calls, *row.later])
    own = _module if row.way == "module" else _gluon
    load = _exported if options.framework in ("onnxruntime", "openvino") else own
    make_calls(load(row, options), row.inputs(), len(row.calls), options)


if __name__ == "__main__":
    main()
