"""Run a model on images or .npy files.

A model with one input is run on each file in turn. Otherwise give a file for each input, in order
or as NAME=FILE.
"""

import argparse
import functools
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mxnet.symbol.composition import abridged
from remx.core.errors import MXNetError
from remx.core.types import Shape
from remx.formats.files.text_lines import numbered_lines
from remx.formats.models.named_arrays import save_npz
from remx_cli.helpers import input_files, shape_inference
from remx_cli.helpers.arguments import count
from remx_cli.helpers.model import Model, add_model_arguments, load_model
from remx_cli.helpers.output import Report, holds_scores, progress, shape_text

# Larger outputs are only summarised; --save writes them whole.
_MOST_VALUES_REPORTED = 4096
_MOST_ROWS_SHOWN = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help="an image or a .npy file")
    parser.add_argument("--top", type=count, default=5, help="how many classes (default: 5)")
    parser.add_argument("--classes", metavar="FILE", help="class names, one on each line")
    parser.add_argument("--save", metavar="OUT.npz", help="write every output to this file")
    input_files.add_image_arguments(parser)


def _calls(model: Model, words: list[str]) -> list[dict[str, str]]:
    """For each prediction, the file of each input."""
    named, paths = {}, []
    for word in words:
        name, equals, path = word.partition("=")
        if equals and name in model.inputs and not os.path.exists(word):
            named[name] = path
        else:
            paths.append(word)
    rest = [name for name in model.inputs if name not in named]
    if len(rest) == 1 and paths:
        return [named | {rest[0]: path} for path in paths]
    if len(rest) != len(paths):
        raise MXNetError(f"give one file for each of the model's inputs: {abridged(model.inputs)}")
    return [named | dict(zip(rest, paths))]


class _Reader:
    """Reads each call's files, and finds the shapes at which the model takes them."""

    def __init__(self, model: Model, options: argparse.Namespace) -> None:
        self.model, self.options = model, options
        self.given = shape_inference.named(model, options.shape)
        self.recorded = shape_inference.recorded(model)
        # The sizes that images were given for want of a known one, by input.
        self.assumed: dict[str, dict[str, None]] = {}
        self.accepts = functools.lru_cache(64)(lambda *items: model.accepts(dict(items)))
        self.complete = functools.lru_cache(64)(
            lambda *items: shape_inference.input_shapes(model, items, quiet=True)
        )

    def read(self, files: Mapping[str, str]) -> dict[str, np.ndarray]:
        arrays = {
            name: input_files.read_array(x) for name, x in files.items() if input_files.is_array(x)
        }
        if self.model.files.is_onnx:  # whose scalars have one axis here
            arrays = {name: np.atleast_1d(array) for name, array in arrays.items()}
        for name in arrays.keys() & self.given.keys():
            if self.given[name] not in (arrays[name].shape, (1, *arrays[name].shape)):
                raise MXNetError(f"{files[name]} is {shape_text(arrays[name].shape)}, not --shape")
            arrays[name] = arrays[name].reshape(self.given[name])
        if len(arrays) == len(files):
            batched = {name: array[None] for name, array in arrays.items()}
            unfit = not self.accepts(*self.shapes(arrays))
            return batched if unfit and self.accepts(*self.shapes(batched)) else arrays
        shapes = dict(self.complete(*self.shapes(arrays)))
        for name in [name for name in files if name not in arrays]:
            shape = shapes[name]
            pixels = input_files.read_image(files[name], shape[input_files.channel_axis(shape)])
            own = {name: input_files.with_size(shape, pixels)}
            if name not in self.given and name not in self.recorded:
                fits = not self.options.crop and self.accepts(*(shapes | own).items())
                shapes |= own if fits else {}
                size = "of the image's own size" if fits else shape_text(shape)
                self.assumed.setdefault(name, {})[size] = None
            arrays[name] = input_files.prepared(pixels, shapes[name], self.options)
        return arrays

    def shapes(self, arrays: Mapping[str, np.ndarray]) -> tuple[tuple[str, Shape], ...]:
        return tuple((self.given | {name: x.shape for name, x in arrays.items()}).items())


def _check_classes(path: str, names: int, outputs: Iterable[np.ndarray]) -> None:
    """A heading or a missing line would put every name beside the wrong score."""
    widths = sorted({output.shape[1] for output in filter(holds_scores, outputs)})
    if names not in widths:
        scores = " or ".join(map(str, widths)) or "no"
        raise MXNetError(f"{path} names {names} classes, but the model gives {scores} scores")


def _summary(array: np.ndarray, top: int, classes: list[str]) -> Report:
    values = array.astype(np.float64) if array.dtype.kind not in "iub" else array
    found: Report = {"shape": array.shape, "dtype": array.dtype.name}
    if array.size:
        found |= {key: float(getattr(values, key)()) for key in ("min", "mean", "max")}
    if array.size <= _MOST_VALUES_REPORTED:
        found["values"] = values.tolist()
    if holds_scores(array):
        rows = values.reshape(array.shape[:2]).astype(float)
        names = dict(enumerate(classes)) if len(classes) == array.shape[1] else {}
        found["top"] = [
            [{"index": i, "name": names.get(i), "value": float(row[i])} for i in best]
            for row, best in zip(rows, np.argsort(-rows, kind="stable")[:, :top].tolist())
        ]
    return found


def run(options: argparse.Namespace) -> Report:
    if options.save and not options.save.lower().endswith(".npz"):
        raise MXNetError(f"--save writes a .npz file, not {options.save}")
    model, classes = load_model(options), []
    if options.classes:
        classes = [name for _, name in numbered_lines(options.classes)]
    calls, reader = _calls(model, options.inputs), _Reader(model, options)
    adjusts = options.mean or options.std or options.imagenet or options.bgr or options.crop
    has_images = not all(input_files.is_array(path) for files in calls for path in files.values())
    if adjusts and not has_images:
        raise MXNetError("--mean, --std, --imagenet, --bgr and --crop are only for images")
    predictor = functools.lru_cache(4)(lambda *shapes: model.predictor(dict(shapes)))
    results = []
    saved: dict[str, np.ndarray] = {}
    for number, files in enumerate(progress(calls, unit="file")):
        inputs = reader.read(files)
        outputs = dict(zip(model.outputs, predictor(*reader.shapes(inputs))(inputs)))
        if options.classes:
            _check_classes(options.classes, len(classes), outputs.values())
        results.append(
            {
                "inputs": {n: {"file": files[n], "shape": x.shape} for n, x in inputs.items()},
                "outputs": {n: _summary(x, options.top, classes) for n, x in outputs.items()},
            }
        )
        if options.save:
            saved |= {n if len(calls) == 1 else f"{number}/{n}": x for n, x in outputs.items()}
    if options.save:
        save_npz(options.save, saved)
    for name, sizes in reader.assumed.items():
        warnings.warn(
            f"assuming that {name} is {', or '.join(sizes)}; --shape gives another", stacklevel=1
        )
    if has_images:
        input_files.say_if_unnormalised(options)
    return {"results": results}


def _class_text(entry: dict[str, Any]) -> str:
    return f"{entry['index']:>8}  {entry['value']:<10.4g}  {entry['name'] or ''}".rstrip()


def show(report: Report) -> str:
    lines = []
    for result in report["results"]:
        inputs = result["inputs"].items()
        lines.append(", ".join(f"{x['file']} as {n} {shape_text(x['shape'])}" for n, x in inputs))
        for name, output in result["outputs"].items():
            spread = (
                f", {key} {output[key]:.4g}" for key in ("min", "mean", "max") if key in output
            )
            lines.append(f"  {name} {shape_text(output['shape'])}{''.join(spread)}")
            rows = output.get("top", [])
            for number, row in enumerate(rows[:_MOST_ROWS_SHOWN]):
                lines += [f"    row {number}"] * (len(rows) > 1) + list(map(_class_text, row))
            if "top" not in output and 1 < np.size(output.get("values", [])) <= _MOST_ROWS_SHOWN:
                lines.append("    " + " ".join(f"{x:.4g}" for x in np.ravel(output["values"])))
    return "\n".join(lines)
