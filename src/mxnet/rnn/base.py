"""The protocol of symbolic cells, and the variables that they share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from mxnet import ndarray, symbol
from mxnet._recurrent import unrolling
from mxnet._recurrent.equations import activate
from mxnet._recurrent.series import Series
from mxnet._recurrent.states import StateInfo, new_state
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

Arrays = dict[str, NDArray]


class RNNParams:
    """Variables by name. Cells that are given the same one share their weights."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._params: dict[str, Symbol] = {}

    def get(self, name: str, **kwargs: Any) -> Symbol:
        """The variable `prefix + name`. The first request makes it, with these options of `var`."""
        key = self._prefix + name
        if key not in self._params:
            self._params[key] = symbol.var(key, **kwargs)
        return self._params[key]


class BaseRNNCell:
    """Adds one step of a recurrence to a graph: `output, states = cell(input, states)`."""

    # Subclasses written for MXNet check this. Here a cell stays usable once it is wrapped.
    _modified = False
    _num_hidden: int

    def __init__(self, prefix: str = "", params: RNNParams | None = None) -> None:
        self._prefix = prefix
        self._params = RNNParams(prefix) if params is None else params
        self.reset()

    def reset(self) -> None:
        """Start a new graph: forget what earlier steps left, and number the steps from 0."""
        self._counter = self._init_counter = -1

    def __call__(self, inputs: Symbol, states: Any) -> tuple[Symbol, list[Symbol]]:
        """One step: the output, and the list of the next states."""
        raise NotImplementedError(f"{type(self).__name__} has no single step; use unroll")

    @property
    def params(self) -> RNNParams:
        """The cell's variables."""
        return self._params

    @property
    def state_info(self) -> StateInfo:
        """The `shape` and `__layout__` of each state, with 0 for the batch size."""
        raise NotImplementedError(f"{type(self).__name__} must define state_info")

    @property
    def state_shape(self) -> list[tuple[int, ...]]:
        """The shape of each state."""
        return [info["shape"] for info in self.state_info]

    @property
    def _gate_names(self) -> Sequence[str]:
        return ()

    def begin_state(self, func: Callable[..., Any] = symbol.zeros, **kwargs: Any) -> list[Symbol]:
        """The states before the first step, each from `func(name=..., shape=..., **kwargs)`."""
        states = []
        for info in self.state_info:
            self._init_counter += 1
            name = f"{self._prefix}begin_state_{self._init_counter}"
            states.append(new_state(func, name, info, kwargs))
        return states

    def _names_by_gate(self) -> Iterator[tuple[str, list[str]]]:
        """The name of each array that holds all the gates, with those of its parts."""
        if self._gate_names:
            for source, role in product(("i2h", "h2h"), ("weight", "bias")):
                stem = self._params._prefix + source
                yield f"{stem}_{role}", [f"{stem}{gate}_{role}" for gate in self._gate_names]

    def unpack_weights(self, args: Mapping[str, NDArray]) -> Arrays:
        """A copy of `args` in which this cell's arrays are split into one for each gate."""
        arrays = dict(args)
        for whole, parts in self._names_by_gate():
            if not _converted(arrays, [whole], parts):
                (joined,) = taken(arrays, [whole])
                rows, rest = divmod(len(joined), len(parts))
                if rest:
                    raise ValueError(f"{whole}, {joined.shape}, cannot hold {len(parts)} gates")
                for i, name in enumerate(parts):
                    arrays[name] = joined[i * rows : (i + 1) * rows].copy()
        return arrays

    def pack_weights(self, args: Mapping[str, NDArray]) -> Arrays:
        """The inverse of `unpack_weights`."""
        arrays = dict(args)
        for whole, parts in self._names_by_gate():
            if not _converted(arrays, parts, [whole]):
                arrays[whole] = ndarray.concat(*taken(arrays, parts), dim=0)
        return arrays

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> tuple[Any, list[Symbol]]:
        """Add `length` steps to the graph, and give the outputs and the last states.

        `inputs` is one symbol in `layout`, or a list with a symbol for each step. `merge_outputs`
        asks for the one form or the other, and None for whichever is cheaper.
        """
        self.reset()
        series = Series(inputs, length, layout)
        if series.F is not symbol:
            raise TypeError("the cells of mx.rnn take Symbols; those of gluon.rnn take NDArrays")
        states = self.begin_state() if begin_state is None else begin_state
        outputs, states = self._run(series, states, merge_outputs)
        return outputs.in_form(merge_outputs), states

    def _run(self, inputs: Series, states: Any, merge: bool | None) -> unrolling.Unrolled:
        """The work of `unroll`. `merge` is a hint, since the outputs are converted afterwards."""
        return unrolling.stepwise(self, inputs, states)

    def _get_activation(self, inputs: Symbol, activation: Any, **kwargs: Any) -> Symbol:
        return activate(symbol, inputs, activation, **kwargs)


def _converted(arrays: Arrays, old: Sequence[str], new: Sequence[str]) -> bool:
    """Whether the work is done already, as it is by another cell that shares the weights."""
    return all(name in arrays for name in new) and not any(name in arrays for name in old)


def taken(arrays: Arrays, names: Sequence[str]) -> list[NDArray]:
    """Remove the arrays of these names, and give them."""
    if missing := [name for name in names if name not in arrays]:
        raise KeyError(f"the cell's parameter {missing[0]} is not among {sorted(arrays)}")
    return [arrays.pop(name) for name in names]
