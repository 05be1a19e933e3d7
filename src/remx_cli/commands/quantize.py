"""Quantize a model to int8, and report what that gains and loses.

Half of the samples calibrate it, and the other half measure its agreement with float32: the share of
equal top classes if the first output is a row of scores, and otherwise 1 minus the relative error.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet.context import cpu
from mxnet.contrib.quantization import calibration, graph
from mxnet.contrib.quantization.models import BACKEND
from mxnet.model import save_checkpoint
from mxnet.symbol import Symbol
from mxnet.symbol.translation import to_graph
from remx.core.errors import MXNetError
from remx.transforms.fused_operators import Fused
from remx.transforms.quantization import Choices, layers_in
from remx_cli.helpers import input_files
from remx_cli.helpers.arguments import count
from remx_cli.helpers.model import Model, add_model_arguments, load_model
from remx_cli.helpers.output import Report, holds_scores, progress, table
from remx_cli.helpers.samples import read_samples

Batch = dict[str, Any]
_BATCH, _LAYERS_SHOWN = 16, 5


def _share(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) > 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share between 0 and 1, such as 0.99")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    about = "images, folders of them, a .rec file, or [NAME=]FILE.npy with a sample in each row"
    parser.add_argument("--data", nargs="+", required=True, metavar="FILE", help=about)
    parser.add_argument("--out", metavar="PREFIX", help="default: the model's, with -int8 added")
    parser.add_argument("--samples", type=count, default=512, help="how many to use (default: 512)")
    parser.add_argument(
        "--calibration",
        choices=("naive", "entropy"),
        default="naive",
        help="take each value's whole range (default), or clip rare extremes",
    )
    parser.add_argument(
        "--agreement",
        type=_share,
        metavar="0.99",
        help="keep the layers that lose most in float32, until this is met",
    )
    parser.add_argument(
        "--exclude", action="append", default=[], metavar="LAYER", help="keep it in float32"
    )
    input_files.add_image_arguments(parser)


def _batches(model: Model, samples: dict[str, np.ndarray]) -> list[Batch]:
    """With zeros for the labels. A model that fixes its batch size gets one sample at a time."""
    shapes = {name: (_BATCH, *x.shape[1:]) for name, x in samples.items()}
    size, batches = _BATCH if model.accepts(shapes) else 1, []
    for start in range(0, len(samples[model.inputs[0]]), size):
        own = {name: x[start : start + size] for name, x in samples.items()}
        types = model.types({name: x.shape for name, x in own.items()})
        own |= {name: np.zeros(types[name].shape or ()) for name in model.labels}
        batches.append({name: nd.array(x, dtype=types[name].dtype) for name, x in own.items()})
    return batches


def _predictor(symbol: Symbol, params: Batch, batch: Batch) -> Callable[[], np.ndarray]:
    given = params | batch
    arguments = {name: given[name] for name in symbol.list_arguments()}
    states = {name: given[name] for name in symbol.list_auxiliary_states()}
    executor = symbol.bind(cpu(), arguments, grad_req="null", aux_states=states)
    return lambda: executor.forward()[0].asnumpy()


def _predictions(symbol: Symbol, params: Batch, batches: list[Batch]) -> np.ndarray:
    function, names, found = nd.CachedOp(symbol[0]), symbol[0].list_inputs(), []
    for batch in batches:
        found.append(function(*[(params | batch)[name] for name in names]).asnumpy())
    return np.concatenate(list(map(np.atleast_1d, found))).astype(np.float64)


def _error(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(found - expected)) / max(float(np.linalg.norm(expected)), 1e-30)


def _agreement(found: np.ndarray, expected: np.ndarray) -> float:
    if holds_scores(expected):
        return float(np.mean(found.argmax(1) == expected.argmax(1)))
    return 1 - _error(found, expected)


class _Calibrated:
    """A model whose ranges are known, whichever of its layers are quantized."""

    def __init__(self, model: Model, batches: list[Batch], entropy: bool) -> None:
        self.params = model.arrays
        self.fused = graph.with_distinct_names(model.symbol.get_backend_symbol(BACKEND))[0]
        nodes = [node for node in to_graph(self.fused._heads).nodes if isinstance(node.op, Fused)]
        # Each is known by its first layer, whose name the user chose.
        self.layers = list(dict.fromkeys(layers_in(node)[1][0] for node in nodes))
        if not nodes or any(getattr(node.op, "quantized", False) for node in nodes):
            raise MXNetError("the model has no float convolution or dense layer to quantize")
        names = {value.name for node in nodes for value in node.inputs} - self.params.keys()
        names.update(graph.outputs_to_calibrate(self._uncalibrated(())))
        extremes, histograms = (
            calibration.ExtremesCollector("auto"),
            calibration.HistogramCollector(),
        )
        counted = progress(batches, desc="calibrating")
        for name, array in calibration.watched_outputs(self.fused, self.params, names, counted):
            (histograms if entropy else extremes).collect(name, array)
        self.ranges = extremes.min_max_dict | calibration.clipped_ranges(
            histograms.hist_dict, "auto"
        )

    def _uncalibrated(self, excluded: Collection[str]) -> Symbol:
        choices = Choices("auto", "smart", "channel-wise", excluded, ["BatchNorm"])
        return graph.quantized_symbol(self.fused, choices, self.params.keys())

    def without(self, excluded: Collection[str]) -> tuple[Symbol, Batch]:
        symbol = graph.calibrated_symbol(self._uncalibrated(excluded), self.ranges)
        params = self.params | graph.quantized_parameters(symbol, self.params)
        return symbol.get_backend_symbol(BACKEND), params


def _latencies(*functions: Callable[[], Any]) -> list[float]:
    """In milliseconds, from turns that alternate."""
    times: list[list[float]] = [[] for _ in functions]
    while len(times[0]) < 5 or (sum(times[0][1:]) < 0.5 and len(times[0]) < 200):
        for function, own in zip(functions, times):
            start = time.perf_counter()
            function()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) * 1000 for own in times]


def run(options: argparse.Namespace) -> Report:
    model = load_model(options)
    out = options.out or f"{model.files.prefix}-int8"
    if Path(f"{out}-symbol.json").resolve() == Path(str(model.files.graph)).resolve():
        raise MXNetError("--out would overwrite the float32 model")
    samples = read_samples(model, options.data, options)
    total = len(samples[model.inputs[0]])
    if total < 2:
        raise MXNetError("--data needs at least two samples: one to calibrate, and one to measure")
    if spoilt := [name for name, x in samples.items() if not np.isfinite(x).all()]:
        raise MXNetError(f"the samples for {spoilt[0]} are not all finite")
    first, second = ({name: x[i::2] for name, x in samples.items()} for i in (0, 1))
    calibrated = _Calibrated(model, _batches(model, first), options.calibration == "entropy")
    if unknown := [name for name in options.exclude if name not in calibrated.layers]:
        raise MXNetError(
            f"{unknown[0]} is not a convolution or dense layer; `remx inspect` lists them"
        )
    batches = _batches(model, second)
    expected = _predictions(model.symbol, model.arrays, batches)
    losses = {}
    for layer in progress(
        [x for x in calibrated.layers if x not in options.exclude], desc="layers"
    ):
        alone = _predictions(*calibrated.without(set(calibrated.layers) - {layer}), batches[:1])
        losses[layer] = _error(alone, expected[: len(alone)])
    worst = sorted(losses, key=losses.__getitem__, reverse=True)
    for extra in range(len(worst) + 1):
        kept = [*options.exclude, *worst[:extra]]
        symbol, params = calibrated.without(kept)
        found = _predictions(symbol, params, batches)
        if options.agreement is None or _agreement(found, expected) >= options.agreement:
            break
    arguments = {name: params[name] for name in symbol.list_arguments() if name in params}
    save_checkpoint(
        out, 0, symbol, arguments, {x: params[x] for x in symbol.list_auxiliary_states()}
    )
    one = _batches(model, {name: x[:1] for name, x in second.items()})[0]
    before, after = _latencies(
        _predictor(model.symbol, model.arrays, one), _predictor(symbol, params, one)
    )
    return {
        "prefix": out,
        "measured_samples": total // 2,
        "measure": "top class" if holds_scores(expected) else "1 - relative error",
        "agreement": _agreement(found, expected),
        "relative_error": _error(found, expected),
        "float32_ms": before,
        "int8_ms": after,
        "speed_up": before / after,
        "layer_count": len(calibrated.layers),
        "kept_in_float32": kept,
        "layers": [{"name": name, "relative_error": losses[name]} for name in worst],
    }


def show(report: Report) -> str:
    kept = report["kept_in_float32"]
    rows = [
        (x["name"], f"{x['relative_error']:.2%}", "float32" if x["name"] in kept else "int8")
        for x in report["layers"][: max(_LAYERS_SHOWN, len(kept))]
    ]
    return (
        "wrote      {prefix}-symbol.json and its parameters: {0} of {layer_count} layers in int8\n"
        "speed-up   {speed_up:.2f}x for one sample ({float32_ms:.2f} ms to {int8_ms:.2f} ms)\n"
        "agreement  {agreement:.2%} ({measure}, on {measured_samples} samples that did not calibrate)\n"
        "error      {relative_error:.2%} of the output's norm\n\n{1}"
    ).format(
        report["layer_count"] - len(kept),
        table(("layer that loses most", "error alone", "runs in"), rows),
        **report,
    )
