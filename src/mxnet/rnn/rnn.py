"""Checkpoints with an array for each gate, which fused and unfused cells can both read."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

from mxnet import model
from mxnet.rnn.base import Arrays, BaseRNNCell
from mxnet.rnn.composite import SequentialRNNCell
from mxnet.symbol import Symbol, var

__all__ = ["do_rnn_checkpoint", "load_rnn_checkpoint", "rnn_unroll", "save_rnn_checkpoint"]

Cells = BaseRNNCell | Iterable[BaseRNNCell]


def _as_one(cells: Cells) -> BaseRNNCell:
    if isinstance(cells, BaseRNNCell):
        return cells
    group = SequentialRNNCell()
    for cell in cells:
        group.add(cell)
    return group


def save_rnn_checkpoint(
    cells: Cells, prefix: str, epoch: int, symbol: Symbol, arg_params: Arrays, aux_params: Arrays
) -> None:
    """`model.save_checkpoint`, with the weights of these cells unpacked."""
    unpacked = _as_one(cells).unpack_weights(arg_params)
    model.save_checkpoint(prefix, epoch, symbol, unpacked, aux_params)


def load_rnn_checkpoint(cells: Cells, prefix: str, epoch: int) -> tuple[Symbol, Arrays, Arrays]:
    """`model.load_checkpoint`, with the weights packed for these cells."""
    graph, unpacked, auxiliary = model.load_checkpoint(prefix, epoch)
    return graph, _as_one(cells).pack_weights(unpacked), auxiliary


def do_rnn_checkpoint(cells: Cells, prefix: str, period: int = 1) -> Callable[..., None]:
    """An `epoch_end_callback` that calls `save_rnn_checkpoint` after every `period` epochs."""
    group, every = _as_one(cells), max(int(period), 1)

    def save_if_due(iter_no: int, sym: Any = None, arg: Any = None, aux: Any = None) -> None:
        finished = iter_no + 1
        if finished % every == 0:
            save_rnn_checkpoint(group, prefix, finished, sym, arg, aux)

    return save_if_due


def rnn_unroll(
    cell: BaseRNNCell,
    length: int,
    inputs: Any = None,
    begin_state: Any = None,
    input_prefix: str = "",
    layout: str = "NTC",
) -> tuple[Any, list[Symbol]]:
    """The old form of `cell.unroll`. Without `inputs`, step 0 reads `<input_prefix>t0_data`."""
    warnings.warn("rnn_unroll is deprecated; use the cell's unroll method", stacklevel=2)
    if inputs is None:
        inputs = [var(f"{input_prefix}t{t}_data") for t in range(length)]
    return cell.unroll(length, inputs, begin_state, layout)
