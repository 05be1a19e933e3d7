"""`remx inspect` for a model, or for either of a checkpoint's files alone."""

import argparse
import math
import warnings

from mxnet.symbol.inference import Interface
from mxnet.symbol.nodes import SymbolNode
from remx.core.dtypes import as_dtype
from remx.core.errors import MXNetError
from remx.core.types import UNKNOWN, Shape, is_known
from remx_cli.helpers.checkpoint import Files, locate, read_arrays
from remx_cli.helpers.model import Model
from remx_cli.helpers.output import Report, shape_text, shapes_text, table
from remx_cli.helpers.shape_inference import input_shapes


def describe(options: argparse.Namespace) -> Report:
    files = locate(options.file, options)
    if files.graph is None and not (options.shape or options.layer):
        return _arrays(files)
    model = Model(files, options.layer)
    if files.params and model.missing:
        lacking = f"{len(model.missing)} parameters, such as {model.missing[0]}"
        warnings.warn(f"{files.params} lacks {lacking}", stacklevel=1)
    try:
        given = input_shapes(model, options.shape)
    except MXNetError as error:
        if options.shape:
            raise
        warnings.warn(str(error), stacklevel=1)
        given = {}
    internals = model.symbol.get_internals()
    interface = Interface(internals, model.interface.np_shape)
    known = {name: array.shape for name, array in model.arrays.items()} | given
    found = interface.shapes(interface.by_name(known))
    shapes = {head: found[value] for head, value in zip(internals._heads, interface.outputs)}
    weights = {*model.arrays, *model.missing}
    uncounted = {node for node in model.nodes if node.op is None and node.name in weights}
    states = set(model.symbol.list_auxiliary_states())

    def size(node: SymbolNode) -> int:
        return math.prod(shapes[node, 0] or ()) if is_known(shapes[node, 0]) else 0

    totals = {"parameters": 0, "auxiliary": 0}
    for node in uncounted:
        totals["auxiliary" if node.name in states else "parameters"] += size(node)
    layers = []
    for node in model.nodes:
        if node.op is not None:
            own = [x for x, _ in node.inputs if x.op is None and x.name in weights]
            layers.append(
                {
                    "name": node.name,
                    "operator": node.op.title(),
                    "outputs": [_plain(shapes[output]) for output in node.outputs()],
                    "arrays": {x.name: _plain(shapes[x, 0]) for x in own},
                    # A shared array counts at its first use.
                    "parameters": sum(size(x) for x in {*own} & uncounted if x.name not in states),
                }
            )
            uncounted.difference_update(own)
    return {
        "kind": "model",
        "graph": str(files.graph),
        "params": files.params and str(files.params),
        "saved_by": model.saved_by,
        "format": "onnx" if files.is_onnx else "mxnet",
        "inputs": {name: given.get(name) for name in model.inputs},
        "labels": sorted(model.labels),
        "outputs": {n: _plain(shapes[x]) for n, x in zip(model.outputs, model.symbol._heads)},
        "layers": layers,
        **totals,
    }


def _plain(shape: Shape | None) -> list[int | None] | None:
    return None if shape is None else [None if size is UNKNOWN else size for size in shape]


def _arrays(files: Files) -> Report:
    assert files.params is not None
    arrays = read_arrays(files.params)
    return {
        "kind": "arrays",
        "params": str(files.params),
        "arrays": {
            name: {"shape": x.shape, "dtype": as_dtype(x.dtype).name, "stype": x.stype}
            for name, x in arrays.items()
        },
        "parameters": sum(math.prod(x.shape) for x in arrays.values()),
    }


def show(report: Report) -> str:
    if report["kind"] == "arrays":
        arrays = [
            (name, x["dtype"], x["stype"], shape_text(x["shape"]), math.prod(x["shape"]))
            for name, x in report["arrays"].items()
        ]
        total = f"{report['params']}: {len(arrays):,} arrays, {report['parameters']:,} values"
        return f"{table(('array', 'dtype', 'storage', 'shape', 'values'), arrays)}\n\n{total}"
    layers = [
        (x["name"], x["operator"], " ".join(map(shape_text, x["outputs"][:3])), x["parameters"])
        for x in report["layers"]
    ]
    maker = "MXNet " * (report["format"] == "mxnet")
    return "\n".join(
        [
            table(("layer", "operator", "output", "parameters"), layers),
            "",
            f"graph       {report['graph']}, from {maker}{report['saved_by']}",
            f"weights     {report['params'] or 'not found'}",
            f"inputs      {shapes_text(report['inputs'])}",
            f"outputs     {shapes_text(report['outputs'])}",
            f"parameters  {report['parameters']:,}, and {report['auxiliary']:,} auxiliary values",
        ]
    )
