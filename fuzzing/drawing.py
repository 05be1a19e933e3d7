"""Draws a graph."""

import contextlib
import math
import random

from fuzzing import layers, moves
from fuzzing.graphs import Graph
from fuzzing.sketch import CHANNELS, LENGTHS, Sketch
from remx.core.errors import MXNetError
from remx.core.types import Shape

# Those that need a certain rank often fail, so they are tried more often.
_WEIGHTS = {
    moves.unary: 6,
    moves.on_a_domain: 1,
    moves.binary: 6,
    moves.reduce: 4,
    moves.transpose: 2,
    moves.reshape: 2,
    moves.window: 2,
    moves.concat: 3,
    moves.split: 1,
    moves.rearrange: 3,
    moves.gather: 0.5,
    moves.rank: 0.3,
    moves.count: 0.2,
    moves.sample: 1,
    moves.mask: 2,
    moves.align: 1,
    moves.suppress: 0.2,
    moves.pool_regions: 0.2,
    moves.solve: 0.3,
    moves.control_flow: 1.5,
    moves.custom: 1,
    moves.assign: 1.5,
    moves.to_sparse: 1,
    moves.through_another_dtype: 0.5,
    layers.softmax: 2,
    layers.prelu: 0.5,
    layers.channels_last: 1.5,
    layers.normalize: 2,
    layers.batch_norm: 2,
    layers.dropout: 1,
    layers.pool: 5,
    layers.resize: 2,
    layers.convolve: 10,
    layers.downsample: 3,
    layers.dense: 3,
    layers.keep_rows: 1.5,
    layers.matrix_product: 1.5,
    layers.attend: 2.5,
    layers.recur: 5,
    layers.twice: 4,
    layers.unroll: 2,
}
_STEMS = {2: layers.sparse_stem, 4: layers.stem}
_LONG_SHARE = 0.02
_RANKS = (0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4, 5, 5, 6, 7, 8)


def draw_graph(rng: random.Random, most_elements: int) -> Graph:
    rank = rng.choice(_RANKS)
    s = Sketch(rng, most_elements, np_shape=rank == 0 or rng.random() < 0.35)
    results: list[str] = []
    if rng.random() < _LONG_SHARE:
        s.most_elements, s.prefers_numpy = 250_000, False
        with contextlib.suppress(MXNetError):
            return s.finish([layers.long_sum(s)])
        return draw_graph(rng, most_elements)
    if rank in _STEMS and rng.random() < 0.4:
        try:
            results.append(_STEMS[rank](s))
        except MXNetError:  # its result was too large
            return draw_graph(rng, most_elements)
        s.live.append(results[0])
    else:
        s.live.append(s.input(_first_shape(rng, rank, most_elements), "data"))
    for _ in range(rng.choice((1, 2, 2, 2, 3, 3, 3, 4, 4, 7)) - len(results)):
        x = s.live[-1] if s.chance(0.7) else rng.choice(s.live)
        while (result := _moved(s, x)) is None:
            pass
        s.live.append(result)
        results.append(result)
    read = {operand for step in s.steps for operand in step.operands}
    others = rng.choices(s.live[1:] or results, k=rng.choice((0, 0, 1, 1, 2)))
    return s.finish([x for x in results if x not in read or x == results[-1]] + others)


def _moved(s: Sketch, x: str) -> str | None:
    (move,) = s.rng.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
    with contextlib.suppress(MXNetError):
        return move(s, x)
    return None


def _first_shape(rng: random.Random, rank: int, most_elements: int) -> Shape:
    """The largest of a few that fit."""
    lengths = LENGTHS[: 3 if rank > 5 else None]
    shapes: list[Shape] = []
    while len(shapes) < (2 if most_elements < 10_000 else 40):
        shape = (rng.choice((1, 2, 3, 4, 6)), rng.choice(CHANNELS), *rng.choices(lengths, k=6))
        shape = (shape[1] * rng.choice((1, 1, 9)),) if rank == 1 else shape[:rank]
        if rank == 2 and rng.random() < 0.5:
            shape = (rng.choice((*CHANNELS, 500)), shape[1])
        shapes += [shape] * (math.prod(shape) <= most_elements)
    return max(shapes, key=math.prod)
