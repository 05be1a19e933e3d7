"""Reads an ONNX file as a symbol's graph and its parameters."""

import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.core.dtypes import as_dtype
from remx.core.errors import MXNetError
from remx.core.types import Shape
from remx.formats.onnx import Inexpressible, from_onnx, library  # noqa: F401
from remx.formats.onnx.importer import TRIALS, Importer, Traced, constant, converters, known
from remx.formats.symbol_json import GraphRecord

_OLDEST_OPSET = 7
_STANDARD = ("", "ai.onnx")
# Their results' shapes depend on their inputs' values, so they are not shape arithmetic.
_SIZED_BY_VALUES = {"ConstantOfShape", "Expand", "Range", "Tile"}
_LONGEST_SHAPE = 64
# Ways to make trial sizes of small numbers: a leap in the last trial, an offset and a factor.
_SIZINGS = ((5000, 0, 1), (0, 0, 1), (0, 224, 1), (0, 0, 32))


class Imported(NamedTuple):
    graph: GraphRecord
    parameters: dict[str, np.ndarray]


def load_model(path: str | os.PathLike[str], weights: bool = True) -> Any:
    onnx = library()
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(os.fspath(path), format="protobuf", load_external_data=weights)
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise MXNetError(f"{path} is not a whole ONNX model: {error}") from None
    if not model.graph.output or not model.opset_import:
        raise MXNetError(f"{path} is not a whole ONNX model: it has no outputs or no opset")
    return model


def data_inputs(model: Any) -> list[Any]:
    """Old models list their weights among the inputs."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [x for x in model.graph.input if x.name not in weights]


def read_model(model: Any) -> Imported:
    opset = next((x.version for x in model.opset_import if x.domain in _STANDARD), 0)
    if opset < _OLDEST_OPSET:
        raise Inexpressible(
            f"opset {opset} is too old; the oldest that remx reads is {_OLDEST_OPSET}"
        )
    to_array = library().numpy_helper.to_array
    try:
        weights = {x.name: constant(to_array(x), name=x.name) for x in model.graph.initializer}
    except (ValueError, TypeError, KeyError) as error:
        raise MXNetError(f"the model has a weight that cannot be read: {error}") from None
    failures: list[MXNetError] = []
    for shapes in _trial_shapes(data_inputs(model)):
        try:
            return _converted(model, opset, weights, shapes)
        except MXNetError as error:  # the model may not take these sizes
            # Rounder sizes could hide what cannot be expressed; only the first, huge ones cause it.
            if failures and isinstance(error, Inexpressible):
                raise
            failures.append(error)
    raise failures[0]


def _trial_shapes(inputs: Sequence[Any]) -> Iterator[dict[str, list[Shape]]]:
    """Sizes for the dynamic axes: first of any magnitude and unrelated, then ever more ordinary."""
    for x in inputs:
        if not x.type.tensor_type.HasField("shape"):
            raise Inexpressible(f"the input {x.name!r} must be a tensor with a declared shape")
    dims = {x.name: x.type.tensor_type.shape.dim for x in inputs}
    for by_position in (False, True):
        for leap, offset, factor in _SIZINGS:
            labels: dict[Any, int] = {}
            shapes = {}
            for name, declared in dims.items():
                axes = []
                for axis, dim in enumerate(declared):
                    if dim.dim_value > 0:
                        axes.append([dim.dim_value] * TRIALS)
                        continue
                    label = axis if by_position else dim.dim_param or (name, axis)
                    k = labels.setdefault(label, len(labels))
                    # Scattered, so that no axis looks like a multiple or a shift of another.
                    sizes = [2 + (7 * k + 11 * t * (k + 1) + t * t) % 29 for t in range(TRIALS)]
                    sizes[-1] += leap
                    axes.append([size * factor + offset for size in sizes])
                shapes[name] = [tuple(sizes[t] for sizes in axes) for t in range(TRIALS)]
            yield shapes
            if not labels:
                return


def _converted(
    model: Any, opset: int, weights: Mapping[str, Traced], shapes: Mapping[str, list[Shape]]
) -> Imported:
    G, tensors = Importer(opset, [*weights, *shapes]), dict(weights)
    for x in data_inputs(model):
        dtype = library().helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type)
        tensors[x.name] = G.input(x.name, shapes[x.name], as_dtype(dtype))
    used = {name for node in model.graph.node for name in node.input}
    used.update(x.name for x in model.graph.output)
    for node in model.graph.node:
        G.scope, G.output_count = next(iter(node.output), ""), len(node.output)
        where = f"cannot import {node.op_type} at node {node.name or G.scope!r}"
        missing = [name for name in node.input if name and name not in tensors]
        if missing:
            raise MXNetError(f"{where}: nothing before it gives {missing[0]!r}")
        try:
            results = _results(G, node, [tensors[name] if name else None for name in node.input])
        except Inexpressible as error:
            raise Inexpressible(f"{where}: {error}") from None
        except (MXNetError, ValueError, IndexError, ZeroDivisionError) as error:
            raise MXNetError(f"{where}: {error}") from error
        for name in node.output[len(results) :]:
            if name and name in used:
                raise Inexpressible(f"{where}: remx has no equivalent of its output {name!r}")
        tensors.update(zip(node.output, results))
    heads = []
    for x in model.graph.output:
        if x.name not in tensors:
            raise MXNetError(f"no node of the model gives its output {x.name!r}")
        heads.append(G.reference(tensors[x.name]))
    return Imported(GraphRecord(G.nodes, heads, False), G.parameters)


def _results(G: Importer, node: Any, inputs: list[Any]) -> list[Traced]:
    if node.domain not in _STANDARD:
        raise Inexpressible(f"remx has no operators of the domain {node.domain}")
    attributes = {x.name: _attribute(x) for x in node.attribute}
    folded = _folded(node, G.opset, inputs)
    if folded is not None:
        return folded
    if node.op_type not in converters:
        raise Inexpressible("remx has no equivalent of it")
    converter = converters[node.op_type]
    try:
        inspect.signature(converter).bind(G, *inputs, **attributes)
    except TypeError as error:
        raise Inexpressible(f"remx does not know this form of it ({error})") from None
    results = converter(G, *inputs, **attributes)
    return [results] if isinstance(results, Traced) else results


def _attribute(attribute: Any) -> Any:
    onnx = library()
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.type in (attribute.GRAPH, attribute.GRAPHS):
        raise Inexpressible("remx does not import control flow")
    if attribute.type == attribute.TENSOR:
        return onnx.numpy_helper.to_array(value)
    if attribute.type == attribute.STRINGS:
        return [text.decode() for text in value]
    return value.decode() if attribute.type == attribute.STRING else value


def _folded(node: Any, opset: int, inputs: Sequence[Traced | None]) -> list[Traced] | None:
    """The results of a node that reads only constants and shapes."""
    given = {name: x for name, x in zip(node.input, inputs) if x is not None}
    is_random = node.op_type.startswith(("Random", "Bernoulli", "Multinomial", "Dropout"))
    if is_random or node.op_type in ("Constant", "Identity"):
        return None
    if not all(x.values for x in given.values()):
        return None
    is_constant = all(x.is_constant for x in given.values())
    is_large = any(x.values[0].size > _LONGEST_SHAPE for x in given.values())
    if not is_constant and (is_large or node.op_type in _SIZED_BY_VALUES):
        return None
    from onnx.reference import ReferenceEvaluator

    helper = library().helper
    ends = ([helper.make_empty_tensor_value_info(n) for n in x if n] for x in (given, node.output))
    try:
        evaluator = ReferenceEvaluator(helper.make_graph([node], "node", *ends), opsets={"": opset})
        trials = [
            evaluator.run(None, {name: x.values[trial] for name, x in given.items()})
            for trial in range(1 if is_constant else TRIALS)
        ]
    except Exception:  # it raises all kinds; the converter does the work or gives the reason
        return None
    if not all(isinstance(x, np.ndarray | np.generic) for x in trials[0]):
        return None
    results = [constant(x[0]) if is_constant else known(x) for x in zip(*trials)]
    return results if all(len(set(x.shapes)) == 1 for x in results) else None
