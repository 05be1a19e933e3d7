"""Attention for a block of queries at a time, whose scores never leave a thread's scratch memory.

Vectors lie across the queries throughout. So the queries and then the weights are the panels of the
two products, keys and values are read where they lie, and a row's reductions stay within one lane.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from remx.backends import costs
from remx.backends.interface import Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, dot, part_of, unravel
from remx.backends.llvm.language.formulas import Formulas
from remx.backends.llvm.language.values import WIDTH, Int, Pointer, Vector, transposed
from remx.backends.llvm.loops.reducers import Reducer
from remx.backends.llvm.products.tiles import Tile, TileShape, heights, tile_slowing
from remx.core.layout import Strides, row_major
from remx.core.sizes.symbols import computed, typical
from remx.graph.ir import Graph, Value
from remx.ops.primitives.attention import Attention, left_by_passes
from remx.ops.primitives.fused import stages_of
from remx.ops.tensor.reduce import Reduction


class _Form(NamedTuple):
    tile: TileShape
    # For each further operand: whether it varies from query to query, and from key to key.
    varies: tuple[tuple[bool, bool], ...]
    # Of each operand's batch.
    ranks: tuple[int, ...]


class _Matrix(NamedTuple):
    start: Pointer
    down: Int
    across: Int


def attention(op: Attention, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    weighting, slots = op.weighting, [*inputs, *outputs]
    (*batch, queries, depth), (keys, width) = inputs[0].type.shape, inputs[2].type.shape[-2:]
    # An operand is broadcast against what its reader gives.
    readers = [*(op.body.consumers[value][0] for value in op.body.inputs), op.body.nodes[-1]]
    batches = [node.outputs[0].type.shape[:-2] for node in readers]
    layouts = [_in_rows(slots[0]), slots[1].strides, slots[2].strides]
    layouts += [_in_rows(x) if all(_varies(x.strides)) else x.strides for x in inputs[3:]]
    layouts.append(_in_rows(outputs[0]))
    strides = [(0,) * (len(own) + 2 - len(x)) + x for own, x in zip(batches, layouts)]
    threads = jit.threads_for(math.prod(batch) * queries * keys * (depth + width + 32) // 16)
    tile = _tile_shape(*typical((math.prod(batch), queries)), threads)
    form = _Form(tile, tuple(map(_varies, layouts[3:-1])), tuple(map(len, batches)))
    # A block of each: the queries, the scores, the result, and operands that vary with the query.
    lengths = [depth, keys, width, *((keys if x else 1) * by_query for by_query, x in form.varies)]
    sizes = [ceil_div(length, WIDTH) * WIDTH * tile.columns for length in lengths]
    arguments = Arguments(
        batches=batches,
        strides=strides,
        matrices=math.prod(batch),
        queries=queries,
        keys=keys,
        depth=depth,
        width=width,
        slices=[computed(_slices, length) for length in (depth, keys)],
        sizes=sizes,
        formulas=Formulas.arguments(weighting),
    )
    left = tuple(weighting.values.index(value) for (value,) in left_by_passes(weighting))
    key = "attention", weighting.wiring, left, form
    return jit.kernel(
        "attention",
        jit.compiled(key, lambda: _AttentionWriter(weighting, form, arguments).write()),
        layouts[:-1],
        layouts[-1:],
        threads,
        arguments,
        scratch=4 * threads * sum(sizes),
    )


def _in_rows(slot: Slot) -> Strides:
    return slot.strides if slot.strides[-1] == 1 else row_major(slot.type.shape)


def _varies(strides: Strides) -> tuple[bool, bool]:
    down, across = (0, 0, *strides)[-2:]
    return down != 0, across != 0


def _slices(depth: int) -> int:
    return ceil_div(depth, max(costs.attention_slice_depth(), math.isqrt(depth)))


def _tile_shape(matrices: int, queries: int, threads: int) -> TileShape:
    """The one with which the busiest thread ends soonest."""
    vectors, slowing = ceil_div(queries, WIDTH), tile_slowing()

    def cost(shape: tuple[int, int]) -> float:
        blocks, full = ceil_div(vectors, shape[1]), shape[1]
        own = max(vectors / blocks, full - 1 if full > 2 else full)  # as `heights` computes them
        return ceil_div(matrices * blocks, threads) * own * slowing[shape]

    return TileShape(*min(slowing, key=cost))


class _AttentionWriter(Writer):
    def __init__(self, weighting: Graph, form: _Form, arguments: Arguments) -> None:
        k = Builder(len(form.ranks), arguments)
        super().__init__(k, k.arguments)
        self.weighting, self.form = weighting, form
        self.formulas = Formulas(k, k.arguments.formulas, weighting)
        own = k.scratch + k.thread * sum(self.sizes)
        self.panel, self.scores, self.result, *self.copies = (
            own + sum(self.sizes[:number]) for number in range(len(self.sizes))
        )

    def write(self) -> Builder:
        k, full = self.k, self.form.tile.vectors
        vectors = ceil_div(self.queries, WIDTH)
        blocks = ceil_div(vectors, full)
        for matrix, block in k.positions([self.matrices, blocks], *k.share(self.matrices * blocks)):
            queries, keys, values, *others, output = (
                _Matrix(start + dot(unravel(matrix, batch), strides[:-2]), *strides[-2:])
                for start, batch, strides in zip(k.operands, self.batches, self.strides)
            )
            first, end = part_of(vectors, block, blocks)
            self.top, self.bottom = first * WIDTH, (end * WIDTH).min(self.queries)
            self.columns = (end - first).max(full - (full > 2)) * WIDTH
            self._copy_in(queries, self.depth, self.panel)
            for other, copy, (by_query, by_key) in zip(others, self.copies, self.form.varies):
                if by_query:
                    self._copy_in(other, self.keys if by_key else k.integer(1), copy)
            keys, values = (_Matrix(x.start, x.across, x.down) for x in (keys, values))
            for self.vectors in heights(k, end - first, full):
                self._multiply(keys, self.keys, self.depth, self.slices[0], self.panel, self.scores)
                self._weigh(others)
                self._multiply(
                    values, self.width, self.keys, self.slices[1], self.scores, self.result
                )
            self._copy_out(output)
        return k

    def _copy_in(self, source: _Matrix, length: Int, target: Pointer) -> None:
        """Transposes the block's rows. Lanes beyond the last row repeat it."""
        k = self.k
        for lane in k.range(0, self.columns, WIDTH):
            numbers = [(self.top + lane + r).min(self.bottom - 1) for r in range(WIDTH)]
            for cell in k.range(0, length, WIDTH):
                mask = k.first_lanes(length - cell)
                square = [(source.start + n * source.down + cell).load(mask) for n in numbers]
                for r, vector in enumerate(transposed(square)):
                    (target + (cell + r) * self.columns + lane).store(vector)

    def _copy_out(self, output: _Matrix) -> None:
        k = self.k
        for first in k.range(self.top, self.bottom, WIDTH):
            for cell in k.range(0, self.width, WIDTH):
                corner = self.result + cell * self.columns + (first - self.top)
                square = [(corner + r * self.columns).load() for r in range(WIDTH)]
                mask = k.first_lanes(self.width - cell)
                for r, vector in enumerate(transposed(square)):
                    with k.when(first + r < self.bottom):
                        (output.start + (first + r) * output.down + cell).store(vector, mask)

    def _multiply(
        self, lhs: _Matrix, rows: Int, depth: Int, slices: Int, panel: Pointer, target: Pointer
    ) -> None:
        """Each slice of the depth is summed by itself, so that no run of additions is long."""
        k, full, columns = self.k, self.form.tile.rows, self.vectors * WIDTH
        tiles = ceil_div(rows, full)
        least, spare = rows // tiles, rows % tiles
        for piece in k.range(0, slices):
            first, end = part_of(depth, piece, slices)
            start = lhs.start + first * lhs.across
            for number in k.range(0, tiles):
                top, height = number * least + number.min(spare), least + (number < spare)
                for size in heights(k, height, full):
                    tile = Tile(k, size, self.vectors)
                    starts = [start + (top + (height - 1).min(r)) * lhs.down for r in range(size)]
                    tile.accumulate(starts, panel + first * columns, end - first, lhs.across)
                    for adds in k.either(piece > 0):
                        for r in range(size):
                            with k.when(height > r):
                                for v, total in enumerate(tile.row(r)):
                                    cell = target + (top + r) * columns + v * WIDTH
                                    cell.store(cell.load() + total if adds else total)

    def _weigh(self, others: Sequence[_Matrix]) -> None:
        """Turns the scores into weights, in place, with a pass after each round of reductions."""
        k, stages, held = self.k, stages_of(self.weighting), self.weighting.inputs[0]
        known: list[dict[Value, Vector]] = [{} for _ in range(self.vectors)]
        reductions = [node for node in self.weighting.nodes if isinstance(node.op, Reduction)]
        for stage, (left,) in enumerate(left_by_passes(self.weighting)):
            own = [(n, Reducer(n)) for n in reductions if stages[n.inputs[0]] == stage]
            totals = [[k.variable(*reducer.start(k)) for _, reducer in own] for _ in known]
            for key in k.range(0, self.keys):
                step = partial(self._step, others, key, (held, left), own)
                k.by_turns(partial(step, v, known[v], totals[v]) for v in range(self.vectors))
            for results, variables in zip(known, totals):
                for (node, reducer), total in zip(own, variables):
                    (results[node.outputs[0]],) = reducer.finish([total.value], None, None)
            held = left

    def _step(
        self,
        others: Sequence[_Matrix],
        key: Int,
        contents: tuple[Value, Value],
        reductions: Sequence[Any],
        number: int,
        known: dict[Value, Vector],
        totals: Sequence[Any],
    ) -> None:
        """For one vector of scores. `contents` is what they hold before and after."""
        (held, left), row = contents, key * (self.vectors * WIDTH)

        def load(position: int) -> Vector:
            (by_query, by_key), other = self.form.varies[position - 1], others[position - 1]
            if by_query:
                return (self.copies[position - 1] + (row if by_key else 0) + lane).load()
            return (other.start + (key * other.across if by_key else 0)).broadcast()

        lane = self.k.integer(number * WIDTH)  # so that every vector takes as many instructions
        cell = self.scores + row + lane
        evaluate = self.formulas.evaluator(load, known | {held: cell.load()})
        for (node, reducer), total in zip(reductions, totals):
            terms = reducer.terms(evaluate(node.inputs[0]), None, None)
            total.value = reducer.combine(total.value, *terms)
        if left is not held:
            cell.store(evaluate(left))
