"""An .onnx file in the place of a checkpoint."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mxnet.ndarray import NDArray
from mxnet.onnx import import_model
from mxnet.symbol import Symbol
from remx.core.types import Shape
from remx.formats.onnx.model_import import data_inputs, load_model

# For each input whose rank is known, its axes: a length, or the name of one that may vary.
Declared = Mapping[str, tuple[int | str, ...]]
# What such an axis is taken for, unless it is the batch: an image's side, or a sequence's length.
_SIDES, _LENGTHS = (224, 48, 512, 640), (128, 512, 16000, 16)


class OnnxFile(NamedTuple):
    symbol: Symbol
    arrays: dict[str, NDArray]
    inputs: list[str]
    outputs: list[str]
    declared: Declared
    producer: str


def read_onnx(path: Path) -> OnnxFile:
    symbol, arguments, states = import_model(path)
    model = load_model(path)
    inputs = data_inputs(model)
    return OnnxFile(
        symbol,
        arguments | states,
        [x.name for x in inputs],
        [x.name for x in model.graph.output],
        {x.name: _axes(x) for x in inputs if x.type.tensor_type.HasField("shape")},
        f"{model.producer_name} {model.producer_version}".strip() or "an unnamed program",
    )


def _axes(described: Any) -> tuple[int | str, ...]:
    def axis(number: int, dim: Any) -> int | str:
        if dim.dim_value > 0:
            return dim.dim_value
        # Some exporters write "?" for every axis that varies.
        return dim.dim_param if dim.dim_param.strip("?") else f"{described.name}[{number}]"

    return tuple(axis(*x) for x in enumerate(described.type.tensor_type.shape.dim)) or (1,)


def likely_shapes(declared: Declared, given: Mapping[str, Shape]) -> Iterator[dict[str, Shape]]:
    """For the inputs that are not given. Axes of one name have one length, and a batch is 1."""
    lengths: dict[int | str, int] = {}
    for number, axes in enumerate(declared.values()):
        # A recurrent state comes after the data, and has its layers before its batch.
        leading = axes[:-1][: 2 if number else 1]
        lengths.update([(axis, 1) for axis in leading if isinstance(axis, str)][:1])
    for name, shape in given.items():
        lengths.update(zip(declared.get(name, ()), shape))

    def filled(axes: tuple[int | str, ...], otherwise: int) -> Shape:
        return tuple(x if isinstance(x, int) else lengths.get(x, otherwise) for x in axes)

    for side, length in (*zip(_SIDES, _LENGTHS), (1, 1)):
        yield {
            name: filled(axes, side if len(axes) > 3 else length)
            for name, axes in declared.items()
            if name not in given
        }
