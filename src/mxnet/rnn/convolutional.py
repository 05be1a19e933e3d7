"""Symbolic cells whose inputs and states are feature maps, joined by convolutions."""

from collections.abc import Sequence
from typing import Any

from mxnet import symbol
from mxnet._recurrent import equations
from mxnet._recurrent.geometry import Geometry
from mxnet._recurrent.states import StateInfo
from mxnet.rnn.base import RNNParams
from mxnet.rnn.gated import GatedCell
from mxnet.symbol import Symbol


def _leaky_relu(x: Symbol, **kwargs: Any) -> Symbol:
    return symbol.LeakyReLU(x, act_type="leaky", slope=0.2, **kwargs)


class BaseConvRNNCell(GatedCell):
    """`input_shape` is that of a whole batch at one step. `h2h_kernel` must be odd.

    The default activation is a leaky ReLU of slope 0.2.
    """

    _kind = equations.ELMAN
    _default_prefix = ""

    def __init__(
        self,
        input_shape: Sequence[int],
        num_hidden: int,
        h2h_kernel: Sequence[int] = (3, 3),
        h2h_dilate: Sequence[int] = (1, 1),
        i2h_kernel: Sequence[int] = (3, 3),
        i2h_stride: Sequence[int] = (1, 1),
        i2h_pad: Sequence[int] = (1, 1),
        i2h_dilate: Sequence[int] = (1, 1),
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        activation: Any = _leaky_relu,
        prefix: str | None = None,
        params: RNNParams | None = None,
        conv_layout: str = "NCHW",
    ) -> None:
        super().__init__(self._default_prefix if prefix is None else prefix, params)
        self._geometry = Geometry(
            input_shape[1:],
            num_hidden,
            conv_layout,
            len(conv_layout) - 2,
            i2h_kernel=i2h_kernel,
            i2h_stride=i2h_stride,
            i2h_pad=i2h_pad,
            i2h_dilate=i2h_dilate,
            h2h_kernel=h2h_kernel,
            h2h_dilate=h2h_dilate,
        )
        self._activation, self._channel_axis = activation, self._geometry.channel_axis
        self._declare(
            num_hidden,
            i2h_weight=i2h_weight_initializer,
            i2h_bias=i2h_bias_initializer,
            h2h_weight=h2h_weight_initializer,
            h2h_bias=h2h_bias_initializer,
        )

    @property
    def state_info(self) -> StateInfo:
        """The `shape` and `__layout__` of each state, with 0 for the batch size."""
        shape, layout = (0, *self._geometry.state_shape), self._geometry.layout
        return [{"shape": shape, "__layout__": layout} for _ in range(self._kind.state_count)]

    def _to_gates(self, source: str, *inputs: Symbol, name: str) -> Symbol:
        return self._geometry.convolve(symbol, source, len(self._gate_names), *inputs, name=name)


class ConvRNNCell(BaseConvRNNCell):
    """`RNNCell` with convolutions; see `BaseConvRNNCell` for the arguments."""

    _default_prefix = "ConvRNN_"


class ConvLSTMCell(BaseConvRNNCell):
    """`LSTMCell` with convolutions; see `BaseConvRNNCell` for the arguments."""

    _kind, _default_prefix = equations.LSTM, "ConvLSTM_"


class ConvGRUCell(BaseConvRNNCell):
    """`GRUCell` with convolutions; see `BaseConvRNNCell` for the arguments."""

    _kind, _default_prefix = equations.GRU, "ConvGRU_"
