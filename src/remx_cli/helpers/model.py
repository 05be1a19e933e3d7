"""A model that is ready to predict: which variables are inputs, and which shapes they take."""

import argparse
import difflib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet import symbol as sym
from mxnet.context import cpu
from mxnet.symbol.composition import abridged
from mxnet.symbol.inference import Interface
from mxnet.symbol.nodes import ordered
from mxnet.util import set_np_shape
from mxnet.visualization.network import Network
from remx.core.dtypes import as_dtype, is_floating
from remx.core.errors import MXNetError
from remx.core.types import PartialType, Shape
from remx_cli.helpers.arguments import named_shape
from remx_cli.helpers.checkpoint import Files, add_file_arguments, locate, read_arrays
from remx_cli.helpers.onnx_file import Declared, read_onnx
from remx_cli.helpers.output import shapes_text

Shapes = Mapping[str, Shape]
Arrays = Mapping[str, np.ndarray]


def add_model_arguments(parser: argparse.ArgumentParser, positional: bool = True) -> None:
    if positional:
        about = "an .onnx file; or a checkpoint's prefix, its folder, or either of its files"
        parser.add_argument("model", metavar="MODEL", help=about)
    add_file_arguments(parser)
    parser.add_argument(
        "--shape",
        type=named_shape,
        action="append",
        default=[],
        metavar="[NAME=]1x3x224x224",
        help="an input's shape; repeat it for several (default: inferred where possible)",
    )
    parser.add_argument(
        "--layer",
        action="append",
        default=[],
        metavar="NAME",
        help="take this layer's output instead of the model's; repeat it for several",
    )


def load_model(options: argparse.Namespace) -> "Model":
    """The model that `add_model_arguments` asked for, which must have both its files."""
    files = locate(options.model, options)
    if files.params is None:
        raise MXNetError(f"there is no {files.prefix}-NNNN.params; name the file with --params")
    model = Model(files, options.layer)
    if model.missing:
        raise MXNetError(f"{files.params} has no values for {abridged(model.missing)}")
    return model


class Model:
    """`inputs` are for the user to give. Labels, which predictions do not read, are zeros."""

    def __init__(self, files: Files, layers: list[str]) -> None:
        if files.graph is None:
            raise MXNetError(
                f"there is no {files.prefix}-symbol.json for {files.params}; "
                "a Gluon block writes both files with export()"
            )
        self.files = files
        self.declared: Declared = {}
        if files.is_onnx:
            self._read_onnx(files.graph, layers)
        else:
            self._read_checkpoint(files.graph, files.params, layers)

    def _take(self, symbol: sym.Symbol, layers: list[str], np_shape: bool) -> dict[str, None]:
        """Gives the names of the variables."""
        self.symbol = sym.Group([_layer(symbol, name) for name in layers]) if layers else symbol
        self.interface = Interface(self.symbol, np_shape)
        self.nodes = ordered(self.symbol._heads)
        self.outputs = self.symbol.list_outputs()
        return dict.fromkeys(self.symbol.list_inputs())

    def _read_onnx(self, path: Path, layers: list[str]) -> None:
        file = read_onnx(path)
        variables, self.saved_by = self._take(file.symbol, layers, False), file.producer
        self.arrays = {name: x for name, x in file.arrays.items() if name in variables}
        self.inputs = [name for name in file.inputs if name in variables]
        self.declared = {name: x for name, x in file.declared.items() if name in variables}
        self.outputs = self.outputs if layers else file.outputs
        self.labels: set[str] = set()
        self.missing: list[str] = []

    def _read_checkpoint(self, graph: Path, params: Path | None, layers: list[str]) -> None:
        symbol = sym.load(graph)
        about = json.loads(graph.read_bytes(), strict=False).get("attrs", {})
        np_shape = bool(about.get("is_np_shape", [0, 0])[1])
        self.saved_by = _release(about.get("mxnet_version", [0, None])[1])
        if np_shape:
            set_np_shape(True)
            symbol = sym.load(graph)
        variables = self._take(symbol, layers, np_shape)
        stored = {} if params is None else read_arrays(params)
        weights = {node.name for node in Network(self.symbol, None).weights}
        self.labels = self._labels(weights)
        # Some checkpoints hold the last training batch too.
        ignored = {"data", *self.labels}
        self.arrays = {n: stored[n] for n in variables if n in stored and n not in ignored}
        absent = [name for name in variables if name not in self.arrays]
        self.missing = [name for name in absent if name in weights]
        self.inputs = [name for name in absent if name not in weights and name not in self.labels]

    def _labels(self, weights: set[str]) -> set[str]:
        read = {node.name for node, _ in self.symbol._heads}
        for node in self.nodes:
            if node.op is not None:
                for role, (source, _) in zip(node.op.input_names(), node.inputs):
                    if not (node.op.loss_head and role == "label"):
                        read.add(source.name)
        return {node.name for node in self.nodes if node.op is None} - read - weights

    def types(self, shapes: Shapes) -> dict[str, PartialType]:
        """Every variable's type, or an MXNetError if the inputs cannot have these shapes."""
        known = {name: array.shape for name, array in self.arrays.items()} | dict(shapes)
        dtypes = {name: as_dtype(array.dtype) for name, array in self.arrays.items()}
        by_name = self.interface.by_name
        try:
            found = self.interface.complete(by_name(known), by_name(dtypes), {})
        except MXNetError as error:
            raise MXNetError(f"the model cannot take {shapes_text(shapes)}: {error}") from None
        return {value.name: found[value] for value in self.interface.variables.values()}

    def accepts(self, shapes: Shapes) -> bool:
        try:
            self.types(shapes)
        except MXNetError:
            return False
        return True

    def random_inputs(self, shapes: Shapes) -> dict[str, np.ndarray]:
        """From 0 to 1, which suits images, and as indices picks the first row."""
        rng, types = np.random.default_rng(0), self.types(shapes)
        dtypes: dict[str, Any] = {name: types[name].dtype for name in self.inputs}
        return {
            name: (rng.random(shapes[name]) * (1 if is_floating(dtype) else 2)).astype(dtype)
            for name, dtype in dtypes.items()
        }

    def predictor(self, shapes: Shapes) -> Callable[[Arrays], list[np.ndarray]]:
        """A function from inputs of these shapes to the outputs."""
        values = self.arrays | {
            name: nd.zeros(type_.shape, dtype=type_.dtype)
            for name, type_ in self.types(shapes).items()
            if name not in self.arrays
        }
        states = {name: values[name] for name in self.symbol.list_auxiliary_states()}
        arguments = {name: values[name] for name in self.symbol.list_arguments()}
        executor = self.symbol.bind(cpu(), arguments, grad_req="null", aux_states=states)

        def predict(inputs: Arrays) -> list[np.ndarray]:
            for name, array in inputs.items():
                values[name][:] = array
            return [output.asnumpy() for output in executor.forward()]

        return predict


def _release(version: int | None) -> str:
    if version is None:
        return "0.8 or older"
    return f"{version // 10000}.{version // 100 % 100}.{version % 100}"


def _layer(symbol: sym.Symbol, name: str) -> sym.Symbol:
    internals = symbol.get_internals()
    names = internals.list_outputs()
    for spelling in (name, f"{name}_output", f"{name}_output0"):
        if spelling in names:
            return internals[names.index(spelling)]
    similar = difflib.get_close_matches(f"{name}_output", names)
    advice = f"did you mean {' or '.join(similar)}?" if similar else "`remx inspect` lists them"
    raise MXNetError(f"the model has no layer {name!r}; {advice}")
