"""The text in an `_onnx` node: ONNX nodes as a JSON list, of which the last gives the results.

A node's inputs are positions in the list of all values: the `_onnx` node's inputs, and then each
earlier node's outputs. Symbol files hold this text, so its form must stay readable.
"""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.core.dtypes import as_dtype, is_floating
from remx.formats.onnx.importing.converters import Step, converters
from remx.formats.onnx.importing.traced import MOST_SIZES, Traced


class Line(NamedTuple):
    step: Step
    inputs: Sequence[int | None]


class Application(NamedTuple):
    """A node with its inputs."""

    step: Step
    inputs: Sequence[Traced | None]


def written(last: Application) -> tuple[str, list[Traced]]:
    """The program for a node and the arithmetic on shapes behind it, and the tensors that it reads."""
    tensors: dict[int, Traced] = {}
    lines: list[tuple[Step, list[Any]]] = []
    # Positions among the lines' outputs.
    firsts: dict[int, int] = {}

    def add(step: Step, inputs: list[Any]) -> int:
        lines.append((step, inputs))
        return sum(earlier.output_count for earlier, _ in lines[:-1])

    def located(x: Traced | None, is_read: bool) -> Any:
        if x is None:
            return None
        if x.derivation is not None:
            node, index = x.derivation
            if id(node) not in firsts:
                firsts[id(node)] = add(node.step, [located(y, True) for y in node.inputs])
            return firsts[id(node)] + index
        if x.is_constant and _is_short(x) and (is_read or not _may_be_trained(x)):
            return add(Step("Constant", last.step.opset, {"value": x.value}), [])
        return tensors.setdefault(id(x), x)

    known = converters()[last.step.kind].known_positions
    add(last.step, [located(x, i in known) for i, x in enumerate(last.inputs)])
    order = {key: position for position, key in enumerate(tensors)}

    def position(x: Any) -> int | None:
        return None if x is None else x + len(order) if type(x) is int else order[id(x)]

    return as_text([Line(step, list(map(position, x))) for step, x in lines]), list(
        tensors.values()
    )


def as_text(lines: Sequence[Line]) -> str:
    listed = [{**step._asdict(), "inputs": inputs} for step, inputs in lines]
    return json.dumps(listed, default=_spelt, separators=(",", ":"))


def _is_short(x: Traced) -> bool:
    """Zero points that are all 0 count too. As a parameter, every call would subtract them."""
    return x.size <= MOST_SIZES or (x.ndim == x.dtype.itemsize == 1 and not x.value.any())


def _may_be_trained(x: Traced) -> bool:
    return is_floating(x.dtype) and x.ndim > 0 and x.size > 0


def _spelt(array: np.ndarray) -> dict[str, Any]:
    return {"dtype": array.dtype.name, "shape": array.shape, "values": array.ravel().tolist()}


def _with_array(entry: dict[str, Any]) -> Any:
    if entry.keys() != {"dtype", "shape", "values"}:
        return entry
    return np.array(entry["values"], as_dtype(entry["dtype"])).reshape(entry["shape"])


def parsed(text: str) -> list[Line]:
    return [
        Line(Step(*map(entry.__getitem__, Step._fields)), entry["inputs"])
        for entry in json.loads(text, object_hook=_with_array)
    ]
