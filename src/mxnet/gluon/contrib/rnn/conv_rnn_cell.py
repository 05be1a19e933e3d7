"""Recurrent cells whose inputs and states are feature maps, joined by convolutions."""

from collections.abc import Sequence
from typing import Any

from mxnet._layer_arguments import Sizes, describe
from mxnet._recurrent import equations
from mxnet._recurrent.geometry import Geometry
from mxnet._recurrent.states import StateInfo
from mxnet.gluon.parameter import ParameterDict
from mxnet.gluon.rnn.gated import GatedCell

__all__ = [
    "Conv1DGRUCell",
    "Conv1DLSTMCell",
    "Conv1DRNNCell",
    "Conv2DGRUCell",
    "Conv2DLSTMCell",
    "Conv2DRNNCell",
    "Conv3DGRUCell",
    "Conv3DLSTMCell",
    "Conv3DRNNCell",
]


class _ConvCell(GatedCell):
    """`input_shape` is that of one sample at one step, with channels first unless `conv_layout`
    puts them last. `h2h_kernel` must be odd, so that padding can keep the state's size.
    """

    _rank: int

    def __init__(
        self,
        input_shape: Sequence[int],
        hidden_channels: int,
        i2h_kernel: Sizes,
        h2h_kernel: Sizes,
        i2h_pad: Sizes = 0,
        i2h_dilate: Sizes = 1,
        h2h_dilate: Sizes = 1,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        conv_layout: str | None = None,
        activation: Any = "tanh",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._geometry = geometry = Geometry(
            input_shape,
            hidden_channels,
            conv_layout or "NC" + "DHW"[-self._rank :],
            self._rank,
            i2h_kernel=i2h_kernel,
            i2h_stride=1,
            i2h_pad=i2h_pad,
            i2h_dilate=i2h_dilate,
            h2h_kernel=h2h_kernel,
            h2h_dilate=h2h_dilate,
        )
        self._activation, self._channel_axis = activation, geometry.channel_axis
        gates = len(self._kind.gates)
        self._declare(
            i2h_weight=(geometry.weight_shape("i2h", gates), i2h_weight_initializer),
            h2h_weight=(geometry.weight_shape("h2h", gates), h2h_weight_initializer),
            i2h_bias=((gates * hidden_channels,), i2h_bias_initializer),
            h2h_bias=((gates * hidden_channels,), h2h_bias_initializer),
        )

    def __repr__(self) -> str:
        shape = self.i2h_weight.shape or ()
        widths = f"{shape[self._channel_axis] or None} -> {shape[0]}"
        return describe(self, widths, self._activation, self._geometry.layout)

    def state_info(self, batch_size: int = 0) -> StateInfo:
        """The `shape` and `__layout__` of each state."""
        shape, layout = (batch_size, *self._geometry.state_shape), self._geometry.layout
        return [{"shape": shape, "__layout__": layout} for _ in range(self._kind.state_count)]

    def _to_gates(self, F: Any, source: str, *inputs: Any, name: str) -> Any:
        return self._geometry.convolve(F, source, len(self._kind.gates), *inputs, name=name)


class Conv1DRNNCell(_ConvCell):
    """`RNNCell` with convolutions, over samples of (channels, width)."""

    _kind, _word, _rank = equations.ELMAN, "conv_rnn", 1


class Conv2DRNNCell(_ConvCell):
    """`RNNCell` with convolutions, over samples of (channels, height, width)."""

    _kind, _word, _rank = equations.ELMAN, "conv_rnn", 2


class Conv3DRNNCell(_ConvCell):
    """`RNNCell` with convolutions, over samples of (channels, depth, height, width)."""

    _kind, _word, _rank = equations.ELMAN, "conv_rnn", 3


class Conv1DLSTMCell(_ConvCell):
    """`LSTMCell` with convolutions, over samples of (channels, width)."""

    _kind, _word, _rank = equations.LSTM, "conv_lstm", 1


class Conv2DLSTMCell(_ConvCell):
    """`LSTMCell` with convolutions, over samples of (channels, height, width)."""

    _kind, _word, _rank = equations.LSTM, "conv_lstm", 2


class Conv3DLSTMCell(_ConvCell):
    """`LSTMCell` with convolutions, over samples of (channels, depth, height, width)."""

    _kind, _word, _rank = equations.LSTM, "conv_lstm", 3


class Conv1DGRUCell(_ConvCell):
    """`GRUCell` with convolutions, over samples of (channels, width)."""

    _kind, _word, _rank = equations.GRU, "conv_gru", 1


class Conv2DGRUCell(_ConvCell):
    """`GRUCell` with convolutions, over samples of (channels, height, width)."""

    _kind, _word, _rank = equations.GRU, "conv_gru", 2


class Conv3DGRUCell(_ConvCell):
    """`GRUCell` with convolutions, over samples of (channels, depth, height, width)."""

    _kind, _word, _rank = equations.GRU, "conv_gru", 3
