"""Stacks of recurrent layers that run a whole sequence in one call of the RNN operator."""

from collections.abc import Callable
from typing import Any

from mxnet import ndarray
from mxnet._layer_arguments import describe
from mxnet._recurrent.equations import checked_rate
from mxnet._recurrent.packing import Packing
from mxnet._recurrent.series import namespace_of, unknown_size
from mxnet._recurrent.states import StateInfo, counted, new_state
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.parameter import Parameter
from mxnet.gluon.rnn import rnn_cell
from mxnet.ndarray import NDArray
from remx.core.errors import SettingError

__all__ = ["GRU", "LSTM", "RNN"]


class _RNNLayer(HybridBlock):
    """`layer(x)` gives the outputs, and `layer(x, states)` the outputs and the last states.

    States are (layers * directions, batch, width). With `use_sequence_length=True`, a third
    argument holds the length of each sequence.
    """

    # Whether the last call came without states, and so gave none back.
    skip_states: bool | None = None

    def __init__(
        self,
        packing: Packing,
        layout: str,
        dropout: float,
        input_size: int,
        initializers: dict[str, Any],
        dtype: Any,
        use_sequence_length: bool = False,
        **kwargs: Any,
    ) -> None:
        if layout not in ("TNC", "NTC"):
            raise SettingError(f"layout must be 'TNC' or 'NTC', not {layout!r}")
        super().__init__(**kwargs)
        self._packing, self._layout, self._dtype = packing, layout, dtype
        self._dropout = checked_rate("dropout", dropout)
        self._input_size, self._use_sequence_length = input_size, use_sequence_length
        # Libraries read these.
        self._mode, self._num_layers, self._dir = packing.mode, packing.layers, len(packing.sides)
        self._hidden_size, self._projection_size = packing.hidden, packing.projection
        self._clipping: dict[str, Any] = {}
        self._packed_names = [part.name() for part in packing.in_order(input_size)]
        for part in packing.by_layer(input_size):
            init = initializers[f"{part.source}_{part.role}"]
            param = self.params.get(
                part.name(), shape=part.shape, init=init, dtype=dtype, allow_deferred_init=True
            )
            setattr(self, part.name(), param)

    def __repr__(self) -> str:
        width = (self._reg_params["l0_i2h_weight"].shape or ())[1]
        notes = [f"{width if width > 0 else None} -> {self._hidden_size}", self._layout]
        notes += [f"num_layers={self._num_layers}"] * (self._num_layers > 1)
        notes += [f"dropout={self._dropout}"] * bool(self._dropout)
        return describe(self, *notes, *["bidirectional"] * self._packing.bidirectional)

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        # Files name the parameters as if the layer held a stack of cells called _unfused.
        paths = {}
        for part in self._packing.by_layer(self._input_size):
            cell = f"{part.side}_cell" if self._packing.bidirectional else ""
            path = prefix, "_unfused", str(part.layer), cell, f"{part.source}_{part.role}"
            paths[".".join(filter(None, path))] = self._reg_params[part.name()]
        others = super()._collect_params_with_prefix(prefix).items()  # those of a subclass
        packed = set(paths.values())
        return paths | {path: param for path, param in others if param not in packed}

    def cast(self, dtype: Any) -> None:
        """Convert the parameters, and the states that `begin_state` makes, to another dtype."""
        super().cast(dtype)
        self._dtype = dtype

    def state_info(self, batch_size: int = 0) -> StateInfo:
        """The `shape`, `__layout__` and `dtype` of each state."""
        shapes = self._packing.state_shapes(batch_size)
        return [{"shape": shape, "__layout__": "LNC", "dtype": self._dtype} for shape in shapes]

    def begin_state(
        self, batch_size: int = 0, func: Callable[..., Any] = ndarray.zeros, **kwargs: Any
    ) -> list[Any]:
        """The states before the first step, each from `func(name=..., shape=..., **kwargs)`."""
        infos = enumerate(self.state_info(batch_size))
        return [new_state(func, f"{self.prefix}h0_{i}", info, kwargs) for i, info in infos]

    def __call__(self, inputs: Any, states: Any = None, sequence_length: Any = None) -> Any:
        lengths = () if sequence_length is None else (sequence_length,)
        return super().__call__(inputs, states, *lengths)

    def forward(self, inputs: Any, states: Any = None, sequence_length: Any = None) -> Any:
        """Run over whole sequences, from zeros if there are no `states`."""
        if (sequence_length is not None) != bool(self._use_sequence_length):
            raise ValueError("give sequence_length if and only if use_sequence_length=True")
        F, from_zeros = namespace_of(inputs), states is None
        batch_size, placement = unknown_size(), {}
        if F is ndarray:
            if inputs.ndim != 3:
                raise ValueError(f"{self.name} takes {self._layout} data, not {inputs.shape}")
            batch_size = inputs.shape[self._layout.index("N")]
            placement = {"ctx": inputs.context, "dtype": inputs.dtype}
        shapes = self._packing.state_shapes(batch_size)
        if from_zeros:
            states = self.begin_state(batch_size, F.zeros, **placement)
        states = counted([states] if isinstance(states, NDArray) else states, len(shapes))
        if F is ndarray and (given := [state.shape for state in states]) != shapes:
            raise ValueError(f"the states of {self.name} must have shapes {shapes}, not {given}")
        # One trace serves calls with and without states.
        vars(self)["skip_states"] = from_zeros
        lengths = () if sequence_length is None else (sequence_length,)
        result = super().forward(inputs, states, *lengths)
        return result[0] if from_zeros else tuple(result)

    def hybrid_forward(  # type: ignore[override]
        self, F: Any, inputs: Any, states: Any, sequence_length: Any = None, **weights: Any
    ) -> Any:
        def time_and_batch_swapped(x: Any) -> Any:
            return x if self._layout == "TNC" else F.swapaxes(x, dim1=0, dim2=1)

        flat = [F.reshape(weights[name], shape=(-1,)) for name in self._packed_names]
        optional = dict(zip(("state", "state_cell"), states), **self._clipping)
        if sequence_length is not None:
            optional |= {"sequence_length": sequence_length, "use_sequence_length": True}
        if self._projection_size:
            optional["projection_size"] = self._projection_size
        outputs, *last = F.RNN(
            data=time_and_batch_swapped(inputs),
            parameters=F._internal._rnn_param_concat(*flat, dim=0),
            mode=self._mode,
            state_size=self._hidden_size,
            num_layers=self._num_layers,
            bidirectional=self._packing.bidirectional,
            p=self._dropout,
            state_outputs=True,
            **optional,
        )
        return time_and_batch_swapped(outputs), last

    def export(self, *args: Any, **kwargs: Any) -> None:
        """As for any HybridBlock. The graph gives the states back only if the last call did."""
        whole = self._cached_graph
        if whole and self.skip_states:
            self._cached_graph = whole[0], whole[1][0]
        try:
            super().export(*args, **kwargs)
        finally:
            self._cached_graph = whole

    def _unfuse(self) -> rnn_cell.HybridSequentialRNNCell:
        """A stack of cells that shares this layer's parameters, and can be run step by step."""
        if self._projection_size or self._clipping:
            raise SettingError("a layer with a projection or with clipping has no equivalent cells")
        kind, _, activation = self._mode.partition("_")
        make = getattr(rnn_cell, f"{kind.upper()}Cell")
        options = {"activation": activation} if activation else {}

        def cell(label: str) -> Any:
            for name in ("i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias"):
                options[f"{name}_initializer"] = self._reg_params[label + name].init
            return make(self._hidden_size, prefix=label, **options)

        stack = rnn_cell.HybridSequentialRNNCell(prefix=self.prefix, params=self.params)
        with stack.name_scope():
            for layer in range(self._num_layers):
                if layer and self._dropout:
                    stack.add(rnn_cell.DropoutCell(self._dropout))
                cells = [cell(f"{side}{layer}_") for side in self._packing.sides]
                stack.add(rnn_cell.BidirectionalCell(*cells) if cells[1:] else cells[0])
        return stack


def _by_parameter(*initializers: Any) -> dict[str, Any]:
    names = "i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias", "h2r_weight"
    return dict(zip(names, initializers))


class RNN(_RNNLayer):
    """Layers of `h = activation(W x + b + U h + c)`, with "relu" or "tanh".

    `dropout` acts between the layers. An `input_size` of 0 is taken from the first input.
    """

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        activation: str = "relu",
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        if activation not in ("relu", "tanh"):
            raise ValueError(f"activation must be 'relu' or 'tanh', not {activation!r}")
        packing = Packing(f"rnn_{activation}", hidden_size, num_layers, bool(bidirectional))
        weights = i2h_weight_initializer, h2h_weight_initializer
        initializers = _by_parameter(*weights, i2h_bias_initializer, h2h_bias_initializer)
        super().__init__(packing, layout, dropout, input_size, initializers, dtype, **kwargs)


class LSTM(_RNNLayer):
    """Layers of `LSTMCell`s, with the states `[h, c]` and `dropout` between the layers.

    With `projection_size`, a matrix maps h to that width. `state_clip_min` and `state_clip_max`
    bound c, and with `state_clip_nan` they remove NaN from it too.
    """

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        projection_size: int | None = None,
        h2r_weight_initializer: Any = None,
        state_clip_min: float | None = None,
        state_clip_max: float | None = None,
        state_clip_nan: bool = False,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        packing = Packing("lstm", hidden_size, num_layers, bool(bidirectional), projection_size)
        weights = i2h_weight_initializer, h2h_weight_initializer
        biases = i2h_bias_initializer, h2h_bias_initializer
        initializers = _by_parameter(*weights, *biases, h2r_weight_initializer)
        super().__init__(packing, layout, dropout, input_size, initializers, dtype, **kwargs)
        clipping = {"min": state_clip_min, "max": state_clip_max, "nan": state_clip_nan or None}
        self._clipping = {f"lstm_state_clip_{k}": x for k, x in clipping.items() if x is not None}


class GRU(_RNNLayer):
    """Layers of `GRUCell`s, with `dropout` between the layers."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        packing = Packing("gru", hidden_size, num_layers, bool(bidirectional))
        weights = i2h_weight_initializer, h2h_weight_initializer
        initializers = _by_parameter(*weights, i2h_bias_initializer, h2h_bias_initializer)
        super().__init__(packing, layout, dropout, input_size, initializers, dtype, **kwargs)
