"""Reads an ONNX file as a symbol's graph and its parameters."""

import os
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from remx.core.collector import collector_paused
from remx.core.errors import MXNetError
from remx.core.types import UNKNOWN
from remx.formats.models.symbol_json import GraphRecord
from remx.formats.onnx import Inexpressible, library
from remx.formats.onnx.importing.importer import LOST, Importer
from remx.formats.onnx.importing.protos import dtype_of
from remx.formats.onnx.importing.schemas import standard_opset

_OLDEST_OPSET = 7


class Imported(NamedTuple):
    graph: GraphRecord
    parameters: dict[str, np.ndarray]


def load_model(path: str | os.PathLike[str]) -> Any:
    """Without the weights that other files hold."""
    onnx = library()
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(os.fspath(path), format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise MXNetError(f"{path} is not a whole ONNX model: {error}") from None
    if not model.graph.output or not model.opset_import:
        raise MXNetError(f"{path} is not a whole ONNX model: it has no outputs or no opset")
    return model


def data_inputs(model: Any) -> list[Any]:
    """Old models list their weights among the inputs."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [x for x in model.graph.input if x.name not in weights]


@collector_paused()
def read_model(path: str | os.PathLike[str]) -> Imported:
    model = load_model(path)
    if 0 < (opset := standard_opset(model)) < _OLDEST_OPSET:
        raise Inexpressible(
            f"opset {opset} is too old; the oldest that remx reads is {_OLDEST_OPSET}"
        )
    importer = Importer(model, Path(os.fsdecode(path)).parent)
    inputs = {x.name: _input(importer, x) for x in data_inputs(model)}
    results, G = importer.results(model.graph, ChainMap(inputs)), importer.G
    if importer.refusals:
        raise Inexpressible(_listed(importer.refusals))
    heads = []
    for described, x in zip(model.graph.output, results):
        G.scope, source = described.name, G.reference(x)
        if x.shape is None:  # this view gives a scalar the shape that it has in the user's mode
            source = G.Reshape(G.tensor((1,), x.dtype, source), shape=[-2]).payload
        heads.append(source)
    return Imported(G.graphs([heads])[0][0], G.parameters)


def _input(importer: Importer, described: Any) -> Any:
    """Only its rank is taken, so that the symbol is right at sizes that the model does not declare."""
    tensor = described.type.tensor_type
    shape = (UNKNOWN,) * len(tensor.shape.dim) if tensor.HasField("shape") else None
    try:
        if not described.type.HasField("tensor_type"):
            raise Inexpressible("it is not a tensor")
        return importer.G.variable(described.name, shape, dtype_of(tensor.elem_type))
    except Inexpressible as error:
        importer.refuse(f"the input {described.name!r}", error)
        return LOST


def _listed(refusals: Mapping[tuple[str, str], list[str]]) -> str:
    lines = []
    for (what, cause), places in refusals.items():
        nodes = list(dict.fromkeys(places))
        first = f" at node {nodes[0]!r}" if nodes else ""
        others = f" and {len(nodes) - 1} more" if len(nodes) > 1 else ""
        lines.append(f"cannot import {what}{first}{others}: {cause}")
    return "\n".join(lines)
