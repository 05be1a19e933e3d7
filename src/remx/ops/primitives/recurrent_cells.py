"""One step of each kind of recurrent cell, as formulas that NumPy evaluates and LLVM compiles."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from remx.ops.primitives.elementwise import Math, Number

Kind = Literal["gru", "lstm", "rnn_relu", "rnn_tanh"]
GATE_COUNTS = {"gru": 3, "lstm": 4, "rnn_relu": 1, "rnn_tanh": 1}


class CellOutputs(NamedTuple):
    """What a step gives. A cell without gates has only a state."""

    state: Number
    # An LSTM's cell, or the previous state's share in a GRU's candidate before it is reset.
    inner: Number = None
    gates: Sequence[Number] = ()


class CellGradients(NamedTuple):
    by_input: Sequence[Number]
    by_recalled: Sequence[Number]
    by_carried: Number = None


class Cell(NamedTuple):
    """`given` is what the input adds to each gate, and `recalled` what the previous state adds.

    `carried` passes from step to step without a product: an LSTM's cell, or a GRU's state.
    """

    kind: Kind
    # The bounds of an LSTM's cell, and whether NaN becomes the lower one.
    bounds: tuple[float, float] | None = None
    clips_nan: bool = False

    @property
    def gate_count(self) -> int:
        return GATE_COUNTS[self.kind]

    @property
    def is_gated(self) -> bool:
        return self.gate_count > 1

    def step(
        self, m: Math, given: Sequence[Number], recalled: Sequence[Number], carried: Number
    ) -> CellOutputs:
        if self.kind == "gru":
            reset, keep = (m.sigmoid(given[i] + recalled[i]) for i in range(2))
            candidate = m.tanh(given[2] + reset * recalled[2])
            state = (1 - keep) * candidate + keep * carried
            return CellOutputs(state, recalled[2], (reset, keep, candidate))
        sums = [a + b for a, b in zip(given, recalled)]
        if self.kind != "lstm":
            return CellOutputs(
                m.tanh(sums[0]) if self.kind == "rnn_tanh" else m.maximum(sums[0], 0)
            )
        admit, keep, emit = (m.sigmoid(sums[i]) for i in (0, 1, 3))
        candidate = m.tanh(sums[2])
        cell = keep * carried + admit * candidate
        if self.bounds is not None:
            low, high = self.bounds
            cell = m.where(cell > low, cell, low) if self.clips_nan else m.maximum(cell, low)
            cell = m.minimum(cell, high)
        return CellOutputs(emit * m.tanh(cell), cell, (admit, keep, candidate, emit))

    def step_gradient(
        self, m: Math, step: CellOutputs, carried: Number, by_state: Number, by_carried: Number
    ) -> CellGradients:
        """`by_carried` is the gradient of what this step carries on to the next."""
        if self.kind == "lstm":
            return self._lstm_gradient(m, step, carried, by_state, by_carried)
        if self.kind == "gru":
            (reset, keep, candidate), total = step.gates, by_state + by_carried
            by_candidate = total * (1 - keep) * (1 - candidate * candidate)
            by_reset = by_candidate * step.inner * reset * (1 - reset)
            by_keep = total * (carried - candidate) * keep * (1 - keep)
            both = by_reset, by_keep
            return CellGradients((*both, by_candidate), (*both, by_candidate * reset), total * keep)
        is_tanh, state = self.kind == "rnn_tanh", step.state
        by_sum = by_state * (1 - state * state) if is_tanh else m.where(state > 0, by_state, 0)
        return CellGradients([by_sum], [by_sum])

    def _lstm_gradient(
        self, m: Math, step: CellOutputs, previous: Number, by_state: Number, by_cell: Number
    ) -> CellGradients:
        (admit, keep, candidate, emit), squashed = step.gates, m.tanh(step.inner)
        by_cell = by_cell + by_state * emit * (1 - squashed * squashed)
        if self.bounds is not None:
            low, high = self.bounds
            by_cell = m.where((step.inner <= low) | (step.inner >= high), 0, by_cell)
        by_sums = (
            by_cell * candidate * admit * (1 - admit),
            by_cell * previous * keep * (1 - keep),
            by_cell * admit * (1 - candidate * candidate),
            by_state * squashed * emit * (1 - emit),
        )
        return CellGradients(by_sums, by_sums, by_cell * keep)
