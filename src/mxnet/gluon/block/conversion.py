"""A HybridBlock as a Symbol with parameters, and back, for the passes that work on those."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mxnet import symbol
from mxnet.context import Context
from mxnet.gluon.block.hybrid import HybridBlock
from mxnet.gluon.block.symbolic import SymbolBlock
from mxnet.gluon.parameter import Parameter
from mxnet.symbol import Symbol
from remx.core.memory import release_heap, release_idle
from remx.core.types import DENSE


class Traced(NamedTuple):
    output: Symbol
    input_names: list[str]
    arguments: dict[str, Any]
    states: dict[str, Any]


def _values(param: Parameter) -> Any:
    is_single = param._stype == DENSE and len(param.list_ctx()) == 1
    return param.list_data()[0] if is_single else param._reduce()


def traced(block: HybridBlock) -> Traced:
    """The block must have been traced already. The arrays may be its own, and are only to be read."""
    inputs, output = block._get_graph()
    params = block.collect_params()
    arguments, states = (
        {name: _values(params[name]).as_nd_ndarray() for name in names if name in params}
        for names in (output.list_arguments(), output.list_auxiliary_states())
    )
    return Traced(output, [str(x.name) for x in inputs], arguments, states)


def as_block(
    output: Symbol,
    input_names: Sequence[str],
    params: Mapping[str, Any],
    ctx: Context,
    like: HybridBlock | None = None,
) -> SymbolBlock:
    """It has copies of the parameters, and nests its inputs and outputs as `like` does."""
    block = SymbolBlock(output, [symbol.var(name) for name in input_names])
    arrays = {name: params[name] for name in block.params if name in params}
    release_idle()  # memory peaks here, with two sets of parameters
    release_heap()
    block.params.load_dict(arrays, ctx, cast_dtype=True, dtype_source="saved")
    if like is not None:
        block._in_format, block._out_format = like._in_format, like._out_format
    return block
