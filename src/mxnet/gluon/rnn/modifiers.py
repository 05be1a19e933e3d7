"""Cells without weights, which regularise a sequence or change how another cell behaves."""

from collections.abc import Callable, Sequence
from typing import Any

from mxnet import symbol
from mxnet._layer_arguments import describe
from mxnet._recurrent import unrolling
from mxnet._recurrent.equations import checked_rate, zone_out
from mxnet._recurrent.series import Series, namespace_of
from mxnet._recurrent.states import StateInfo
from mxnet.gluon.parameter import ParameterDict
from mxnet.gluon.rnn.base import HybridRecurrentCell, RecurrentCell
from mxnet.gluon.rnn.containers import require_steps


class DropoutCell(HybridRecurrentCell):
    """Dropout as a cell without states. The mask is shared along `axes` of the tensor it gets."""

    def __init__(
        self,
        rate: float,
        axes: Sequence[int] = (),
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._rate, self._axes = checked_rate("the dropout rate", rate), axes

    def _alias(self) -> str:
        return "dropout"

    def __repr__(self) -> str:
        return describe(self, rate=self._rate, axes=self._axes)

    def state_info(self, batch_size: int = 0) -> StateInfo:
        """An empty list."""
        return []

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        if not self._rate:
            return inputs, states
        return F.Dropout(
            inputs, p=self._rate, axes=self._axes, name=f"t{self._counter}_fwd"
        ), states

    def _run(
        self, inputs: Series, states: Any, merge: bool | None, lengths: Any
    ) -> unrolling.Unrolled:
        inputs = inputs.like(inputs.in_form(merge))
        if inputs.is_merged:
            outputs = inputs.like(self(inputs.data, [])[0])
        else:
            outputs = unrolling.stepwise(self, inputs, [])[0]
        return inputs.like(outputs.masked(lengths).in_form(inputs.is_merged)), []


class ModifierCell(HybridRecurrentCell):
    """The base of cells that wrap `base_cell`, and have its parameters and states."""

    def __init__(self, base_cell: RecurrentCell) -> None:
        super().__init__(prefix=base_cell.prefix + self._alias())
        self.base_cell = base_cell

    @property
    def params(self) -> ParameterDict:
        """The wrapped cell's own parameters."""
        return self.base_cell.params

    def __repr__(self) -> str:
        return describe(self, self.base_cell)

    def state_info(self, batch_size: int = 0) -> StateInfo:
        """The `shape` and `__layout__` of each of the wrapped cell's states."""
        return self.base_cell.state_info(batch_size)

    def begin_state(  # type: ignore[override]
        self, func: Callable[..., Any] = symbol.zeros, **kwargs: Any
    ) -> list[Any]:
        """The wrapped cell's first states. They are symbols unless `func` says otherwise."""
        return self.base_cell.begin_state(func=func, **kwargs)

    def _recall(self, name: str, F: Any) -> Any:
        """What an earlier step kept, unless that was a symbol and this is an array, or vice versa."""
        kept = getattr(self, name)
        return kept if kept is not None and namespace_of(kept) is F else None


class ZoneoutCell(ModifierCell):
    """In training, elements of the output and of the states keep their last values at these rates."""

    _memory = ("_prev_output",)

    def __init__(
        self, base_cell: RecurrentCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0
    ) -> None:
        require_steps(base_cell, "zoneout")
        super().__init__(base_cell)
        self.zoneout_outputs = checked_rate("zoneout_outputs", zoneout_outputs)
        self.zoneout_states = checked_rate("zoneout_states", zoneout_states)

    def _alias(self) -> str:
        return "zoneout"

    def __repr__(self) -> str:
        rates = f"p_out={self.zoneout_outputs}", f"p_state={self.zoneout_states}"
        return describe(self, *rates, self.base_cell)

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        fresh, proposed = self.base_cell(inputs, states)
        output = zone_out(F, self.zoneout_outputs, fresh, self._recall("_prev_output", F))
        self._prev_output = output
        return output, [zone_out(F, self.zoneout_states, *pair) for pair in zip(proposed, states)]


class ResidualCell(ModifierCell):
    """Adds the input of each step to its output."""

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        output, states = self.base_cell(inputs, states)
        return F.elemwise_add(output, inputs, name=f"t{self._counter}_fwd"), states

    def _run(
        self, inputs: Series, states: Any, merge: bool | None, lengths: Any
    ) -> unrolling.Unrolled:
        return unrolling.residual(self.base_cell, inputs, states, merge, lengths)
