"""Checks gradients against the forward pass alone, since the oracle shares their formulas.

An element that can be moved without changing any output has a gradient of 0, whatever the heads hold.
This is asked of one operator at a time: between operators, a factor of 0 rightly makes infinity NaN.
"""

from collections.abc import Sequence

import numpy as np

from fuzzing.bounds import Bounded
from fuzzing.oracle import Oracle

_STEP = 1e-6


def inert_elements(oracle: Oracle, inputs: Sequence[Bounded], seed: int) -> dict[str, np.ndarray]:
    """Masks, by the labels of the gradients, of elements that are shown to have no effect."""
    rng, graph = np.random.default_rng(seed), oracle.graph
    heads = [Bounded(rng.uniform(1, 2, oracle.types[name].shape)) for name in graph.outputs]
    exact, masks = oracle.results(inputs, seed, heads), {}

    def outputs_stay(position: int, shift: np.ndarray) -> bool:
        moved = [*inputs]
        moved[position] = Bounded(inputs[position].value + shift)
        found = oracle.results(moved, seed, [])
        return all(np.array_equal(x.value, exact[label].value) for label, x in found.items())

    for position, x in enumerate(graph.inputs):
        # Finite heads only suggest where to look. A gradient that cancels to 0 has an error.
        if (gradient := exact.get(label := f"gradient {x.name}")) is not None:
            mask = (gradient.value == 0) & (gradient.errors == 0)
            shift = mask * rng.uniform(_STEP, 2 * _STEP, x.shape)
            if mask.any() and outputs_stay(position, shift) and outputs_stay(position, -shift):
                masks[label] = mask
    return masks
