"""Symbolic cells without weights of their own: stacks, wrappers and dropout."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mxnet import symbol
from mxnet._recurrent import unrolling
from mxnet._recurrent.equations import checked_rate, zone_out
from mxnet._recurrent.series import Series
from mxnet._recurrent.states import StateInfo, shared_out, step_through
from mxnet.ndarray import NDArray
from mxnet.rnn.base import Arrays, BaseRNNCell, RNNParams
from mxnet.symbol import Symbol

Stepped = tuple[Symbol, list[Symbol]]


class _Group(BaseRNNCell):
    """Has the variables and the states of the cells within it, in their order."""

    _cells: Sequence[BaseRNNCell] = ()

    def _include(self, cell: BaseRNNCell) -> None:
        self._params._params.update(cell.params._params)
        self._cells = [*self._cells, cell]

    def reset(self) -> None:
        """Start a new graph, in each cell."""
        super().reset()
        for cell in self._cells:
            cell.reset()

    @property
    def state_info(self) -> StateInfo:
        """The `shape` and `__layout__` of each state of each cell."""
        return [info for cell in self._cells for info in cell.state_info]

    def begin_state(self, func: Callable[..., Any] = symbol.zeros, **kwargs: Any) -> list[Symbol]:
        """The first states of each cell, in one list."""
        return [state for cell in self._cells for state in cell.begin_state(func=func, **kwargs)]

    def unpack_weights(self, args: Mapping[str, NDArray]) -> Arrays:
        """A copy of `args` in which each cell's arrays are split into one for each gate."""
        for cell in self._cells:
            args = cell.unpack_weights(args)
        return dict(args)

    def pack_weights(self, args: Mapping[str, NDArray]) -> Arrays:
        """The inverse of `unpack_weights`."""
        for cell in self._cells:
            args = cell.pack_weights(args)
        return dict(args)

    def _shares(self, states: Any) -> list[list[Symbol]]:
        return shared_out(states, (len(cell.state_info) for cell in self._cells))


class SequentialRNNCell(_Group):
    """A stack of cells, each of which feeds the next. `params` collects their variables."""

    def __init__(self, params: RNNParams | None = None) -> None:
        super().__init__("", params)

    def add(self, cell: BaseRNNCell) -> None:
        """Put a cell on top of the stack."""
        self._include(cell)

    def __call__(self, inputs: Symbol, states: Any) -> Stepped:
        """One step of every cell."""
        self._counter += 1
        return step_through(self._cells, inputs, self._shares(states))

    def _run(self, inputs: Series, states: Any, merge: bool | None) -> unrolling.Unrolled:
        return unrolling.stacked(self._cells, inputs, self._shares(states), merge)


class BidirectionalCell(_Group):
    """Unrolls `l_cell` forwards and `r_cell` backwards, and concatenates their outputs."""

    def __init__(
        self,
        l_cell: BaseRNNCell,
        r_cell: BaseRNNCell,
        params: RNNParams | None = None,
        output_prefix: str = "bi_",
    ) -> None:
        super().__init__("", params)
        self._output_prefix = output_prefix
        self._include(l_cell)
        self._include(r_cell)

    def _run(self, inputs: Series, states: Any, merge: bool | None) -> unrolling.Unrolled:
        shares = self._shares(states)
        return unrolling.both_ways(self._cells, inputs, shares, merge, self._output_prefix)


class DropoutCell(BaseRNNCell):
    """Dropout as a cell without states."""

    def __init__(
        self, dropout: float, prefix: str = "dropout_", params: RNNParams | None = None
    ) -> None:
        super().__init__(prefix, params)
        self.dropout = checked_rate("dropout", dropout)

    @property
    def state_info(self) -> StateInfo:
        """An empty list."""
        return []

    def __call__(self, inputs: Symbol, states: Any) -> Stepped:
        """The input after dropout, and the states as they came."""
        return symbol.Dropout(inputs, p=self.dropout) if self.dropout else inputs, states

    def _run(self, inputs: Series, states: Any, merge: bool | None) -> unrolling.Unrolled:
        if inputs.is_merged:
            return inputs.like(self(inputs.data, [])[0]), []
        return super()._run(inputs, [], merge)


class ModifierCell(_Group):
    """The base of cells that wrap `base_cell`, and have its variables and states."""

    def __init__(self, base_cell: BaseRNNCell) -> None:
        self.base_cell, self._cells = base_cell, [base_cell]
        super().__init__("", base_cell.params)

    def begin_state(  # type: ignore[override]
        self, init_sym: Callable[..., Any] = symbol.zeros, **kwargs: Any
    ) -> list[Symbol]:
        """The wrapped cell's first states. `init_sym` is what other cells call `func`."""
        return super().begin_state(**{"func": init_sym, **kwargs})


class ZoneoutCell(ModifierCell):
    """In training, elements of the output and of the states keep their last values at these rates."""

    def __init__(
        self, base_cell: BaseRNNCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0
    ) -> None:
        if not _has_steps(base_cell):
            raise ValueError(
                "zoneout works step by step, which fused and bidirectional cells cannot; "
                "apply it to unfused cells of one direction"
            )
        super().__init__(base_cell)
        self.zoneout_outputs = checked_rate("zoneout_outputs", zoneout_outputs)
        self.zoneout_states = checked_rate("zoneout_states", zoneout_states)

    def reset(self) -> None:
        """Start a new graph, with no last output."""
        super().reset()
        self.prev_output: Symbol | None = None

    def __call__(self, inputs: Symbol, states: Any) -> Stepped:
        """One step of the wrapped cell, with zoneout."""
        fresh, proposed = self.base_cell(inputs, states)
        self.prev_output = output = zone_out(symbol, self.zoneout_outputs, fresh, self.prev_output)
        pairs = zip(proposed, states)
        return output, [zone_out(symbol, self.zoneout_states, *pair) for pair in pairs]


def _has_steps(cell: BaseRNNCell) -> bool:
    within = cell._cells if isinstance(cell, _Group) else ()
    return type(cell).__call__ is not BaseRNNCell.__call__ and all(map(_has_steps, within))


class ResidualCell(ModifierCell):
    """Adds the input of each step to its output."""

    def __call__(self, inputs: Symbol, states: Any) -> Stepped:
        """One step of the wrapped cell, plus its input."""
        output, states = self.base_cell(inputs, states)
        return unrolling.plus_input(symbol, output, inputs), states

    def _run(self, inputs: Series, states: Any, merge: bool | None) -> unrolling.Unrolled:
        return unrolling.residual(self.base_cell, inputs, states, merge)
