"""One kernel for a Loop of elementwise operators and reductions.

The outer dimensions are split into groups, which have separate results, and the rows of a group.
A task is a group, or a part of one when there are too few to go round the threads; the parts'
totals then meet in scratch memory.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

from remx.backends import costs
from remx.backends.interface import Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments, Number
from remx.backends.llvm.language.builder import TOGETHER, Builder, Writer, ceil_div, dot, unravel
from remx.backends.llvm.language.formulas import Formulas
from remx.backends.llvm.language.narrow import pointer_to
from remx.backends.llvm.language.values import WIDTH, Int, Mask, Pointer, Vector
from remx.backends.llvm.loops import short_rows
from remx.backends.llvm.loops.nest import Dimension, Nest, arrange, feeds_on_reductions, volume
from remx.backends.llvm.loops.reducers import Reducer
from remx.core.layout import Strides, has_short_rows
from remx.core.sizes.symbols import matches, may_be_ragged, typical
from remx.core.types import TensorType
from remx.graph.ir import Graph, Node, Value
from remx.ops.primitives.fused import Loop, stages_of
from remx.ops.tensor.reduce import Reduction

_FEW_ROWS = 16

_Terms = list[tuple[Reducer, Any]]
# Writes the work at a column, with a mask or None.
_Step = Callable[[Int, Mask | None], _Terms]


class _Form(NamedTuple):
    """All that the code depends on, besides the body's wiring."""

    group_rank: int
    row_rank: int
    # Each operand's stride along the innermost dimension, 0 or 1.
    steps: tuple[int, ...]
    # Which outputs have the loop's whole shape.
    whole: tuple[bool, ...]
    ragged: bool
    long: bool
    # Totals run down columns, in memory, instead of along the innermost dimension, in registers.
    by_column: bool
    # The last dimension of the groups counts strips of those columns, whose totals stay in cache.
    in_strips: bool
    in_parts: bool
    # It feeds on its reductions, so a task is one whole row, and that takes several passes.
    by_row: bool
    prefetches: bool


def loop(op: Loop, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    if spanning := short_rows.loop(op, inputs, outputs):
        return spanning
    nest = arrange(op, inputs, outputs)
    *outer, inner = nest.dimensions
    groups = [d for d in outer if op.axes and not d.reduced]
    rows = [d for d in outer if not op.axes or d.reduced]
    by_column, width = bool(op.axes) and not inner.reduced, inner.length
    strip = costs.column_strip()
    in_strips = by_column and typical(volume(rows)) <= _FEW_ROWS and typical(width) > 4 * strip
    if in_strips:
        steps = tuple(stride * strip for stride in inner.strides)
        groups, width = [*groups, Dimension(ceil_div(width, strip), False, steps)], strip
    threads = jit.threads_for(math.prod(op.space) * (1 + len(op.body.nodes) // 4))
    too_few = typical(volume(groups)) < 4 * threads and may_be_ragged(volume(groups), threads)
    by_row = feeds_on_reductions(op)
    parts = threads if too_few and not by_row else 1
    touched = sum(typical(slot.type.nbytes) for slot in (*inputs, *outputs))
    form = _Form(
        len(groups),
        len(rows),
        tuple(map(int, inner.strides)),
        tuple(slot.type.shape == op.space for slot in outputs),
        ragged=may_be_ragged(inner.length, WIDTH),
        long=typical(inner.length) >= TOGETHER * WIDTH,
        by_column=by_column,
        in_strips=in_strips,
        in_parts=parts > 1 and bool(op.axes),
        by_row=by_row,
        prefetches=by_row and bool(groups) and touched > 2 * costs.resident_bytes(),
    )
    if inner.length == 1:
        form = form._replace(steps=(1,) * len(form.steps))
    totals = sum(reducer.count for _, reducer in _reductions(op.body))
    # In floats: a double for each total and column, or a vector of them for each total.
    total_size = 2 * (ceil_div(width, WIDTH) * WIDTH if by_column else WIDTH)
    slots = volume(groups) * parts if form.in_parts else threads
    kept_size = ceil_div(inner.length, WIDTH) * WIDTH * _floats_for(_kept_terms(op.body))
    arguments = Arguments(
        # Each is a length, then every operand's stride.
        groups=[(d.length, *d.strides) for d in groups],
        rows=[(d.length, *d.strides) for d in rows],
        length=inner.length,
        strip=strip if in_strips else None,
        parts=parts,
        total_size=total_size,
        kept_size=kept_size if _kept_terms(op.body) else None,
        count=Number(math.prod(op.space[axis] for axis in op.axes)),
        formulas=Formulas.arguments(op.body),
    )
    key = "loop", op.body.wiring, form
    rereads = by_row or any(r.kind == "moments" for _, r in _reductions(op.body))
    return jit.kernel(
        "loop:" + "+".join(node.op.title() for node in op.body.nodes),
        jit.compiled(key, lambda: _LoopWriter(op.body, form, arguments).write()),
        nest.input_layouts,
        nest.output_layouts,
        threads,
        arguments,
        scratch=4 * slots * (totals * total_size + kept_size),
        overwrites={} if rereads else _in_place(nest, inputs, outputs, op),
    )


def copy(type_: TensorType, source: Strides, target: Strides) -> Kernel | None:
    """Takes copies of long rows that need no transposing."""
    value = Value(type_)
    op = Loop(body=Graph([value], [], [value]), space=type_.shape)
    slots = [Slot(type_, source)], [Slot(type_, target)]
    nest = arrange(op, *slots)
    keeps_layouts = (nest.input_layouts, nest.output_layouts) == ([source], [target])
    lengths = tuple(dimension.length for dimension in nest.dimensions)
    # A masked store for each short row takes longer than moving its elements one by one.
    return loop(op, *slots) if keeps_layouts and not has_short_rows(lengths) else None


def _in_place(
    nest: Nest, inputs: Sequence[Slot], outputs: Sequence[Slot], op: Loop
) -> dict[int, int]:
    """Writing over what was just read saves fetching other memory into the cache."""
    free = [
        position
        for position, (slot, layout) in enumerate(zip(inputs, nest.input_layouts))
        if slot.expendable and matches((slot.strides, slot.type.shape), (layout, op.space))
    ]
    chosen = {}
    for position, (slot, layout) in enumerate(zip(outputs, nest.output_layouts)):
        for candidate in free:
            if matches(inputs[candidate][:2], (slot.type, layout)):
                chosen[position] = candidate
                free.remove(candidate)
                break
    return chosen


def _reductions(body: Graph) -> list[tuple[Node, Reducer]]:
    nodes = [node for node in body.nodes if isinstance(node.op, Reduction)]
    return [(node, Reducer(node, body.producers.get(node.inputs[0]))) for node in nodes]


def _kept_terms(body: Graph) -> list[Value]:
    """Computed terms of a row's sum that a later pass needs again, as softmax does its powers."""
    terms = [node.inputs[0] for node, reducer in _reductions(body) if reducer.kind == "sum"]
    stages = stages_of(body) if terms else {}
    return [
        term
        for term in dict.fromkeys(terms)
        if term in body.producers
        and any(stages[v] > stages[term] for node in body.consumers[term] for v in node.inputs)
    ]


def _combined(first: _Terms, second: _Terms) -> _Terms:
    return [(reducer, reducer.combine(a, b)) for (reducer, a), (_, b) in zip(first, second)]


def _floats_for(values: Sequence[Value]) -> int:
    """How much scratch memory holds an element of each."""
    return sum(ceil_div(value.type.dtype.itemsize, 4) for value in values)


class _LoopWriter(Writer):
    length: Int

    def __init__(self, body: Graph, form: _Form, arguments: Arguments) -> None:
        k = Builder([value.type.dtype for value in body.inputs + body.outputs], arguments)
        super().__init__(k, k.arguments)
        self.body, self.form, self.scratch = body, form, Pointer.of(k, k.scratch)
        self.formulas = Formulas(k, k.arguments.formulas, body)
        self.reductions, self.whole_length = _reductions(body), self.length
        if form.by_row:  # short rows would spend much of their time dividing by it
            self.parts = k.integer(1)
        self.total_count = sum(reducer.count for _, reducer in self.reductions)
        self.stages, self.kept = stages_of(body), _kept_terms(body)

    def write(self) -> Builder:
        k, group_count = self.k, math.prod(dimension[0] for dimension in self.groups)
        for task in k.range(*k.share(self.parts * group_count)):
            pointers = self._group_pointers(task // self.parts)
            slot = self._slot(task if self.form.in_parts else k.thread)
            if self.form.by_column:
                self._sum_columns(pointers, task % self.parts, slot)
            else:
                self._sum_rows(pointers, task % self.parts, slot)
            if self.form.by_column and not self.form.in_parts:
                self._finish(pointers, slot)
        if self.form.in_parts:
            k.barrier()
            for group in k.range(*k.share(group_count)):
                self._finish(self._group_pointers(group), self._slot(group * self.parts))
        return k

    def _slot(self, number: Int) -> Pointer:
        return self.scratch + number * self.total_size * self.total_count

    @staticmethod
    def _moved(
        pointers: Sequence[Pointer], indices: Sequence[Int], dimensions: Any
    ) -> list[Pointer]:
        return [p + dot(indices, [d[1 + i] for d in dimensions]) for i, p in enumerate(pointers)]

    def _group_pointers(self, group: Int) -> list[Pointer]:
        """Also sets the length of the group's rows."""
        indices = unravel(group, [dimension[0] for dimension in self.groups])
        if self.form.in_strips:
            self.length = (self.whole_length - indices[-1] * self.strip).min(self.strip)
        return self._moved(self.k.operands, indices, self.groups)

    def _sweep(
        self, pointers: Sequence[Pointer], part: Int, stage: int, known: dict[Value, Vector]
    ) -> Iterator[tuple[Int, _Terms]]:
        """One pass over a part: stores this stage's outputs, and yields each column's terms."""
        k, lengths = self.k, [dimension[0] for dimension in self.rows]
        start, stop, first, last = 0, 1, k.integer(0), self.length
        if lengths:
            start, stop = ((part + i) * math.prod(lengths) // self.parts for i in (0, 1))
        else:
            vectors = ceil_div(self.length, WIDTH)
            first, last = (((part + i) * vectors // self.parts * WIDTH) for i in (0, 1))
            last = last.min(self.length).max(first)
        reductions = self._reductions_of(stage)
        origins = {} if self.form.by_column else self._origins(reductions, pointers, 0, None, known)
        for indices in k.positions(lengths, start, stop):
            row = self._moved(pointers, indices, self.rows)
            step = partial(self._step, pointers, row, stage, known, origins)
            rest = first
            if self.form.long and self._waits(step, reductions):
                rest = last - (last - first) % (TOGETHER * WIDTH)
                yield from self._in_groups(step, first, rest)
            # A copy may write elements twice, which beats a mask where those are slow.
            overlaps = self.form.long and not self.body.nodes and WIDTH < 16
            for column, mask in k.vectors(rest, last, self.form.ragged, overlaps):
                yield column, step(column, mask)

    def _waits(self, step: _Step, reductions: Sequence[tuple[Node, Reducer]]) -> bool:
        """Whether one vector at a time would leave the processor idle: in a running maximum, or in
        a series, whose terms each need the last. Several series keep it busy as they are."""
        if self.form.by_column:
            return False
        _, lines = self.k.aside(partial(step, self.k.integer(0), None))
        terms = sum("fmuladd" in line and "f32" in line for line in lines)
        return 5 <= terms <= 30 or (not terms and any(r.is_extreme for _, r in reductions))

    def _in_groups(self, step: _Step, start: Int, stop: Int) -> Iterator[tuple[Int, _Terms]]:
        """For totals that are kept in registers, so that a term's column does not matter."""
        for first in self.k.range(start, stop, TOGETHER * WIDTH):
            steps = [partial(step, first + i * WIDTH, None) for i in range(TOGETHER)]
            groups = self.k.by_turns(steps)
            if all(reducer.groups_terms for reducer, _ in groups[0]):
                groups = [reduce(_combined, groups)]
            for terms in groups:
                yield first, terms

    def _step(
        self,
        pointers: Sequence[Pointer],
        row: Sequence[Pointer],
        stage: int,
        known: dict[Value, Vector],
        origins: dict[Reducer, Vector],
        column: Int,
        mask: Mask | None,
    ) -> _Terms:
        places, reductions = self._kept_places(column), self._reductions_of(stage)
        if stage == 1 and self.form.prefetches:
            self._prefetch(row, column)
        earlier = {v: x.load() for v, x in places.items() if self.stages[v] < stage}
        evaluate = self.formulas.evaluator(self._loader(row, column, mask), known | earlier)
        for value, place in places.items():
            if self.stages[value] == stage:
                place.store(evaluate(value))
        if self.form.by_column:
            origins = self._origins(reductions, pointers, column, mask, known)
        terms = [
            (reducer, term)
            for node, reducer in reductions
            for term in reducer.terms(evaluate(node.inputs[0]), mask, origins.get(reducer))
        ]
        # All is loaded before anything is stored, since an output may lie on an input.
        for position, result in [(i, evaluate(v)) for i, v in self._outputs(True, stage)]:
            (row[position] + column).store(result, mask)
        return terms

    def _prefetch(self, row: Sequence[Pointer], column: Int) -> None:
        """A row's second pass reads only the cache, so memory is free for what comes next."""
        count, strides = len(self.body.inputs), self.groups[-1][1:]
        for position in filter(self.form.steps.__getitem__, range(count)):
            (row[position] + strides[position] + column).prefetch(2)
        for position, value in self._outputs(whole=True):
            if self.stages[value] > 1:
                (row[position] + column).prefetch(2)

    def _kept_places(self, column: Int) -> dict[Value, Pointer]:
        """A loop that feeds on its reductions has no totals in scratch memory, and one row a task."""
        if not self.kept:
            return {}
        start = self.scratch + self.k.thread * self.kept_size + column * _floats_for(self.kept)
        return {
            value: pointer_to(value.type.dtype).of(
                self.k, start + _floats_for(self.kept[:i]) * WIDTH
            )
            for i, value in enumerate(self.kept)
        }

    def _origins(
        self,
        reductions: Sequence[tuple[Node, Reducer]],
        pointers: Sequence[Pointer],
        column: Any,
        mask: Mask | None,
        known: dict[Value, Vector],
    ) -> dict[Reducer, Vector]:
        """The first term of each group, for the reductions that measure from it."""
        by_column = self._loader(pointers, column, mask)
        load = by_column if self.form.by_column else lambda i: pointers[i].broadcast()
        evaluate = self.formulas.evaluator(load, known)
        return {r: evaluate(node.inputs[0]) for node, r in reductions if r.kind == "moments"}

    def _loader(
        self, row: Sequence[Pointer], column: Any, mask: Mask | None
    ) -> Callable[[int], Vector]:
        return lambda i: (row[i] + column).load(mask) if self.form.steps[i] else row[i].broadcast()

    def _reductions_of(self, stage: int) -> list[tuple[Node, Reducer]]:
        return [pair for pair in self.reductions if self.stages[pair[0].inputs[0]] == stage]

    def _outputs(self, whole: bool, stage: int | None = None) -> list[tuple[int, Value]]:
        return [
            (len(self.body.inputs) + position, value)
            for position, value in enumerate(self.body.outputs)
            if self.form.whole[position] == whole and stage in (None, self.stages[value])
        ]

    def _sum_rows(self, pointers: Sequence[Pointer], part: Int, slot: Pointer) -> None:
        k, known = self.k, {}  # type: ignore[var-annotated]
        for stage in range(max(self.stages.values()) + 1):
            reductions = self._reductions_of(stage)
            if not reductions and not self._outputs(True, stage):
                continue
            totals = [k.variable(zero) for _, reducer in reductions for zero in reducer.start(k)]
            for _, terms in self._sweep(pointers, part, stage, known):
                for total, (reducer, term) in zip(totals, terms):
                    total.value = reducer.combine(total.value, term)
            if self.form.in_parts:
                for number, total in enumerate(totals):
                    (slot + self.total_size * number).store(total.value)
            else:
                origins = self._origins(reductions, pointers, 0, None, known)
                known |= self._results(reductions, [total.value for total in totals], origins)
        if not self.form.in_parts:
            self._store_reduced(pointers, known, 0, None)

    def _sum_columns(self, pointers: Sequence[Pointer], part: Int, slot: Pointer) -> None:
        k = self.k
        zeros = [zero for _, reducer in self.reductions for zero in reducer.start(k)]
        for column in k.range(0, self.length, WIDTH):
            for number, zero in enumerate(zeros):
                (slot + self.total_size * number + column * 2).store(zero)
        for column, terms in self._sweep(pointers, part, 0, {}):
            for number, (reducer, term) in enumerate(terms):
                total = slot + self.total_size * number + column * 2
                total.store(reducer.combine(total.load(kind=reducer.type), term))

    def _finish(self, pointers: Sequence[Pointer], slot: Pointer) -> None:
        """Combines the parts' totals of one group, and stores the results."""
        k = self.k
        reducers = [reducer for _, reducer in self.reductions for _ in range(reducer.count)]
        for column in k.range(0, self.length if self.form.by_column else 1, WIDTH):
            totals = [k.variable(reducer.start(k)[0]) for reducer in reducers]
            for part in k.range(0, self.parts):
                for number, (total, reducer) in enumerate(zip(totals, reducers)):
                    address = (
                        slot + self.total_size * (part * self.total_count + number) + column * 2
                    )
                    total.value = reducer.combine(total.value, address.load(kind=reducer.type))
            mask = k.first_lanes(self.length - column) if self.form.by_column else None
            origins = self._origins(self.reductions, pointers, column, mask, {})
            known = self._results(self.reductions, [total.value for total in totals], origins)
            self._store_reduced(pointers, known, column, mask)

    def _results(
        self, reductions: Sequence[tuple[Node, Reducer]], totals: list[Any], origins: Any
    ) -> Any:
        results: dict[Value, Vector] = {}
        for node, reducer in reductions:
            own = [totals.pop(0) for _ in range(reducer.count)]
            own = own if self.form.by_column else list(map(reducer.across_lanes, own))
            results.update(zip(node.outputs, reducer.finish(own, self.count, origins.get(reducer))))
        return results

    def _store_reduced(
        self,
        pointers: Sequence[Pointer],
        known: dict[Value, Vector],
        column: Any,
        mask: Mask | None,
    ) -> None:
        evaluate = self.formulas.evaluator(lambda i: pointers[i].broadcast(), known)
        for position, value in self._outputs(whole=False):
            if mask is None:
                pointers[position].store_first(evaluate(value))
            else:
                (pointers[position] + column).store(evaluate(value), mask)
