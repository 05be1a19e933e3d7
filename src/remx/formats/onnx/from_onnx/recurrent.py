"""RNN, LSTM and GRU: as the RNN operator where that has the form, and otherwise step by step."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from remx.formats.onnx import Inexpressible
from remx.formats.onnx.cells import CELLS
from remx.formats.onnx.from_onnx.slices import sliced
from remx.formats.onnx.importing.converters import Step, converters, converts
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.traced import (
    Traced,
)
from remx.graph.emitter import as_list

# The mode for each operator and its activations. The first of each operator is its default.
_MODES: dict[str, dict[tuple[str, ...], str]] = {
    "LSTM": {("Sigmoid", "Tanh", "Tanh"): "lstm"},
    "GRU": {("Sigmoid", "Tanh"): "gru"},
    "RNN": {("Tanh",): "rnn_tanh", ("Relu",): "rnn_relu"},
}
# The activations that can be imported, and how many of `alpha` and `beta` each takes.
_SETTINGS = {"Relu": 0, "Sigmoid": 0, "Softplus": 0, "Softsign": 0, "Tanh": 0}
_SETTINGS |= {"Elu": 1, "LeakyRelu": 1, "HardSigmoid": 2}


def _parts(G: Folder, data: Any, count: int, axis: int = 0) -> list[Any]:
    return as_list(G.SliceChannel(data, num_outputs=count, axis=axis))


def _flat_parameters(G: Folder, mode: str, sides: int, *given: Any) -> Traced:
    # Without their names, stored weights fold into one parameter.
    weights, recurrent, bias = (G.array(x.value) if x.is_constant else x for x in given)
    order = np.argsort(CELLS[mode][1])
    blocks = [
        x for side in zip(_parts(G, weights, sides), _parts(G, recurrent, sides)) for x in side
    ]
    blocks += _parts(G, bias.reshape((2 * sides, bias.shape[1] // 2)), 2 * sides)
    gates = [_parts(G, x.reshape((x.size,)), len(order)) for x in blocks]
    return G.Concat(*[own[i] for own in gates for i in order], dim=0)


def _activations(G: Folder, names: Sequence[str], alphas: Any, betas: Any, clip: Any) -> list[Any]:
    def applied(step: Step, x: Traced) -> Traced:
        x = x if clip is None else G.clip(x, a_min=-clip, a_max=clip)
        return converters()[step.kind](G, step, [x])[0]

    functions, settings = [], {"alpha": list(alphas), "beta": list(betas)}
    for name in names:
        own = {key: rest.pop(0) for key, rest in list(settings.items())[: _SETTINGS[name]] if rest}
        functions.append(functools.partial(applied, Step(name, G.opset, own)))
    return functions


class _Cell:
    """One direction of a layer. `fed` is the input's share of the gates."""

    def __init__(
        self, G: Folder, recurrent: Any, bias: Any, peepholes: Any, functions: Any, variant: int
    ) -> None:
        self._G, self._recurrent, self._bias = G, recurrent, bias
        self._peepholes, self._functions, self._variant = peepholes, functions, variant

    def _held(self, state: Any) -> Any:
        return self._G.dot(state, self._recurrent, transpose_b=True) + self._bias

    def rnn(self, fed: Any, state: Any) -> list[Any]:
        return [self._functions[0](fed + self._held(state))]

    def gru(self, fed: Any, state: Any) -> list[Any]:
        G, (gate, squash) = self._G, self._functions
        new, old = _parts(G, fed, 3, 1), _parts(G, self._held(state), 3, 1)
        update, reset = gate(new[0] + old[0]), gate(new[1] + old[1])
        past = reset * old[2] if self._variant else _parts(G, self._held(reset * state), 3, 1)[2]
        return [(1 - update) * squash(new[2] + past) + update * state]

    def lstm(self, fed: Any, state: Any, cell: Any) -> list[Any]:
        gate, squash, show = self._functions
        entry, exit_, forget, candidate = _parts(self._G, fed + self._held(state), 4, 1)

        def opened(total: Any, position: int, cell: Any) -> Any:
            if self._peepholes is None:
                return gate(total)
            return gate(total + _parts(self._G, self._peepholes, 3)[position] * cell)

        entry = opened(entry, 0, cell)
        cell = (1 - entry if self._variant else opened(forget, 2, cell)) * cell + entry * squash(
            candidate
        )
        return [opened(exit_, 1, cell) * show(cell), cell]


def _unrolled(
    G: Folder, step: Any, fed: Any, states: list[Any], lengths: Any, backwards: bool
) -> list[Any]:
    items, outputs = list(enumerate(_parts(G, fed, operator.index(fed.shape[0])))), []
    for time, item in reversed(items) if backwards else items:
        new = step(G.squeeze(item, axis=0), *states)
        if lengths is None:
            states = new
            outputs.append(new[0])
        else:
            has_ended = lengths.along(0, 2) <= time
            states = [G._select(has_ended, *pair) for pair in zip(states, new)]
            outputs.append(new[0].unless(has_ended))
    return [G.stack(*outputs[:: -1 if backwards else 1]), *states]


def _layer(
    kind: str,
    G: Folder,
    data: Any,
    weights: Traced,
    recurrent: Traced,
    bias: Any = None,
    lengths: Any = None,
    state: Any = None,
    cell: Any = None,
    peepholes: Any = None,
    *,
    activation_alpha: Any = (),
    activation_beta: Any = (),
    activations: Any = None,
    clip: float | None = None,
    direction: Literal["forward", "reverse", "bidirectional"] = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> list[Traced]:
    sides, usual = 1 + (direction == "bidirectional"), next(iter(_MODES[kind]))
    names, size = (
        tuple(activations or usual * sides)[: len(usual) * sides],
        hidden_size or recurrent.shape[2],
    )
    if unknown := set(names).difference(_SETTINGS):
        raise Inexpressible(f"remx has no equivalent of the activation {min(unknown)}")

    def swapped(x: Any) -> Any:
        return x.transpose((1, 0, 2)) if layout else x

    data, given = swapped(data), [state, cell][: 1 + (kind == "LSTM")]
    blank = sides, data.shape[1], size
    states = [G.constant(0, blank, data.dtype) if x is None else swapped(x) for x in given]
    bias = G.constant(0, (sides, 2 * weights.shape[1]), data.dtype) if bias is None else bias
    mode = {own * sides: mode for own, mode in _MODES[kind].items()}.get(names)
    is_usual = peepholes is None and clip is None and not input_forget and direction != "reverse"
    if mode and is_usual and linear_before_reset == (kind == "GRU"):
        output, *finals = G.RNN(
            data,
            _flat_parameters(G, mode, sides, weights, recurrent, bias),
            *states,
            *([] if lengths is None else [lengths]),
            mode=mode,
            state_size=size,
            num_layers=1,
            bidirectional=sides > 1,
            state_outputs=True,
            use_sequence_length=lengths is not None,
        )
        output = G.Reshape(output, shape=(0, 0, sides, size)).transpose((0, 2, 1, 3))
    else:
        functions, results = _activations(G, names, activation_alpha, activation_beta, clip), []
        for side in range(sides):
            w, r, b, p, *first = (
                x if x is None else G.squeeze(sliced(G, x, 0, side, side + 1), axis=0)
                for x in (weights, recurrent, bias, peepholes, *states)
            )
            b, own = _parts(G, b, 2), functions[side * len(usual) :][: len(usual)]
            step = getattr(
                _Cell(G, r, b[1], p, own, linear_before_reset or input_forget), kind.lower()
            )
            fed = G.dot(data, w, transpose_b=True) + b[0]
            results.append(
                _unrolled(G, step, fed, first, lengths, bool(side) or direction == "reverse")
            )
        output, *finals = (G.stack(*own, axis=int(i == 0)) for i, own in enumerate(zip(*results)))
    return [output.transpose((2, 0, 1, 3)) if layout else output, *map(swapped, finals)]


for _kind in _MODES:
    converts(_kind)(functools.partial(_layer, _kind))
