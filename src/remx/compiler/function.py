"""A graph compiled for the types of its inputs: for inference, and for training."""

from collections.abc import Callable, Sequence

from remx.compiler.executable import Interpreted, Planned, is_accelerated, trace_of_inputs
from remx.compiler.training import InterpretedTraining, PlannedTraining, differentiate
from remx.core.cache import LRU, cached_property
from remx.core.dtypes import is_floating
from remx.core.sizes.guarded import AnyShapes, Guarded, GuardedByKey, at_sizes, formula
from remx.core.sizes.symbols import is_symbolic, symbols_in, typical
from remx.core.sizes.trace import Sizes
from remx.core.types import Shape, TensorType
from remx.graph.ir import Graph, Value
from remx.ops.tensor.creation import FromType

Training = InterpretedTraining | PlannedTraining

_NEGLIGIBLE_SHARE = 0.01


def _planned_training(wanted: Sequence[bool], graph: Graph, differentiable: int) -> Training:
    return PlannedTraining(differentiate(graph, wanted, differentiable))


class _Typed:
    """A typed graph, whose sizes may be symbolic, and all that is made from it."""

    def __init__(
        self, graph: Graph, weights: frozenset[int], differentiable: int, eager: bool
    ) -> None:
        self.graph, self.differentiable, self._weights = graph, differentiable, weights
        self.trace = trace = trace_of_inputs(graph)
        if trace is not None:
            weights = frozenset(i for i in weights if not symbols_in(graph.inputs[i].type.shape))
        self.is_accelerated = is_accelerated(graph)
        self.has_loss_head = any(node.op.loss_head for node in graph.nodes)
        self.has_collective = any(node.op.collective for node in graph.nodes)
        self.output_types = formula(trace, [value.type for value in graph.outputs])
        self.inference = Guarded(trace, Planned, graph, weights, eager)
        self.training = GuardedByKey(trace, _planned_training, graph, differentiable)

    def follows_its_data(self) -> bool:
        """Whether little is computed from sizes alone, which for numbers would be done just once."""
        graph, of_sizes, of_data = self.graph, 0, 0
        from_data = {value for i, value in enumerate(graph.inputs) if i not in self._weights}
        for node in graph.nodes:
            size = node.outputs[0].type.size
            if not from_data.isdisjoint(node.inputs) and not isinstance(node.op, FromType):
                from_data.update(node.outputs)
                of_data += typical(size)
            elif is_symbolic(size):
                of_sizes += typical(size)
        return of_sizes <= _NEGLIGIBLE_SHARE * of_data

    @cached_property
    def headed_outputs(self) -> list[int]:
        """The positions of the outputs whose gradients are read."""

        def is_read(value: Value) -> bool:
            node = self.graph.producers.get(value)
            return is_floating(value.type.dtype) and not (node is not None and node.op.loss_head)

        return [i for i, v in enumerate(self.graph.outputs[: self.differentiable]) if is_read(v)]


class Specialization:
    """A function at one set of input types. It is cheap to make: other sizes share its plans."""

    def __init__(self, typed: _Typed, sizes: Sizes) -> None:
        self.typed, self.sizes = typed, sizes
        self.output_types = typed.output_types(sizes)

    @cached_property
    def graph(self) -> Graph:
        """Unfused, so that higher orders can differentiate it."""
        return at_sizes(self.typed.trace, self.typed.graph, self.sizes)

    @cached_property
    def inference(self) -> Interpreted | Planned:
        if self.typed.is_accelerated:
            return self.typed.inference.find(self.sizes)
        return Interpreted(self.graph)

    def training(self, wanted: tuple[bool, ...]) -> Training:
        if self.typed.is_accelerated:
            return self.typed.training.find(wanted, self.sizes)
        found = self._interpreted.get(wanted)
        if found is None:
            passes = differentiate(self.graph, wanted, self.typed.differentiable)
            found = self._interpreted.put(wanted, InterpretedTraining(passes))
        return found

    @cached_property
    def _interpreted(self) -> LRU[Training]:
        return LRU(8)


class Specializer:
    """For inputs of any shapes that have the ranks, dtypes and storage types of `types`."""

    def __init__(
        self,
        build: Callable[[list[TensorType]], Graph],
        types: Sequence[TensorType],
        weights: frozenset[int],
        differentiable: int = 0,
        eager: bool = False,
    ) -> None:
        def typed(shapes: list[Shape]) -> _Typed:
            graph = build([TensorType(shape, *type_[1:]) for shape, type_ in zip(shapes, types)])
            return _Typed(graph, weights, differentiable, eager)

        self._typed, self._weights = AnyShapes(typed), weights

    def expect_other_sizes(self, types: Sequence[TensorType]) -> None:
        """Has even the first plan serve other lengths and sides, if these sizes lose nothing by it."""
        axes = {
            (position, axis)
            for position, type_ in enumerate(types)
            if position not in self._weights
            for axis, length in enumerate(type_.shape)
            # Images come in batches of a steady size. A sequence's first axis may be its length.
            if length > 1 and (axis or len(type_.shape) < 4)
        }
        self._typed.guess([type_.shape for type_ in types], axes, _Typed.follows_its_data)

    def __call__(self, types: Sequence[TensorType]) -> Specialization:
        return Specialization(*self._typed.find([type_.shape for type_ in types]))


def signature(types: Sequence[TensorType]) -> tuple[object, ...]:
    """Equal for the types that one Specializer takes."""
    return tuple([(len(shape), dtype, stype) for shape, dtype, stype in types])
