"""The time loop of one recurrent layer in one direction, and the same loop run backwards.

All that does not depend on the previous step is left outside, to a few large matrix products.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.core.errors import MXNetError
from remx.core.types import Shape
from remx.graph.emitter import Emitter, Operand, as_list
from remx.graph.op import Op
from remx.ops.primitives.elementwise import NUMPY_MATH
from remx.ops.primitives.matmul import MatMul, swap_last
from remx.ops.primitives.recurrent_cells import Cell, CellOutputs, Kind
from remx.ops.tensor.joining import Concat
from remx.ops.tensor.slicing import Window


def as_rows(x: Operand) -> Operand:
    """(steps, batch, width) as (steps * batch, width)."""
    return x.reshape((x.shape[0] * x.shape[1], x.shape[2]))


def run_of(F: Emitter, x: Operand, start: int, length: int, axis: int = 0) -> Operand:
    return F(Window.along(x.shape, axis, start, length), x)


def _by_gate(x: np.ndarray, count: int) -> list[np.ndarray]:
    units = x.shape[-1] // count
    return [x[..., gate * units : (gate + 1) * units] for gate in range(count)]


class _TimeLoop(Op):
    floating = True
    heavy = True
    widens = True
    weight_inputs = ("weight", "bias")
    kind: Kind
    # It starts at the last step. Results are in the data's order all the same.
    reverse: bool = False
    projected: bool = False
    low: float | None = None
    high: float | None = None
    clips_nan: bool = False

    @property
    def cell(self) -> Cell:
        bounds = None if self.low is None or self.high is None else (self.low, self.high)
        return Cell(self.kind, bounds, self.clips_nan)

    def order(self, steps: int) -> range:
        return range(steps)[:: -1 if self.reverse else 1]


class Recur(_TimeLoop):
    """The state after each step, then for gated cells the rest of each CellOutputs.

    `given` is (steps, batch, gates * units), `weight` is (gates, units, state width), and an
    LSTM's `projection` is (state width, units). Only an LSTM's `inner` may have a gradient.
    """

    def input_names(self) -> tuple[str, ...]:
        names = ("given", "weight", "bias", "state", "cell", "projection")
        return names[: 4 + (self.kind == "lstm") + self.projected]

    def output_names(self) -> tuple[str, ...]:
        return ("states", "inner", "gates") if self.cell.is_gated else ("states",)

    def visible_outputs(self) -> int:
        return 1 + (self.kind == "lstm")

    def shapes(self, given: Shape, weight: Shape, *_: Shape) -> list[Shape]:
        shapes = [(*given[:2], weight[2]), (*given[:2], weight[1]), given]
        return shapes[: len(self.output_names())]

    def compute(self, *inputs: np.ndarray) -> list[np.ndarray]:
        (given, weight, bias, state, *rest), cell = inputs, self.cell
        count, matrix = cell.gate_count, weight.reshape(given.shape[2], state.shape[1]).T
        results = [np.empty(shape, given.dtype) for shape in self.shapes(given.shape, weight.shape)]
        carried = rest[0] if rest else state
        for t in self.order(len(given)):
            recalled = _by_gate(state @ matrix + bias, count)
            step = cell.step(NUMPY_MATH, _by_gate(given[t], count), recalled, carried)
            state = results[0][t] = step.state @ rest[1].T if self.projected else step.state
            carried = step.inner if rest else state
            if cell.is_gated:
                results[1][t] = step.inner
                np.concatenate(step.gates, axis=1, out=results[2][t])
        return results

    def gradient(self, F: Emitter, grads: Any, outputs: Any, *inputs: Operand) -> Any:
        (_, weight, _, state, *rest), outputs = inputs, as_list(outputs)
        op = RecurGradient(**{name: getattr(self, name) for name in self.attributes()})
        first = rest if rest else [state] * self.cell.is_gated
        heads = as_list(grads)[: self.visible_outputs()]
        found = dict(zip(op.output_names(), F.all(op, weight, *outputs, *heads, *first)))
        recalled = as_rows(found.get("by_recalled", found["by_given"]))

        def by_weight() -> Operand:
            previous = as_rows(self._previous(F, state, outputs[0]))
            if self.kind == "rnn_relu":  # its state can overflow in the steps past a sequence's end
                previous = previous.unless(F.abs(recalled).sum([1], keepdims=True).equals(0))
            return F(MatMul(), swap_last(recalled), previous)

        def by_projection() -> Operand:
            _, cells, gates = outputs
            units = cells.shape[2]
            unprojected = run_of(F, gates, 3 * units, units, axis=2) * F.tanh(cells)
            return F(MatMul(), swap_last(as_rows(found["by_states_in_all"])), as_rows(unprojected))

        initial = found["by_state"], found.get("by_cell")
        return [found["by_given"], by_weight, lambda: recalled.sum([0]), *initial, by_projection]

    def _previous(self, F: Emitter, initial: Operand, states: Operand) -> Operand:
        """The state that each step started from."""
        first, steps = initial.reshape((1, *initial.shape)), states.shape[0]
        if steps == 1:
            return first
        parts = [first, run_of(F, states, int(self.reverse), steps - 1)]
        return F(Concat(num_args=2, dim=0), *(parts[::-1] if self.reverse else parts))


class RecurGradient(_TimeLoop):
    """The gradients of what entered each step's gates, and of the initial state.

    `carried` is what the first step started from: an LSTM's cell, or a GRU's state.
    """

    def input_names(self) -> tuple[str, ...]:
        if not self.cell.is_gated:
            return ("weight", "states", "by_states")
        heads = ("by_states", "by_cells")[: 1 + (self.kind == "lstm")]
        last = ("carried", "projection")[: 1 + self.projected]
        return ("weight", "states", "inner", "gates", *heads, *last)

    def output_names(self) -> tuple[str, ...]:
        further = {"gru": ("by_recalled",), "lstm": ("by_cell", "by_states_in_all")}
        return ("by_given", "by_state", *further.get(self.kind, ())[: 1 + self.projected])

    def shapes(self, weight: Shape, states: Shape, *_: Shape) -> list[Shape]:
        wide = (*states[:2], weight[0] * weight[1])
        others = {
            "by_state": states[1:],
            "by_cell": (states[1], weight[1]),
            "by_states_in_all": states,
        }
        return [others.get(name, wide) for name in self.output_names()]

    def compute(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        x, cell, (weight, states) = dict(zip(self.input_names(), inputs)), self.cell, inputs[:2]
        shapes, is_lstm = self.shapes(weight.shape, states.shape), self.kind == "lstm"
        found = {n: np.zeros(shape, states.dtype) for n, shape in zip(self.output_names(), shapes)}
        recalled = found.get("by_recalled", found["by_given"])
        matrix = weight.reshape(recalled.shape[2], states.shape[2])
        order, history = self.order(len(states)), x["inner"] if is_lstm else states
        by_state, by_carried = found["by_state"], 0
        for number, t in reversed(list(enumerate(order))):
            by_state, step = by_state + x["by_states"][t], CellOutputs(states[t])
            if cell.is_gated:
                step = CellOutputs(
                    states[t], x["inner"][t], _by_gate(x["gates"][t], cell.gate_count)
                )
            if is_lstm:
                by_carried = by_carried + x["by_cells"][t]
            if self.projected:
                found["by_states_in_all"][t], by_state = by_state, by_state @ x["projection"]
            carried = history[order[number - 1]] if number else x.get("carried")
            by_input, by_recalled, by_carried = cell.step_gradient(
                NUMPY_MATH, step, carried, by_state, by_carried
            )
            np.concatenate(by_input, axis=1, out=found["by_given"][t])
            if self.kind == "gru":
                np.concatenate(by_recalled, axis=1, out=recalled[t])
            by_state = recalled[t] @ matrix
        found["by_state"] = by_state + by_carried if self.kind == "gru" else by_state
        found["by_cell"] = by_carried
        return [found[name] for name in self.output_names()]

    def gradient(self, *_: Any) -> Any:
        raise MXNetError("RNN has no second-order gradient; unroll recurrent cells for that")
