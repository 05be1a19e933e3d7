"""Variational dropout, the LSTM with a projection, and unrolling to any length."""

from typing import Any

from mxnet._layer_arguments import describe
from mxnet._recurrent import equations, unrolling
from mxnet._recurrent.equations import checked_rate
from mxnet._recurrent.series import Series
from mxnet._recurrent.states import StateInfo
from mxnet.gluon.parameter import ParameterDict
from mxnet.gluon.rnn.base import RecurrentCell
from mxnet.gluon.rnn.containers import require_steps
from mxnet.gluon.rnn.gated import GatedCell
from mxnet.gluon.rnn.modifiers import ModifierCell

__all__ = ["LSTMPCell", "VariationalDropoutCell"]


class VariationalDropoutCell(ModifierCell):
    """Dropout on the input, the first state and the output, with the same masks at every step.

    The masks last until `reset`, which `unroll` calls.
    """

    _memory = ("drop_inputs_mask", "drop_states_mask", "drop_outputs_mask")

    def __init__(
        self,
        base_cell: RecurrentCell,
        drop_inputs: float = 0.0,
        drop_states: float = 0.0,
        drop_outputs: float = 0.0,
    ) -> None:
        if drop_states:
            require_steps(base_cell, "dropout on the states")
        super().__init__(base_cell)
        self.drop_inputs = checked_rate("drop_inputs", drop_inputs)
        self.drop_states = checked_rate("drop_states", drop_states)
        self.drop_outputs = checked_rate("drop_outputs", drop_outputs)

    def _alias(self) -> str:
        return "vardrop"

    def __repr__(self) -> str:
        return describe(self, f"p_out = {self.drop_outputs}", f"p_state = {self.drop_states}")

    def _thinned(self, F: Any, x: Any, which: str) -> Any:
        rate, slot = getattr(self, which), f"{which}_mask"
        if not rate:
            return x
        if self._recall(slot, F) is None:
            setattr(self, slot, F.Dropout(F.ones_like(x), p=rate))
        return x * getattr(self, slot)

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        states = list(states)
        states[:1] = [self._thinned(F, first, "drop_states") for first in states[:1]]
        output, states = self.base_cell(self._thinned(F, inputs, "drop_inputs"), states)
        return self._thinned(F, output, "drop_outputs"), states

    def _run(
        self, inputs: Series, states: Any, merge: bool | None, lengths: Any
    ) -> unrolling.Unrolled:
        if self.drop_states:
            return super()._run(inputs, states, merge, lengths)
        inputs = _dropped_throughout(inputs, self.drop_inputs)
        outputs, states = unrolling.delegated(self.base_cell, inputs, states, True, lengths)
        return _dropped_throughout(outputs, self.drop_outputs), states


def _dropped_throughout(series: Series, rate: float) -> Series:
    if not rate:
        return series
    return series.like(series.F.Dropout(series.merged(), p=rate, axes=(series.axis,)))


class LSTMPCell(GatedCell):
    """An LSTM whose output, which is also its first state, is mapped to `projection_size` units."""

    _kind, _word = equations.LSTM, "lstmp"

    def __init__(
        self,
        hidden_size: int,
        projection_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        h2r_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._hidden_size, self._projection_size = hidden_size, projection_size
        self._input_size, rows = input_size, 4 * hidden_size
        self._declare(
            i2h_weight=((rows, input_size), i2h_weight_initializer),
            h2h_weight=((rows, projection_size), h2h_weight_initializer),
            h2r_weight=((projection_size, hidden_size), h2r_weight_initializer),
            i2h_bias=((rows,), i2h_bias_initializer),
            h2h_bias=((rows,), h2h_bias_initializer),
        )

    def __repr__(self) -> str:
        return describe(self, f"{self._widths()} -> {self._projection_size}")

    def state_info(self, batch_size: int = 0) -> StateInfo:
        """The `shape` and `__layout__` of the projected output and of the memory."""
        widths = self._projection_size, self._hidden_size
        return [{"shape": (batch_size, width), "__layout__": "NC"} for width in widths]

    def hybrid_forward(  # type: ignore[override]
        self,
        F: Any,
        inputs: Any,
        states: Any,
        i2h_weight: Any,
        h2h_weight: Any,
        h2r_weight: Any,
        i2h_bias: Any,
        h2h_bias: Any,
    ) -> Any:
        label, i2h, h2h = f"t{self._counter}_", (i2h_weight, i2h_bias), (h2h_weight, h2h_bias)
        wide, memory = self._advance(F, f"{label}lstm_", inputs, states, i2h, h2h)
        output = F.FullyConnected(
            wide, h2r_weight, num_hidden=self._projection_size, no_bias=True, name=f"{label}out"
        )
        return output, [output, memory]


def dynamic_unroll(
    cell: RecurrentCell,
    inputs: Any,
    begin_state: Any,
    drop_inputs: float = 0,
    drop_outputs: float = 0,
    layout: str = "TNC",
    valid_length: Any = None,
) -> tuple[Any, list[Any]]:
    """Like `cell.unroll` with merged outputs, but as a loop, so that one graph serves any length.

    The two dropouts use one mask for all steps. In a graph, only the cell's states pass from step
    to step: a ZoneoutCell's last output and a VariationalDropoutCell's masks do not.
    """
    series = _dropped_throughout(Series(inputs, None, layout), drop_inputs)
    F, data = series.F, series.time_first()

    def while_valid(current: Any, states: Any) -> Any:
        x, running = current
        output, proposed = cell(x, states)
        return output, [F.where(running, new, old) for new, old in zip(proposed, states)]

    cell.reset()
    if valid_length is None:
        outputs, states = F.contrib.foreach(cell, data, list(begin_state))
    else:
        column = F.slice_axis(F.reshape(data, shape=(0, 0, -1)), axis=2, begin=0, end=1)
        running = F.SequenceMask(F.ones_like(F.squeeze(column, axis=2)), valid_length, True)
        outputs, states = F.contrib.foreach(while_valid, [data, running], list(begin_state))
    cell.reset()  # what the cell remembers belongs to the loop's body
    result = _dropped_throughout(series.like(series.swapped(outputs)), drop_outputs)
    return result.masked(valid_length).data, list(states)
