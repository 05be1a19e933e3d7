"""Chooses a kernel for each node and a layout for each value, and adds the conversions between."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from remx.backends import selection
from remx.backends.interface import Kernel, Layout, Slot
from remx.compiler.passes.weights import Recipe
from remx.compiler.plan.derived import Derived
from remx.compiler.plan.steps import KEPT, Buffer, Input, Place, Step
from remx.compiler.schedule.concatenation import part_places, reserve_places
from remx.compiler.schedule.repacking import Repacking
from remx.compiler.schedule.views import hints_through_views, may_leave_gaps, viewed
from remx.compiler.schedule.zeros import zero_share
from remx.core.layout import (
    Strides,
    axis_order,
    channels_last,
    dense_strides,
    is_gapless,
    row_major,
)
from remx.core.sizes.memo import Memo
from remx.core.sizes.symbols import hashable, is_symbolic, symbols_in
from remx.core.types import TensorType
from remx.graph.builder import GraphBuilder, expansion
from remx.graph.ir import Graph, Node, Value
from remx.graph.op import Op
from remx.ops.primitives.basic import Constant, Identity, Transpose
from remx.ops.primitives.fused import Subgraph, product_of
from remx.ops.primitives.linear import Adjoint
from remx.ops.primitives.matmul import MatMul, Product
from remx.ops.tensor.joining import Concat

T = TypeVar("T")

_COPY = Identity()


def new_place(type_: TensorType, layout: Layout) -> Place:
    nbytes = type_.nbytes if isinstance(layout, tuple) else layout.nbytes
    return Place(Buffer(nbytes), 0, type_, layout)


def fills_its_buffer(place: Place) -> bool:
    shape = place.type.shape
    return place.type.nbytes == place.buffer.nbytes and is_gapless(shape, place.layout)


def _is_weight(place: Place) -> bool:
    region = place.buffer.region
    is_constant = isinstance(region, Recipe) or (isinstance(region, Input) and region.is_weight)
    # A view that follows the data's sizes, as of position embeddings, is not worth keeping.
    return is_constant and not is_symbolic(place[1:])


def _circumstances(place: Place) -> tuple[Any, ...]:
    """All that decides an operand's Slot."""
    buffer = place.buffer
    if buffer.region is None or buffer.region is KEPT:
        return place.type, place.layout, buffer.nbytes, buffer.reads_left == 1
    return place.type, place.layout, _is_weight(place)


class Scheduler:
    def __init__(
        self, input_strides: Sequence[Strides], prefers_channels_last: bool, repacking: Repacking
    ) -> None:
        self.steps: list[Step] = []
        self._input_strides = input_strides
        self._prefers_channels_last = prefers_channels_last
        self._repacking = repacking
        self._node_name = ""
        self._answers: Memo[Any] = Memo()

    def _once(self, function: Callable[..., T], *arguments: Any) -> T:
        return self._answers.find((function, *arguments), function, *arguments)

    def schedule(
        self, graph: Graph, inputs: Sequence[Place], hints: Mapping[Value, Strides]
    ) -> list[Place]:
        """Adds a graph's steps and gives its outputs' places, which stay claimed."""
        places = dict(zip(graph.inputs, inputs, strict=True))
        hints = hints_through_views(graph, hints)
        reserved = reserve_places(graph, self._prefers_channels_last)
        for place in reserved.values():
            place.buffer.reads_left += 1  # others' parts lie in it, so it is never expendable
        reads, place_of = graph.read_counts.get, places.__getitem__
        for value, place in places.items():
            place.buffer.reads_left += reads(value, 0)
        for node in graph.nodes:
            self._node_name = node.name or self._node_name
            operands = list(map(place_of, node.inputs))
            results = self._schedule_node(graph, node, operands, reserved, hints)
            for value, place in zip(node.outputs, results):
                places[value] = place
                place.buffer.reads_left += reads(value, 0)
            for place in operands:
                place.buffer.reads_left -= 1
        return [places[value] for value in graph.outputs]

    def _schedule_node(
        self,
        graph: Graph,
        node: Node,
        inputs: Sequence[Place],
        reserved: Mapping[Value, Place],
        hints: Mapping[Value, Strides],
    ) -> Sequence[Place]:
        op, type_ = node.op, node.outputs[0].type
        if isinstance(op, Constant) and not symbols_in(op):
            recipe = Recipe(Graph((), [node], node.outputs), ())
            return [Place(Buffer(type_.nbytes, recipe), 0, type_, row_major(type_.shape))]
        if op.strided and type_.size:
            return [self._view(node, inputs[0])]
        if isinstance(op, Concat) and type_.size:
            for source, target in zip(inputs, part_places(node, reserved[node.outputs[0]])):
                if source != target and source.type.size:
                    self.copy(source, target)
            return [reserved[node.outputs[0]]]
        if isinstance(op, Adjoint) and op.op.strided and inputs[0].type.size:
            layout = hints.get(node.outputs[0]) or self._natural(op, type_, inputs)
            if op.op.shapes(type_.shape) == inputs[0].type.shape:
                return [self._among_zeros(op.op, inputs[0], new_place(type_, layout))]
        targets = [reserved.get(value) for value in node.outputs]
        layouts = [x.layout if x else hints.get(v) for v, x in zip(node.outputs, targets)]
        factors = None
        if isinstance(product_of(op), Product):
            factors = zero_share(graph, node.inputs[0]), graph.read_counts[node.inputs[1]]
        key, asked = (
            (op.meaning, *map(_circumstances, inputs), *layouts, factors),
            (inputs, layouts),
        )
        wanted, kernel, refusals = self._answers.find(key, self._lowered, node, *asked, factors)
        if kernel is not None:
            return self._call(node, kernel, inputs, targets, wanted, refusals)
        if not op.defines("compute"):
            return self._inline(node, inputs)
        outputs = tuple(target or new_place(*slot[:2]) for target, slot in zip(targets, wanted))
        self._add(op, None, tuple(map(self.real, inputs)), outputs, refusals)
        return outputs

    def _lowered(
        self,
        node: Node,
        inputs: Sequence[Place],
        layouts: Sequence[Strides | None],
        factors: tuple[float, int] | None,
    ) -> tuple[list[Slot], Kernel | None, Sequence[str]]:
        """The slots that would suit the results, the kernel, and why earlier backends declined.
        Of a product, `factors` has the first one's share of zeros and the second one's readers."""
        wanted = [
            Slot(value.type, layout or self._natural(node.op, value.type, inputs))
            for value, layout in zip(node.outputs, layouts)
        ]
        refusals: list[str] = []
        slots = list(map(self._slot, inputs))
        if factors:
            slots[0] = slots[0]._replace(zero_share=factors[0])
            slots[1] = slots[1]._replace(readers=factors[1])
        kernel = selection.lower(node.op, slots, wanted, refusals)
        return wanted, kernel, tuple(refusals)

    def _natural(self, op: Op, type_: TensorType, inputs: Sequence[Place]) -> Strides:
        """Channels-last after a convolution, or if an input has its channels innermost."""
        shape = type_.shape
        if op.prefers_channels_last:
            return channels_last(shape)
        if isinstance(product_of(op), MatMul):  # a transposed matrix has no channels
            return row_major(shape)
        for place in inputs:
            if len(place.layout) == len(shape) > 2 and place.layout[1] == 1 < max(place.layout[2:]):
                return channels_last(shape)
        return row_major(shape)

    def _slot(self, place: Place) -> Slot:
        buffer = place.buffer
        # A crop that cuts nothing at these sizes is not worth a guard that others would fail.
        is_last = buffer.reads_left == 1 and hashable(place.type.nbytes) == hashable(buffer.nbytes)
        expendable = buffer.region in (None, KEPT) and is_last and fills_its_buffer(place)
        return Slot(place.type, place.layout, expendable, _is_weight(place))

    def _view(self, node: Node, source: Place) -> Place:
        type_, shape = node.outputs[0].type, source.type.shape
        asked = shape, source.layout, type_.shape
        found = self._answers.find((viewed, node.op.key, *asked), viewed, node.op, *asked)
        if found is None:
            source, found = self.converted(source, row_major(shape)), (0, row_major(type_.shape))
        offset = source.offset + found[0] * type_.dtype.itemsize
        view = Place(source.buffer, offset, type_, found[1])
        is_crop = not (node.op.view or isinstance(node.op, Transpose))
        if not is_crop or not may_leave_gaps(shape, type_.shape):
            return view
        # Its readers would need a Plan for each mix of the crops that do and do not cut.
        copy = new_place(type_, dense_strides(type_.shape, axis_order(view.layout)))
        self.copy(view, copy)
        return copy

    def _among_zeros(self, crop: Op, part: Place, whole: Place) -> Place:
        """The gradient of a crop: a copy to where that would read."""
        shape, dtype, _ = whole.type
        if hashable(part.type.shape) != hashable(shape):
            F = GraphBuilder()
            zero = Buffer(dtype.itemsize, Recipe(F.finish([F.constant(0, (), dtype)]), ()))
            self.copy(Place(zero, 0, whole.type, (0,) * len(shape)), whole)
        offset, strides = viewed(crop, shape, whole.layout, part.type.shape)  # type: ignore[misc]
        self.copy(part, Place(whole.buffer, offset * dtype.itemsize, part.type, strides))
        return whole

    def _inline(self, node: Node, inputs: Sequence[Place]) -> Sequence[Place]:
        op, types = node.op, [place.type for place in inputs]
        graph = op.body if isinstance(op, Subgraph) else expansion(op, types)
        # The node's own reads pass to its parts, so that they too can work in place.
        for place in inputs:
            place.buffer.reads_left -= 1
        outputs = self.schedule(graph, inputs, {})
        for place in inputs:
            place.buffer.reads_left += 1
        for place in dict(zip(graph.outputs, outputs)).values():
            place.buffer.reads_left -= 1
        return outputs

    def _call(
        self,
        node: Node,
        kernel: Kernel,
        inputs: Sequence[Place],
        targets: Sequence[Place | None],
        wanted: Sequence[Slot],
        refusals: Sequence[str],
    ) -> Sequence[Place]:
        operands = tuple(map(self.converted, inputs, kernel.input_layouts))
        pairs = zip(inputs, operands) if kernel.finite_only else ()
        plain = tuple([new if type(new.layout) is tuple else self.real(old) for old, new in pairs])
        outputs = []
        for position, (target, layout) in enumerate(zip(targets, kernel.output_layouts)):
            if position in kernel.overwrites:
                taken = operands[kernel.overwrites[position]]
                taken.buffer.conversions.clear()  # they were of its old contents
                outputs.append(Place(taken.buffer, 0, wanted[position].type, layout))
            elif target is not None and target.layout == layout:
                outputs.append(target)
            else:
                outputs.append(new_place(wanted[position].type, layout))
        self._add(node.op, kernel, operands, tuple(outputs), refusals, plain)
        return outputs

    def _add(
        self,
        op: Any,
        kernel: Kernel | None,
        inputs: tuple[Place, ...],
        outputs: tuple[Place, ...],
        refusals: Sequence[str] = (),
        plain_inputs: tuple[Place, ...] = (),
    ) -> None:
        scratch = Buffer(kernel.scratch) if kernel is not None and kernel.scratch else None
        self.steps.append(
            Step(
                self._node_name, op, kernel, inputs, outputs, scratch, tuple(refusals), plain_inputs
            )
        )

    def real(self, place: Place) -> Place:
        """The same place in memory that exists: a recipe's result does only once it is derived."""
        if not isinstance(place.buffer.region, Recipe):
            return place
        type_ = place.buffer.region.graph.outputs[0].type
        whole = Place(place.buffer, 0, type_, row_major(type_.shape))
        return place._replace(buffer=self._derived(whole, whole.layout).buffer)

    def converted(self, place: Place, layout: Layout) -> Place:
        """The value in a layout, converted at most once however many steps want it so."""
        if place.layout == layout:
            return self.real(place)
        key = hashable((place[1:], layout))
        if key not in place.buffer.conversions:
            if _is_weight(place) and not self._repacking.takes(place.type, layout):
                return self._derived(place, layout)
            result = new_place(place.type, layout)
            result.buffer.reads_left += 1  # later steps may ask for it again
            if isinstance(layout, tuple):
                self.copy(place, result)
            else:
                shape = place.type.shape
                direct = layout.takes_any_strides or is_gapless(shape, place.layout)
                source = self.real(place) if direct else self.converted(place, row_major(shape))
                kernel = self._once(type(layout).converter, layout, place.type, source.layout)
                self._add(_COPY, kernel, (source,), (result,))
            place.buffer.conversions[key] = result
        return place.buffer.conversions[key]

    def _derived(self, place: Place, layout: Layout) -> Place:
        key = hashable((place[1:], layout))
        if key not in place.buffer.conversions:
            region, result = place.buffer.region, new_place(place.type, layout)
            strides = self._input_strides[region.position] if isinstance(region, Input) else None
            result.buffer.region = Derived(place, layout, strides)
            place.buffer.conversions[key] = result
        return place.buffer.conversions[key]

    def copy(self, source: Place, target: Place) -> None:
        kernel = self._once(selection.copier, source.type, source.layout, target.layout)
        self._add(_COPY, kernel, (self.real(source),), (target,))
