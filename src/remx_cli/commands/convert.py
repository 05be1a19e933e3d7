"""Convert a model to ONNX, or its parameters to safetensors or npz.

OUT's extension chooses the format. An ONNX model is checked against ONNX Runtime if that is installed.
"""

import argparse
import importlib
import importlib.util
import warnings
from pathlib import Path

import numpy as np

from mxnet.symbol.translation import casts_to_bfloat16
from remx.core.errors import MXNetError
from remx.formats.models.named_arrays import save_npz, save_safetensors
from remx.graph.op import Op
from remx_cli.helpers.checkpoint import locate, read_arrays
from remx_cli.helpers.model import Model, Shapes, add_model_arguments, load_model
from remx_cli.helpers.onnx_file import read_onnx
from remx_cli.helpers.output import Report
from remx_cli.helpers.shape_inference import input_shapes

_WRITERS = {".safetensors": save_safetensors, ".npz": save_npz}
# Of each output's largest magnitude, for float32, float16 and int8.
_TOLERANCE, _HALF_TOLERANCE, _INT8_TOLERANCE = 1e-3, 2e-2, 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("out", metavar="OUT", help="a .onnx, .safetensors or .npz file")
    parser.add_argument("--fixed-batch", action="store_true", help="ONNX: no dynamic batch axis")
    parser.add_argument("--no-check", action="store_true", help="ONNX: skip ONNX Runtime's check")


def run(options: argparse.Namespace) -> Report:
    extension = Path(options.out).suffix.lower()
    if extension == ".onnx":
        return _to_onnx(options)
    if extension not in _WRITERS:
        raise MXNetError(f"{options.out} must end in .onnx, .safetensors or .npz")
    if options.shape or options.layer or options.fixed_batch or options.no_check:
        raise MXNetError("--shape, --layer, --fixed-batch and --no-check are only for ONNX")
    files = locate(options.model, options)
    if files.params is None:
        raise MXNetError(f"there is no {files.prefix}-NNNN.params; name the file with --params")
    stored = read_onnx(files.params).arrays if files.is_onnx else read_arrays(files.params)
    arrays = {name: array.asnumpy() for name, array in stored.items()}
    _WRITERS[extension](options.out, arrays)
    return {"file": options.out, "format": extension[1:], "arrays": len(arrays)}


def _to_onnx(options: argparse.Namespace) -> Report:
    export_model = importlib.import_module("mxnet.onnx").export_model
    model = load_model(options)
    if Path(options.out).resolve() == Path(str(model.files.graph)).resolve():
        raise MXNetError(f"{options.out} would overwrite the model")
    shapes = input_shapes(model, options.shape)
    types = model.types(shapes)
    sizes = {name: shapes[name] for name in model.inputs}
    dtypes = {name: types[name].dtype for name in model.inputs}
    larger = {name: (shape[0] + 1, *shape[1:]) for name, shape in shapes.items() if shape}
    dynamic = not options.fixed_batch and model.accepts(larger)
    if not dynamic and not options.fixed_batch:
        warnings.warn("the model takes only this batch size, so the axis is fixed", stacklevel=1)
    export_model(model.symbol, model.arrays, sizes, dtypes, options.out, dynamic=dynamic)
    report = {"file": options.out, "format": "onnx", "inputs": sizes, "dynamic_batch": dynamic}
    if options.no_check or importlib.util.find_spec("onnxruntime") is None:
        return report | {"difference": None}
    difference = _difference(model, options.out, [shapes, larger] if dynamic else [shapes])
    is_half = any(np.dtype(array.dtype).itemsize == 2 for array in model.arrays.values())
    is_half = is_half or casts_to_bfloat16(model.symbol._heads)
    tolerance = _HALF_TOLERANCE if is_half else _TOLERANCE
    if any(node.op is not None and _rounds_to_codes(node.op) for node in model.nodes):
        tolerance = _INT8_TOLERANCE  # a value that rounds the other way moves all after it
    return report | {"difference": difference, "ok": difference <= tolerance}


def _rounds_to_codes(op: Op) -> bool:
    """MXNet's operators and ONNX's both say so in their names."""
    return "quantize" in repr(op).lower()


def _difference(model: Model, path: str, trials: list[Shapes]) -> float:
    """The largest between ONNX Runtime's outputs and ours, relative to each output's range."""
    runtime, worst = importlib.import_module("onnxruntime"), 0.0
    for shapes in trials:
        inputs = model.random_inputs(shapes)
        try:
            session = runtime.InferenceSession(path, providers=["CPUExecutionProvider"])
            results = session.run(None, {x.name: inputs[x.name] for x in session.get_inputs()})
        except Exception as error:  # its errors share no base class
            raise MXNetError(f"wrote {path}, but ONNX Runtime cannot run it: {error}") from None
        for ours, theirs in zip(model.predictor(shapes)(inputs), results, strict=True):
            if ours.size != theirs.size:
                return float("inf")
            ours, theirs = ours.astype(float).ravel(), theirs.astype(float).ravel()
            finite = np.isfinite(ours) & np.isfinite(theirs)
            if not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
                return float("inf")
            error_, scale = abs(ours[finite] - theirs[finite]), abs(ours[finite])
            worst = max(worst, float(error_.max(initial=0) / scale.max(initial=1e-30)))
    return worst


def show(report: Report) -> str:
    if report["format"] != "onnx":
        return f"Wrote {report['arrays']:,} arrays to {report['file']}."
    batch = "a dynamic" if report["dynamic_batch"] else "a fixed"
    wrote = f"Wrote {report['file']}, with {batch} batch axis."
    if report["difference"] is None:
        return f"{wrote} It was not checked against ONNX Runtime."
    verdict = "agrees" if report["ok"] else "DISAGREES"
    return f"{wrote} ONNX Runtime {verdict}: the relative difference is {report['difference']:.1e}."
