"""Works out the shapes of a model's inputs, which its files do not usually record."""

import json
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from mxnet.symbol.composition import abridged
from remx.core.errors import MXNetError
from remx.core.types import UNKNOWN, Shape, is_known
from remx_cli.helpers.model import Model, Shapes
from remx_cli.helpers.onnx_file import likely_shapes
from remx_cli.helpers.output import shape_text, shapes_text

# The usual sizes of images, the commonest first.
_SIDES = (224, 112, 299, 227, 256, 128, 96, 64, 48, 32, 28, 24, 12, 100, 160, 320, 416, 512, 640)
_SIZES = (*((side, side) for side in _SIDES[:2]), (112, 96), *((side, side) for side in _SIDES[2:]))


def named(model: Model, given: Sequence[tuple[str, Shape]]) -> dict[str, Shape]:
    """The `--shape` options by input. Those without a name go to the other inputs in order."""
    shapes = {name: shape for name, shape in given if name}
    rest = [name for name in model.inputs if name not in shapes]
    unnamed = [shape for name, shape in given if not name]
    if len(unnamed) > len(rest) or not shapes.keys() <= {*model.inputs, *model.labels}:
        raise MXNetError(f"--shape does not match the model's inputs: {abridged(model.inputs)}")
    return shapes | dict(zip(rest, unnamed))


def input_shapes(
    model: Model, given: Sequence[tuple[str, Shape]], quiet: bool = False
) -> dict[str, Shape]:
    """A shape for every input: given, recorded, or else guessed with a warning."""
    shapes = recorded(model) | named(model, given)
    shapes |= _along_declared_axes(model, shapes, quiet)
    open_inputs = [name for name in model.inputs if name not in shapes]
    if open_inputs and not model.accepts(shapes):
        first = open_inputs[0]
        guess = next((x for x in _guesses(model) if model.accepts(shapes | {first: x})), None)
        if guess is None:
            options = " ".join(f"--shape {name}=..." for name in open_inputs[:6])
            raise MXNetError(
                f"cannot infer the shape of {abridged(open_inputs)}; give {options}, with the "
                "batch axis, as in 1x3x224x224. For a training graph, --layer cuts off the loss"
            )
        if len(guess) > 2 and not quiet:
            advice = "--shape gives another"
            warnings.warn(f"assuming that {first} is {shape_text(guess)}; {advice}", stacklevel=1)
        shapes[first] = guess
    types = model.types(shapes)
    found = {name: types[name].shape or () for name in model.inputs}
    return found | {name: shape for name, shape in shapes.items() if name not in found}


def _along_declared_axes(model: Model, shapes: Shapes, quiet: bool) -> dict[str, Shape]:
    """For the other inputs of an ONNX model."""
    likely = list(likely_shapes(model.declared, shapes))
    if all(x == likely[0] for x in likely):
        return likely[0]
    guess = next((x for x in likely if model.accepts({**shapes, **x})), {})
    if guess and not quiet:
        warnings.warn(f"assuming {shapes_text(guess)}; --shape gives others", stacklevel=1)
    return guess


def recorded(model: Model) -> dict[str, Shape]:
    """What the model declares, or the files of SageMaker and the MXNet Model Server."""
    if model.files.is_onnx:
        # An axis that varies may have the name of one that the user gives.
        is_single = len(model.inputs) == 1
        fixed = [x for x, axes in model.declared.items() if str not in map(type, axes[is_single:])]
        return next(likely_shapes({name: model.declared[name] for name in fixed}, {}))
    found = {}
    for value in model.interface.variables.values():
        if shape := value.type.shape:
            found[value.name] = (1, *shape[1:]) if shape[0] is UNKNOWN else shape
    prefix = model.files.prefix
    for path in (Path(f"{prefix}-shapes.json"), Path(prefix).parent / "signature.json"):
        if path.is_file():
            try:
                listed = json.loads(path.read_bytes())
                for entry in listed["inputs"] if isinstance(listed, dict) else listed:
                    name = entry.get("name") or entry["data_name"]
                    batch, *rest = map(int, entry.get("shape") or entry["data_shape"])
                    found[name] = (batch or 1, *(size or UNKNOWN for size in rest))
            except (ValueError, LookupError, TypeError, AttributeError):
                warnings.warn(f"cannot read input shapes from {path}", stacklevel=1)
    found = {name: found[name] for name in model.inputs if is_known(found.get(name))}
    # The batch size is only that of training.
    single = {name: (1, *shape[1:]) for name, shape in found.items()}
    return single if single and model.accepts(single) else found


def _guesses(model: Model) -> Iterator[Shape]:
    """Shapes that suit the first layer with weights."""
    for node in model.nodes:
        if node.op is None or "weight" not in node.op.input_names():
            continue
        title = node.op.title()
        weight = model.arrays.get(node.inputs[node.op.input_names().index("weight")][0].name)
        if title == "FullyConnected" and weight is not None:
            yield (1, weight.shape[-1])
        if title != "Embedding":
            stored = () if weight is None or weight.ndim != 4 else weight.shape[1:2]
            for channels in dict.fromkeys((*stored, 3, 1)):
                yield from ((1, channels, *size) for size in _SIZES)
                yield from ((1, *size, channels) for size in _SIZES)
        return
