"""Imports an ONNX file as a symbol or a block."""

from typing import Any

from mxnet import ndarray, symbol
from remx.core.dtypes import as_dtype, is_floating
from remx.formats.files import FileName
from remx.formats.models import symbol_json
from remx.formats.onnx.model_import import data_inputs, load_model, read_model


def import_model(model_file: FileName) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """The symbol, its arguments and its auxiliary states, as `load_checkpoint` gives them."""
    graph, arrays = read_model(model_file)
    sym = symbol.load_json(symbol_json.dumps(graph))
    args, states = (
        {
            name: ndarray.array(x, dtype=x.dtype)
            for name in names
            if (x := arrays.pop(name, None)) is not None
        }
        for names in (sym.list_arguments(), sym.list_auxiliary_states())
    )
    return sym, args, states


def import_to_gluon(model_file: FileName, ctx: Any = None) -> Any:
    """A SymbolBlock that takes the model's inputs in the file's order."""
    from mxnet.gluon import SymbolBlock

    sym, args, states = import_model(model_file)
    names = [name for name, _ in get_model_metadata(model_file)["input_tensor_data"]]
    block = SymbolBlock(sym, [symbol.var(name) for name in names])
    block.params.load_dict(args | states, ctx, cast_dtype=True, dtype_source="saved")
    for param in block.params.values():
        if not is_floating(as_dtype(param.dtype)):
            param.grad_req = "null"
    return block


def get_model_metadata(model_file: FileName) -> dict[str, list[tuple[str, tuple[int, ...]]]]:
    """The names and shapes of the inputs and the outputs. A dynamic dimension is 0."""
    model = load_model(model_file)
    ends = {"input_tensor_data": data_inputs(model), "output_tensor_data": model.graph.output}
    return {
        key: [(x.name, tuple(dim.dim_value for dim in x.type.tensor_type.shape.dim)) for x in group]
        for key, group in ends.items()
    }
