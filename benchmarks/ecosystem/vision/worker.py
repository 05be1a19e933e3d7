"""One framework's side. Each line names a function here and its arguments; the answer is JSON."""

import contextlib
import gc
import http.server
import json
import os
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

import mxnet as mx
from benchmarks.ecosystem.vision import models, training, weights

_SAMPLE = 20_000  # values kept of a large output


class _Refusal(http.server.BaseHTTPRequestHandler):
    """Answers every request with an error, and notes that one was made."""

    asked = False

    def log_message(self, *_: Any) -> None:
        _Refusal.asked = True


def stay_offline() -> None:
    """Some builders fetch weights whatever they are told, so send them to a server of our own."""
    server = http.server.HTTPServer(("127.0.0.1", 0), _Refusal)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}/"
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.update(MXNET_GLUON_REPO=address, http_proxy=address, https_proxy=address)


def _describe(net: Any, result: Any) -> dict[str, Any]:
    outputs = [array.asnumpy() for array in models.arrays_in(result)]
    return {
        "parameters": {path: p.shape for path, p in weights.parameters_of(net).items()},
        "types": [f"{x.dtype}{list(x.shape)}" for x in outputs],
        "values": [x.reshape(-1)[:: x.size // _SAMPLE + 1].astype(float).tolist() for x in outputs],
    }


def _first_accepted(net: Any, alternatives: list[models.Shapes]) -> models.Shapes | None:
    for shapes in alternatives:
        with contextlib.suppress(Exception):
            net.infer_shape(*weights.make_inputs(shapes))
            return shapes
    return None


def _prepared(model: str, gains: dict[str, float], hybridized: bool) -> Any:
    net = models.build(model)
    weights.initialize(net, gains)
    net.hybridize(hybridized)
    return net


def _run(net: Any, shapes: models.Shapes, other: bool = False) -> dict[str, Any]:
    return _describe(net, net(*weights.make_inputs(shapes, other)))


@contextlib.contextmanager
def _masking_unused_regions() -> Iterator[None]:
    """MXNet's ROIAlign leaves its output unwritten for a region of picture -1.

    GluonCV's feature pyramids count on zeros there, unless they cannot find this operator.
    """
    hidden = {space: vars(space).pop("box_decode") for space in (mx.nd.contrib, mx.sym.contrib)}
    try:
        yield
    finally:
        for space, function in hidden.items():
            space.box_decode = function


def reference(model: str) -> dict[str, Any]:
    """Chooses the input's size and the gains, and runs on that input and on another."""
    with _masking_unused_regions():
        net, alternatives = models.build(model), models.recipe_of(model).inputs
        shapes = _first_accepted(net, alternatives)
        if shapes is None:  # it cannot be traced, or a shape depends on the data
            net = models.build(model)
            shapes = next((s for s in alternatives if s[0][-1] == 224), alternatives[-1])
        weights.initialize(net, {})
        try:
            gains = weights.calibrate(net, weights.make_inputs(shapes))
        except mx.MXNetError:  # its eager convolution takes no view as a weight
            net, gains = _prepared(model, {}, False), {}
        try:
            net.hybridize()
            hybridized, runs = True, [_run(net, shapes, other) for other in (False, True)]
        except Exception:  # built anew, as some of these can be called only once
            runs = [_run(_prepared(model, gains, False), shapes, other) for other in (False, True)]
            hybridized = False
    settings = {"shapes": shapes, "gains": gains, "hybridized": hybridized}
    return runs[0] | settings | {"other": runs[1]["values"]}


def replay(model: str, shapes: Any, gains: dict[str, float], hybridized: bool) -> dict[str, Any]:
    return _run(_prepared(model, gains, hybridized), shapes)


def train(model: str, shapes: Any, gains: dict[str, float], nudge: float) -> dict[str, Any]:
    """One step of SGD: the loss, and a sample of the changes to the weights and statistics."""
    net = models.build(model)
    weights.initialize(net, gains, learning=True)
    loss, changes = training.take_step(net, model, shapes, nudge)
    return {"loss": loss, "changes": changes[:: changes.size // _SAMPLE + 1].tolist()}


def export(model: str, shapes: Any, gains: dict[str, float], prefix: str) -> dict[str, Any]:
    from gluoncv.utils import export_block

    net, size = models.build(model), tuple(shapes[0][1:])
    weights.initialize(net, gains)
    layout = "CHW" if len(size) == 3 else "CTHW"
    box_encode = mx.sym.contrib.box_encode
    try:
        export_block(prefix, net, data_shape=size, preprocess=None, layout=layout)
    finally:  # GluonCV removes it for good, which would change the next model's graph
        mx.sym.contrib.box_encode = box_encode
    return {}


def run_export(prefix: str, shapes: Any) -> dict[str, Any]:
    net = mx.gluon.SymbolBlock.imports(f"{prefix}-symbol.json", ["data"], f"{prefix}-0000.params")
    return _run(net, shapes)


def names() -> dict[str, Any]:
    return {"names": models.list_models()}


def serve() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    stay_offline()
    models.list_models()
    # Collecting once for each model is much cheaper than while its layers are built.
    gc.freeze()
    gc.disable()
    functions: Any = {f.__name__: f for f in (names, reference, replay, train, export, run_export)}
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        start, _Refusal.asked = time.process_time(), False
        try:
            answer = functions[name](*arguments)
        except Exception as error:
            traceback.print_exc()
            reason = f"{type(error).__name__}: {' '.join(str(error).split())[-200:]}"
            answer = {"error": "needs a download" if _Refusal.asked else reason}
        gc.collect()
        print(json.dumps(answer | {"seconds": time.process_time() - start}), file=answers)


if __name__ == "__main__":
    serve()
