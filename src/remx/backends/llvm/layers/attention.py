"""Attention for a block of queries at a time, whose scores never leave a thread's scratch memory.

Vectors lie across the queries throughout. So the queries and then the weights are the panels of the
two products, keys and values need no packing, and a row's reductions stay within one lane.
The gradients of keys and values sum over the queries, so one thread takes all blocks of a matrix.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from remx.backends import costs
from remx.backends.interface import Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, Writer, ceil_div, dot, part_of, unravel
from remx.backends.llvm.language.formulas import Formulas
from remx.backends.llvm.language.values import WIDTH, Int, Pointer, Vector, transposed
from remx.backends.llvm.loops.reducers import Reducer
from remx.backends.llvm.products.tiles import Tile, TileShape, heights, tile_slowing
from remx.core.layout import Strides, dense_strides
from remx.core.sizes.symbols import computed, largest, typical
from remx.graph.ir import Graph, Value
from remx.ops.primitives.attention import Attention, Mixing
from remx.ops.primitives.fused import stages_of
from remx.ops.tensor.reduce import Reduction

T = TypeVar("T")


class _Form(NamedTuple):
    tile: TileShape
    mixings: tuple[Mixing, ...]
    # The operator's `rows_held`, as positions among the weighting's values.
    held: tuple[tuple[int, ...], ...]
    # For each further operand: whether it varies from query to query, and from key to key.
    varies: tuple[tuple[bool, bool], ...]
    # For the keys of each first product, and each mixing's values: whether its gaps are closed.
    compacts: tuple[bool, ...]
    # Of each operand's batch.
    ranks: tuple[int, ...]


class _Matrix(NamedTuple):
    start: Pointer
    down: Int
    across: Int

    def flipped(self) -> "_Matrix":
        return _Matrix(self.start, self.across, self.down)


def attention(op: Attention, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    weighting, mixings, count = op.weighting, op.mixings, len(op.scorings)
    *batch, queries, keys = weighting.inputs[0].type.shape
    pairs, values, others = _by_role(inputs, count, len(mixings))
    depths = [slot.type.shape[-1] for slot in pairs[::2]]
    widths = [slot.type.shape[-1 - x.is_flipped] for slot, x in zip(values, mixings)]
    layouts = [x.strides if i % 2 else _in_rows(x) for i, x in enumerate(pairs)]
    layouts += [
        _in_rows(x, m.is_flipped) if m.sums_queries else x.strides for x, m in zip(values, mixings)
    ]
    layouts += [_in_rows(x) if all(_varies(x.strides)) else x.strides for x in others]
    varies = tuple(map(_varies, layouts[len(pairs) + len(values) :]))
    layouts += [_in_rows(slot, x.is_flipped) for slot, x in zip(outputs, mixings)]
    # An operand is broadcast against what its reader gives.
    results = [op.body.consumers[value][0].outputs[0] for value in op.body.inputs]
    batches = [value.type.shape[:-2] for value in (*results, *op.body.outputs)]
    matrices = math.prod(batch)
    threads = jit.threads_for(matrices * queries * keys * (sum(depths + widths) + 32) // 16)
    sharing = 1 if any(x.sums_queries for x in mixings) else threads
    tile = _tile_shape(typical(matrices), typical(queries), sharing)
    held = tuple(tuple(map(weighting.values.index, own)) for own in op.rows_held)
    by_key = [(slot, True) for slot in pairs[1::2]]
    by_key += [(slot, x.is_flipped) for slot, x in zip(values, mixings)]
    is_reread = [True] * count + [not x.sums_queries for x in mixings]
    is_repaid = typical(queries) > costs.WORTH_COMPACTING * tile.columns
    compacts = tuple(is_repaid and x and _has_gaps(*pair) for x, pair in zip(is_reread, by_key))
    form = _Form(tile, tuple(mixings), held, varies, compacts, tuple(map(len, batches)))

    def block(length: int) -> int:
        return ceil_div(length, WIDTH) * WIDTH * tile.columns

    sizes = [block(largest([*depths, tile.columns]))]
    sizes += [block(keys)] * max(map(len, held))
    sizes += [block((keys if by_key else 1) * by_query) for by_query, by_key in varies]
    sizes += [
        block(ceil_div(width, tile.columns) * keys if x.sums_queries else width)
        for width, x in zip(widths, mixings)
    ]
    compact_sizes = [
        keys * ceil_div(n, WIDTH) * WIDTH * x for n, x in zip(depths + widths, compacts)
    ]
    arguments = Arguments(
        batches=batches,
        strides=[(0,) * (len(own) + 2 - len(x)) + x for own, x in zip(batches, layouts)],
        matrices=matrices,
        queries=queries,
        keys=keys,
        depths=depths,
        widths=widths,
        slices=[computed(_slices, length) for length in (*depths, keys)],
        sizes=sizes + compact_sizes,
        formulas=Formulas.arguments(weighting),
    )
    key = "attention", weighting.wiring, form
    return jit.kernel(
        "attention" if count == 1 == len(mixings) else "attention:several products",
        jit.compiled(key, lambda: _AttentionWriter(weighting, form, arguments).write()),
        layouts[: len(inputs)],
        layouts[len(inputs) :],
        threads,
        arguments,
        scratch=4 * threads * sum(arguments.sizes),
    )


def _by_role(inputs: Sequence[T], scorings: int, mixings: int) -> tuple[Sequence[T], ...]:
    first, second = 2 * scorings, 2 * scorings + mixings
    return inputs[:first], inputs[first:second], inputs[second:]


def _in_rows(slot: Slot, is_flipped: bool = False) -> Strides:
    """With the elements of each row adjacent, or of each column if it is flipped."""
    order = list(range(len(slot.strides)))
    order.append(order.pop(-1 - is_flipped))
    return slot.strides if slot.strides[order[-1]] == 1 else dense_strides(slot.type.shape, order)


def _has_gaps(slot: Slot, is_flipped: bool) -> bool:
    """Rows of one head lie far apart, and so crowd into a few of the caches' sets."""
    down, across = slot.strides[-2:][:: -1 if is_flipped else 1]
    return across == 1 and typical(down) > 2 * typical(slot.type.shape[-1 - is_flipped])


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
        self.panel, *blocks = (own + sum(self.sizes[:i]) for i in range(len(self.sizes)))
        blocks, self.compact = blocks[: -len(form.compacts)], blocks[-len(form.compacts) :]
        # For the rows that are held, operands that vary with the query, and the results.
        planes, ends = max(map(len, form.held)), len(form.mixings)
        self.planes, self.copies, self.totals = (
            blocks[:planes],
            blocks[planes:-ends],
            blocks[-ends:],
        )
        self.held = [[weighting.values[i] for i in positions] for positions in form.held]

    def write(self) -> Builder:
        k, full, mixings = self.k, self.form.tile.vectors, self.form.mixings
        vectors = ceil_div(self.queries, WIDTH)
        blocks = ceil_div(vectors, full)
        tasks: Any = k.share(self.matrices * blocks)
        if any(x.sums_queries for x in mixings):
            tasks = [matrix * blocks for matrix in k.share(self.matrices)]
        previous = k.variable(k.integer(-1))
        for matrix, block in k.positions([self.matrices, blocks], *tasks):
            first, end = part_of(vectors, block, blocks)
            self.top, self.bottom = first * WIDTH, (end * WIDTH).min(self.queries)
            self.count = end - first
            self.columns = self._columns(self.count)
            self.is_new, previous.value = matrix > previous.value, matrix
            self._block(matrix)
        return k

    def _block(self, matrix: Int) -> None:
        k, full, mixings = self.k, self.form.tile.vectors, self.form.mixings
        operands = [
            _Matrix(start + dot(unravel(matrix, batch), strides[:-2]), *strides[-2:])
            for start, batch, strides in zip(k.operands, self.batches, self.strides)
        ]
        pairs, values, others = _by_role(operands[: -len(mixings)], len(self.depths), len(mixings))
        for i, (depth, plane) in enumerate(zip(self.depths, self.planes)):
            self._copy_in(pairs[2 * i], depth, self.panel)
            keys = self._compacted(i, pairs[2 * i + 1].flipped(), depth)
            self._multiply(keys, self.panel, plane, (self.keys, depth, self.count), self.slices[i])
        for other, copy, (by_query, by_key) in zip(others, self.copies, self.form.varies):
            if by_query:
                self._copy_in(other, self.keys if by_key else k.integer(1), copy)
        for vectors in heights(k, self.count, full):
            self._weigh(others, vectors)
        for i, (mixing, output) in enumerate(zip(mixings, operands[-len(mixings) :])):
            own, output = (x.flipped() if mixing.is_flipped else x for x in (values[i], output))
            own = self._compacted(len(self.depths) + i, own, self.widths[i])
            weights = self.planes[self.held[-1].index(self.weighting.outputs[i])]
            mix = self._sum_queries if mixing.sums_queries else self._sum_keys
            mix(weights, own, self.widths[i], self.totals[i], output)

    def _compacted(self, number: int, source: _Matrix, length: Int) -> _Matrix:
        """Keys or values, or the copy of them that a thread's first block of the matrix makes."""
        if not self.form.compacts[number]:
            return source
        copy = _Matrix(self.compact[number], ceil_div(length, WIDTH) * WIDTH, self.k.integer(1))
        with self.k.when(self.is_new):
            self._copy_rows(source.start, source.down, self.keys, length, copy)
        return copy

    def _copy_rows(self, start: Pointer, down: Int, rows: Int, length: Int, copy: _Matrix) -> None:
        for row in self.k.range(0, rows):
            for cell in self.k.range(0, copy.down, WIDTH):
                vector = (start + row * down + cell).load(self.k.first_lanes(length - cell))
                (copy.start + row * copy.down + cell).store(vector)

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

    def _sum_keys(
        self, weights: Pointer, values: _Matrix, width: Int, totals: Pointer, output: _Matrix
    ) -> None:
        k, sizes = self.k, (width, self.keys, self.count)
        self._multiply(values.flipped(), weights, totals, sizes, self.slices[-1])
        for first in k.range(self.top, self.bottom, WIDTH):
            for cell in k.range(0, width, WIDTH):
                corner = totals + cell * self.columns + (first - self.top)
                square = [(corner + r * self.columns).load() for r in range(WIDTH)]
                mask = k.first_lanes(width - cell)
                for r, vector in enumerate(transposed(square)):
                    with k.when(first + r < self.bottom):
                        (output.start + (first + r) * output.down + cell).store(vector, mask)

    def _sum_queries(
        self, weights: Pointer, values: _Matrix, width: Int, totals: Pointer, output: _Matrix
    ) -> None:
        """Here vectors lie along the values, a panel at a time. The last block writes the result."""
        k, tile, depth = self.k, self.form.tile, self.bottom - self.top
        vectors = ceil_div(width, WIDTH)
        panels, lhs = ceil_div(vectors, tile.vectors), _Matrix(weights, self.columns, k.integer(1))
        for panel in k.range(0, panels):
            first, end = part_of(vectors, panel, panels)
            left, columns = first * WIDTH, self._columns(end - first)
            own = totals + panel * self.keys * tile.columns
            start, copy = (
                values.start + self.top * values.down + left,
                _Matrix(self.panel, columns, k.integer(1)),
            )
            self._copy_rows(start, values.down, depth, width - left, copy)
            sizes = self.keys, depth, end - first
            self._multiply(lhs, self.panel, own, sizes, k.integer(1), adds=self.top > 0)
            with k.when(self.bottom.equals(self.queries)):
                for row, cell in k.cells([(0, self.keys), (first, end)]):
                    total = (own + row * columns + (cell - first) * WIDTH).load()
                    target = output.start + row * output.down + cell * WIDTH
                    target.store(total, k.first_lanes(width - cell * WIDTH))

    def _columns(self, vectors: Int) -> Int:
        """As many as `heights` computes for so many vectors."""
        full = self.form.tile.vectors
        return vectors.max(full - (full > 2)) * WIDTH

    def _multiply(
        self,
        lhs: _Matrix,
        panel: Pointer,
        target: Pointer,
        sizes: tuple[Int, Int, Int],
        slices: Int,
        adds: Any = False,
    ) -> None:
        """`sizes` are the rows, the depth and the panel's vectors. Each slice of the depth is summed
        by itself, so that no run of additions is long."""
        k, shape, (rows, depth, count) = self.k, self.form.tile, sizes
        tiles = ceil_div(rows, shape.rows)
        least, spare = rows // tiles, rows % tiles
        for vectors in heights(k, count, shape.vectors):
            columns = vectors * WIDTH
            for piece, number in k.cells([(0, slices), (0, tiles)]):
                first, end = part_of(depth, piece, slices)
                top, height = number * least + number.min(spare), least + (number < spare)
                start = lhs.start + top * lhs.down + first * lhs.across
                for size in heights(k, height, shape.rows):
                    tile = Tile(k, size, vectors)
                    starts = [start + (height - 1).min(r) * lhs.down for r in range(size)]
                    tile.accumulate(starts, panel + first * columns, end - first, lhs.across)
                    for is_added in k.either((piece > 0) | adds):
                        self._store(tile, height, target + top * columns, is_added)

    def _store(self, tile: Tile, height: Int, target: Pointer, adds: bool) -> None:
        for row in range(len(tile.sums)):
            with self.k.when(height > row):
                for number, total in enumerate(tile.row(row)):
                    cell = target + (row * tile.vectors + number) * WIDTH
                    cell.store(cell.load() + total if adds else total)

    def _weigh(self, others: Sequence[_Matrix], vectors: int) -> None:
        """Turns the scores into weights, in place, with a pass after each round of reductions."""
        k, stages = self.k, stages_of(self.weighting)
        known: list[dict[Value, Vector]] = [{} for _ in range(vectors)]
        reductions = [node for node in self.weighting.nodes if isinstance(node.op, Reduction)]
        for stage in range(len(self.held) - 1):
            own = [(n, Reducer(n)) for n in reductions if stages[n.inputs[0]] == stage]
            totals = [[k.variable(*reducer.start(k)) for _, reducer in own] for _ in known]
            for key in k.range(0, self.keys):
                step = partial(self._step, others, stage, own, key, key * (vectors * WIDTH))
                k.by_turns(partial(step, v, known[v], totals[v]) for v in range(vectors))
            for results, variables in zip(known, totals):
                for (node, reducer), total in zip(own, variables):
                    (results[node.outputs[0]],) = reducer.finish([total.value], None, None)

    def _step(
        self,
        others: Sequence[_Matrix],
        stage: int,
        reductions: Sequence[Any],
        key: Int,
        row: Int,
        number: int,
        known: dict[Value, Vector],
        totals: Sequence[Any],
    ) -> None:
        """One pass's work on one vector of scores."""
        lane = self.k.integer(number * WIDTH)  # so that every vector takes as many instructions

        def load(position: int) -> Vector:
            i = position - len(self.depths)
            (by_query, by_key), other = self.form.varies[i], others[i]
            if by_query:
                return (self.copies[i] + (row if by_key else 0) + lane).load()
            return (other.start + (key * other.across if by_key else 0)).broadcast()

        before, after = self.held[stage : stage + 2]
        cells = [plane + row + lane for plane in self.planes]
        loaded = {value: cell.load() for value, cell in zip(before, cells)}
        evaluate = self.formulas.evaluator(load, known | loaded)
        for (node, reducer), total in zip(reductions, totals):
            terms = reducer.terms(evaluate(node.inputs[0]), None, None)
            total.value = reducer.combine(total.value, *terms)
        for i, value in enumerate(after):
            if [value] != before[i : i + 1]:
                cells[i].store(evaluate(value))
