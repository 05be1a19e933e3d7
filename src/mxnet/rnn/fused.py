"""The RNN operator as a symbolic cell."""

from collections.abc import Mapping, Sequence
from typing import Any

from mxnet import ndarray, symbol
from mxnet._recurrent.equations import checked_rate
from mxnet._recurrent.packing import Packing
from mxnet._recurrent.series import Series
from mxnet._recurrent.states import StateInfo, counted
from mxnet._recurrent.unrolling import Unrolled
from mxnet.initializer import FusedRNN
from mxnet.ndarray import NDArray
from mxnet.rnn.base import Arrays, BaseRNNCell, RNNParams, taken
from mxnet.rnn.composite import BidirectionalCell, DropoutCell, SequentialRNNCell
from mxnet.rnn.gated import GRUCell, LSTMCell, RNNCell


class FusedRNNCell(BaseRNNCell):
    """A stack of layers as one operator, with all their weights in one vector. It only unrolls.

    `mode` is "lstm", "gru", "rnn_tanh" or "rnn_relu". `dropout` acts between the layers. `unroll`
    gives the last states only with `get_next_state`.
    """

    def __init__(
        self,
        num_hidden: int,
        num_layers: int = 1,
        mode: str = "lstm",
        bidirectional: bool = False,
        dropout: float = 0.0,
        get_next_state: bool = False,
        forget_bias: float = 1.0,
        prefix: str | None = None,
        params: RNNParams | None = None,
    ) -> None:
        super().__init__(f"{mode}_" if prefix is None else prefix, params)
        self._packing = Packing(mode, num_hidden, num_layers, bool(bidirectional))
        self._num_hidden, self._forget_bias = num_hidden, forget_bias
        self._dropout, self._get_next_state = checked_rate("dropout", dropout), get_next_state
        init = FusedRNN(None, num_hidden, num_layers, mode, bidirectional, forget_bias)
        self._parameter = self.params.get("parameters", init=init)

    @property
    def state_info(self) -> StateInfo:
        """Each state is (layers * directions, batch, units), with 0 for the batch size."""
        return [{"shape": shape, "__layout__": "LNC"} for shape in self._packing.state_shapes(0)]

    @property
    def _gate_names(self) -> Sequence[str]:
        return self._packing.gates

    def unpack_weights(self, args: Mapping[str, NDArray]) -> Arrays:
        """A copy of `args` with an array for each gate of each layer in place of the vector."""
        arrays = dict(args)
        (vector,) = taken(arrays, [str(self._parameter.name)])
        views = self._packing.gate_views(vector)
        return arrays | {self._prefix + name: view.copy() for name, view in views.items()}

    def pack_weights(self, args: Mapping[str, NDArray]) -> Arrays:
        """The inverse of `unpack_weights`."""
        arrays = dict(args)
        names = [self._prefix + name for name in self._packing.gate_shapes(0)]
        parts = taken(arrays, names)
        shapes = self._packing.gate_shapes(parts[0].shape[-1]).values()
        for name, part, shape in zip(names, parts, shapes):
            if part.shape != shape:
                raise ValueError(f"{name} must have the shape {shape}, not {part.shape}")
        vector = ndarray.concat(*(part.reshape(-1) for part in parts), dim=0)
        return arrays | {str(self._parameter.name): vector}

    def _run(self, inputs: Series, states: Any, merge: bool | None) -> Unrolled:
        packing: Any = self._packing  # its mode was checked when it was made
        outputs, *last = symbol.RNN(
            data=inputs.time_first(),
            parameters=self._parameter,
            **dict(zip(("state", "state_cell"), counted(states, len(self.state_info)))),
            mode=packing.mode,
            state_size=packing.hidden,
            num_layers=packing.layers,
            bidirectional=packing.bidirectional,
            p=self._dropout,
            state_outputs=self._get_next_state,
            name=f"{self._prefix}rnn",
        )
        return inputs.like(inputs.swapped(outputs)), last

    def unfuse(self) -> SequentialRNNCell:
        """The same network as a stack of plain cells.

        Its weights are `stack.pack_weights(self.unpack_weights(args))`.
        """
        stack, prefix = SequentialRNNCell(), self._prefix
        for layer in range(self._packing.layers):
            if layer and self._dropout:
                stack.add(DropoutCell(self._dropout, prefix=f"{prefix}_dropout{layer - 1}_"))
            cell = self._plain_cell(f"{prefix}l{layer}_")
            if self._packing.bidirectional:
                backwards = self._plain_cell(f"{prefix}r{layer}_")
                cell = BidirectionalCell(cell, backwards, output_prefix=f"{prefix}bi_l{layer}_")
            stack.add(cell)
        return stack

    def _plain_cell(self, prefix: str) -> BaseRNNCell:
        mode, units = self._packing.mode, self._num_hidden
        if mode == "lstm":
            return LSTMCell(units, prefix, forget_bias=self._forget_bias)
        if mode == "gru":
            return GRUCell(units, prefix)
        return RNNCell(units, mode.removeprefix("rnn_"), prefix)
