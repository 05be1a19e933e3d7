"""Recurrent layers, as one ONNX node for each layer."""

import itertools
import math
from typing import Any

import numpy as np

from remx.formats.onnx import Inexpressible
from remx.formats.onnx.cells import CELLS
from remx.formats.onnx.exporter import Exporter, converts
from remx.graph.emitter import Operand


def _parts(F: Exporter, op: Any, parameters: Operand, width: int) -> list[Operand]:
    """The weights and biases, each with its gates in ONNX's order."""
    shapes, gates, parts = op.parameter_shapes(width), CELLS[op.mode][1], []
    edges = itertools.accumulate(map(math.prod, shapes), initial=0)
    for shape, (begin, end) in zip(shapes, itertools.pairwise(edges)):
        flat = F.slice_axis(parameters, axis=0, begin=begin, end=end)
        by_gate = flat.reshape((len(gates), flat.size // len(gates)))
        parts.append(F.take(by_gate, F.array(gates, np.int64)).reshape(shape))
    return parts


@converts("RNN")
def _rnn(F: Exporter, op: Any, data: Operand, parameters: Operand, *rest: Operand) -> list[Operand]:
    for name in ("projection_size", "lstm_state_clip_min", "lstm_state_clip_max"):
        if getattr(op, name) is not None:
            raise Inexpressible(f"ONNX's recurrent layers have no {name}")
    sides, size, (steps, batch, width) = 1 + op.bidirectional, op.state_size, data.shape
    states = rest[: 1 + (op.mode == "lstm")]
    lengths = rest[-1].astype(np.dtype(np.int32)) if op.use_sequence_length else None
    options = {"hidden_size": size, "direction": "bidirectional" if op.bidirectional else "forward"}
    if op.mode == "gru":
        options["linear_before_reset"] = 1
    if op.mode == "rnn_relu":
        options["activations"] = ["Relu"] * sides
    parts, finals = _parts(F, op, parameters, width), []
    for first in range(0, op.num_layers * sides, sides):
        weights, biases = (parts[2 * first + at :][: 2 * sides] for at in (0, len(parts) // 2))
        bias = F.Concat(*biases, dim=0).reshape((sides, 2 * biases[0].size))
        own = [F.stack(*weights[::2]), F.stack(*weights[1::2]), bias, lengths]
        initial = [F.slice_axis(x, axis=0, begin=first, end=first + sides) for x in states]
        kind = CELLS[op.mode][0]
        output, *last = F.writer.several(kind, 1 + len(states), data, *own, *initial, **options)
        by_side = F.tensor(output, (steps, sides, batch, size), data.dtype)
        data = by_side.transpose((0, 2, 1, 3)).reshape((steps, batch, sides * size))
        finals.append([F.tensor(name, (sides, batch, size), data.dtype) for name in last])
    joined = [F.Concat(*layers, dim=0) for layers in zip(*finals)]
    if lengths is not None:  # an empty sequence leaves its initial state, not zeros
        joined = [F._select(lengths.reshape((batch, 1)), *pair) for pair in zip(joined, states)]
    return [data, *joined][: op.visible_outputs()]
