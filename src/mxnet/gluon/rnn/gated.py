"""The cells that have weights: Elman's, the LSTM and the GRU."""

from functools import partial
from typing import Any

from mxnet._layer_arguments import describe
from mxnet._recurrent import equations
from mxnet._recurrent.equations import CellSettings, Kind
from mxnet._recurrent.states import StateInfo, counted
from mxnet.gluon.parameter import Parameter, ParameterDict
from mxnet.gluon.rnn.base import HybridRecurrentCell


class GatedCell(HybridRecurrentCell):
    """Maps its input ("i2h") and its first state ("h2h") to the gates of its `_kind`."""

    _kind: Kind
    _word: str
    _activation: Any = "tanh"
    _recurrent_activation: Any = "sigmoid"
    _channel_axis = 1
    _hidden_size: int
    i2h_weight: Parameter

    def _alias(self) -> str:
        return self._word

    def _declare(self, **described: tuple[tuple[int, ...], Any]) -> None:
        """Create parameters, each from its shape and its initializer."""
        for name, (shape, init) in described.items():
            param = self.params.get(name, shape=shape, init=init, allow_deferred_init=True)
            setattr(self, name, param)

    def _declare_matrices(self, hidden_size: int, input_size: int, *initializers: Any) -> None:
        self._hidden_size, self._input_size = hidden_size, input_size
        rows = len(self._kind.gates) * hidden_size
        names = ("i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias")
        shapes = ((rows, input_size), (rows, hidden_size), (rows,), (rows,))
        self._declare(**dict(zip(names, zip(shapes, initializers))))

    def state_info(self, batch_size: int = 0) -> StateInfo:
        """The `shape` and `__layout__` of each state."""
        shape = (batch_size, self._hidden_size)
        return [{"shape": shape, "__layout__": "NC"} for _ in range(self._kind.state_count)]

    def _to_gates(self, F: Any, source: str, *inputs: Any, name: str) -> Any:
        rows = len(self._kind.gates) * self._hidden_size
        return F.FullyConnected(*inputs, num_hidden=rows, name=name)

    def _advance(self, F: Any, label: str, x: Any, states: Any, i2h: Any, h2h: Any) -> list[Any]:
        states = counted(states, self._kind.state_count)
        driven = self._to_gates(F, "i2h", x, *i2h, name=f"{label}i2h")
        fed_back = self._to_gates(F, "h2h", states[0], *h2h, name=f"{label}h2h")
        apply = partial(self._get_activation, F)
        step = CellSettings(
            F, label, apply, self._activation, self._recurrent_activation, self._channel_axis
        )
        return self._kind.advance(step, driven, fed_back, states)

    def hybrid_forward(
        self,
        F: Any,
        inputs: Any,
        states: Any,
        i2h_weight: Any,
        h2h_weight: Any,
        i2h_bias: Any,
        h2h_bias: Any,
    ) -> Any:
        i2h, h2h = (i2h_weight, i2h_bias), (h2h_weight, h2h_bias)
        states = self._advance(F, f"t{self._counter}_", inputs, states, i2h, h2h)
        return states[0], states

    def _widths(self) -> str:
        rows, columns = (self.i2h_weight.shape or ())[:2]
        return f"{columns if columns > 0 else None} -> {rows}"

    def __repr__(self) -> str:
        return describe(self, self._widths())


class RNNCell(GatedCell):
    """`h = activation(W x + b + U h + c)`. An `input_size` of 0 is taken from the first input."""

    _kind, _word = equations.ELMAN, "rnn"

    def __init__(
        self,
        hidden_size: int,
        activation: Any = "tanh",
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._activation = activation
        weights = i2h_weight_initializer, h2h_weight_initializer
        biases = i2h_bias_initializer, h2h_bias_initializer
        self._declare_matrices(hidden_size, input_size, *weights, *biases)

    def __repr__(self) -> str:
        return describe(self, self._widths(), self._activation)


class LSTMCell(GatedCell):
    """`c = f * c + i * g` and `h = o * activation(c)`, with the states `[h, c]`.

    The weights' rows are those of i, f, g and o. `recurrent_activation` is that of i, f and o.
    """

    _kind, _word = equations.LSTM, "lstm"

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
    ) -> None:
        super().__init__(prefix, params)
        self._activation, self._recurrent_activation = activation, recurrent_activation
        weights = i2h_weight_initializer, h2h_weight_initializer
        biases = i2h_bias_initializer, h2h_bias_initializer
        self._declare_matrices(hidden_size, input_size, *weights, *biases)


class GRUCell(GatedCell):
    """`h = z * h + (1 - z) * n`, where `n = tanh(W x + b + r * (U h + c))`.

    The weights' rows are those of r, z and n.
    """

    _kind, _word = equations.GRU, "gru"

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        weights = i2h_weight_initializer, h2h_weight_initializer
        biases = i2h_bias_initializer, h2h_bias_initializer
        self._declare_matrices(hidden_size, input_size, *weights, *biases)
