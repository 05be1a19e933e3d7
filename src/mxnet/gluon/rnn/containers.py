"""Cells made of several others, whose states they hold in one flat list."""

from collections.abc import Iterator
from typing import Any, NoReturn

from mxnet._layer_arguments import describe
from mxnet._recurrent import unrolling
from mxnet._recurrent.series import Series
from mxnet._recurrent.states import StateInfo, shared_out, step_through
from mxnet.gluon.rnn.base import HybridRecurrentCell, RecurrentCell


class _Group(RecurrentCell):
    def state_info(self, batch_size: int = 0) -> StateInfo:
        """The `shape` and `__layout__` of each state of each cell."""
        return [info for cell in self._children.values() for info in cell.state_info(batch_size)]

    def begin_state(self, batch_size: int = 0, func: Any = None, **kwargs: Any) -> list[Any]:
        """The first states of each cell, in one list."""
        options = {"batch_size": batch_size, **kwargs} | ({"func": func} if func else {})
        return [state for cell in self._children.values() for state in cell.begin_state(**options)]

    def _shares(self, states: Any) -> list[list[Any]]:
        return shared_out(states, (len(cell.state_info()) for cell in self._children.values()))


class _Stack(_Group):
    def add(self, cell: RecurrentCell) -> None:
        """Put a cell on top of the stack."""
        self.register_child(cell)

    def __len__(self) -> int:
        return len(self._children)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._children.values())

    def __getitem__(self, i: int) -> Any:
        return list(self)[i]

    def __repr__(self) -> str:
        rows = (f"({i}): {cell!r}".replace("\n", "\n  ") for i, cell in enumerate(self))
        return "{}(\n{}\n)".format(type(self).__name__, "\n".join(rows))

    def _run(
        self, inputs: Series, states: Any, merge: bool | None, lengths: Any
    ) -> unrolling.Unrolled:
        return unrolling.stacked(self, inputs, self._shares(states), merge, lengths)


class SequentialRNNCell(_Stack):
    """A stack of cells, each of which feeds the next."""

    def forward(self, inputs: Any, states: Any) -> Any:
        """One step of every cell."""
        self._counter += 1
        return step_through(self, inputs, self._shares(states))


class HybridSequentialRNNCell(_Stack, HybridRecurrentCell):
    """A stack of cells, each of which feeds the next, that can be part of a HybridBlock."""

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        return step_through(self, inputs, self._shares(states))


class BidirectionalCell(_Group, HybridRecurrentCell):
    """Unrolls `l_cell` forwards and `r_cell` backwards, and concatenates their outputs."""

    def __init__(
        self, l_cell: RecurrentCell, r_cell: RecurrentCell, output_prefix: str = "bi_"
    ) -> None:
        super().__init__(prefix="")
        self._output_prefix = output_prefix
        self.register_child(l_cell, "l_cell")
        self.register_child(r_cell, "r_cell")

    def forward(self, inputs: Any, states: Any) -> NoReturn:
        """Refused, since each output depends on the whole sequence."""
        raise NotImplementedError("a BidirectionalCell has no single step; use unroll")

    def __repr__(self) -> str:
        return describe(self, forward=self._children["l_cell"], backward=self._children["r_cell"])

    def _run(
        self, inputs: Series, states: Any, merge: bool | None, lengths: Any
    ) -> unrolling.Unrolled:
        cells, shares = self._children.values(), self._shares(states)
        return unrolling.both_ways(cells, inputs, shares, merge, self._output_prefix, lengths)


def require_steps(cell: RecurrentCell, purpose: str) -> None:
    if any(isinstance(part, BidirectionalCell) for part in cell._walk()):
        raise ValueError(
            f"{purpose} works step by step, which a BidirectionalCell cannot; "
            "apply it to the cell of each direction"
        )
