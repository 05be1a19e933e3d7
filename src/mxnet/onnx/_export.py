"""Exports a symbol and its parameters."""

import logging
import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray, symbol
from mxnet.symbol.lowering import lower
from mxnet.symbol.translation import casts_to_bfloat16, without_casts
from remx.core.dtypes import as_dtype
from remx.core.errors import MXNetTypeError, MXNetValueError
from remx.core.types import TensorType
from remx.formats.onnx import library
from remx.formats.onnx.model_export import build_model, prediction_nodes, save_model
from remx.formats.onnx.support import supported_operators
from remx.formats.onnx.writer import OPSET
from remx.graph.ir import Graph
from remx.graph.op import Mode
from remx.runtime.state import state
from remx.transforms import onnx_layers  # noqa: F401


def export_model(
    sym: Any,
    params: Any,
    in_shapes: Any = None,
    in_types: Any = np.float32,
    onnx_file_path: Any = "model.onnx",
    verbose: bool = False,
    dynamic: bool = False,
    dynamic_input_shapes: Any = None,
    run_shape_inference: bool = False,
    input_type: Any = None,
    input_shape: Any = None,
) -> Any:
    """Writes what `sym` predicts as an ONNX model, and returns the path.

    `sym` and `params` are a Symbol and a dict of arrays, or their files. The inputs are the
    variables without a parameter, in the order of `list_inputs()`; loss heads' labels are left out.
    `in_shapes` and `in_types` describe them, in lists or by name. With `dynamic`, the axes that are
    None or a name in `dynamic_input_shapes` take any size; by default, each input's first axis does.
    `run_shape_inference` also stores the shapes of the inner tensors. `input_shape` and `input_type`
    are the older names of `in_shapes` and `in_types`.
    """
    onnx = library()
    sym = symbol.load(os.fspath(sym)) if isinstance(sym, str | os.PathLike) else sym
    if not isinstance(sym, symbol.Symbol):
        raise MXNetValueError(f"sym must be a Symbol or its file, not {type(sym).__name__}")
    if casts_to_bfloat16(sym._heads):  # ONNX's convolution does not take it
        sym = sym._like(without_casts(sym._heads))
    program = lower(sym, Mode(training=False, np_shape=state.mode.np_shape))
    whole = program.graph
    graph = Graph(whole.inputs, whole.nodes, whole.outputs[: program.result_count])
    variables = whole.inputs[: len(whole.inputs) - program.seeds]
    arrays = _arrays(params, {value.name for value in variables})
    used = {*graph.outputs, *(value for node in prediction_nodes(graph) for value in node.inputs)}
    free = list(dict.fromkeys(value.name for value in variables if value.name not in arrays))
    names = list(dict.fromkeys(v.name for v in variables if v in used and v.name not in arrays))

    shapes = _by_input(in_shapes if input_shape is None else input_shape, "in_shapes", names, free)
    dtypes = in_types if input_type is None else input_type
    if not isinstance(dtypes, list | tuple | Mapping):
        dtypes = [dtypes] * len(names)
    dtypes = _by_input(dtypes, "in_types", names, free)
    inputs = {
        name: TensorType(_shape(name, shapes[name]), as_dtype(dtypes[name])) for name in names
    }
    axes = {name: {0: "batch"} for name in names if dynamic}
    if dynamic_input_shapes is not None:
        if not dynamic:
            raise MXNetValueError("dynamic_input_shapes needs dynamic=True")
        patterns = _by_input(dynamic_input_shapes, "dynamic_input_shapes", names, free)
        axes = {name: _dynamic_axes(name, patterns[name], inputs[name].shape) for name in names}

    outputs = [name.removesuffix("_output") for name in sym.list_outputs()]
    model = build_model(graph, inputs, axes, arrays, outputs)
    if run_shape_inference:
        model = onnx.shape_inference.infer_shapes(model)
    save_model(model, onnx_file_path)
    if verbose:
        for node in model.graph.node:
            logging.info("%s = %s(%s)", ", ".join(node.output), node.op_type, ", ".join(node.input))
        logging.info("Saved the ONNX model as %s", onnx_file_path)
    return onnx_file_path


def get_operator_support(opset_version: int | None = None) -> list[str]:
    """The names of the operators that `export_model` converts, apart from those of `mx.np`."""
    if opset_version is not None and opset_version < OPSET:
        raise MXNetValueError(f"remx writes opset {OPSET}, not {opset_version}")
    return supported_operators()


def _arrays(params: Any, wanted: set[str]) -> dict[str, np.ndarray]:
    if isinstance(params, str | os.PathLike):
        params = ndarray.load(os.fspath(params)) or {}
    groups = params if isinstance(params, list | tuple) else [params]  # arguments, then states
    if not all(isinstance(group, Mapping) for group in groups):
        raise MXNetValueError("params must be a dict of arrays by name, or a file that holds one")
    arrays = {}
    for group in groups:
        for key, value in group.items():
            name = key[4:] if key.startswith(("arg:", "aux:")) else key
            if name in wanted:
                arrays[name] = value.asnumpy() if hasattr(value, "asnumpy") else np.asarray(value)
    return arrays


def _by_input(given: Any, what: str, names: list[str], with_labels: list[str]) -> Mapping[str, Any]:
    if isinstance(given, Mapping):
        if set(names) <= set(given) <= set(with_labels):
            return given
    elif isinstance(given, Sequence) and len(given) in (len(names), len(with_labels)):
        return dict(zip(names if len(given) == len(names) else with_labels, given))
    raise MXNetValueError(
        f"{what} must have an entry for each variable without a parameter "
        f"({', '.join(names) or 'none'}), but is {given!r}"
    )


def _shape(name: str, given: Any) -> tuple[int, ...]:
    try:
        shape = tuple(map(operator.index, given))
    except TypeError:
        raise MXNetTypeError(f"the shape of {name} must hold integers, not {given!r}") from None
    if min(shape, default=1) < 1:
        raise MXNetValueError(f"the shape of {name} must hold positive sizes, not {shape}")
    return shape


def _dynamic_axes(name: str, pattern: Any, shape: tuple[int, ...]) -> dict[int, str]:
    dims = list(pattern) if isinstance(pattern, list | tuple) else [pattern]
    axes = {
        axis: dim or f"{name}_{axis}"
        for axis, dim in enumerate(dims)
        if dim is None or isinstance(dim, str)
    }
    if len(dims) != len(shape) or any(dims[i] != n for i, n in enumerate(shape) if i not in axes):
        raise MXNetValueError(f"the dynamic shape {pattern} of {name} does not fit {shape}")
    return axes
