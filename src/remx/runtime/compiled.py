"""Compiled functions: what hybridized blocks, executors and modules run."""

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from remx.compiler.function import Specialization, Specializer, signature
from remx.compiler.passes.recurrence import separate_parameters
from remx.compiler.plan.snapshot import SameWeights
from remx.core.cache import LRU
from remx.core.dtypes import uint8
from remx.core.observers import Observer, observed, observers
from remx.core.tensor import Storage, Tensor
from remx.core.types import DENSE, TensorType
from remx.graph.builder import replay
from remx.graph.differentiate import Gradients, backpropagate, has_sparse
from remx.graph.emitter import Operand
from remx.graph.gradient_storage import infer_gradient_stypes
from remx.graph.ir import Graph, Node
from remx.graph.program import Program, resolve_open_dimensions, specialize
from remx.graph.segments import Segment, split_at
from remx.runtime.array import Array, dense, store
from remx.runtime.autograd.tape import Entry, TapeNode, live_entry
from remx.runtime.copy_on_write import as_held, hold
from remx.runtime.eager.dispatch import A, EagerEmitter, Temporary, Wrap
from remx.runtime.engine import engine
from remx.runtime.events import LoneNode
from remx.runtime.procedure import Procedure
from remx.runtime.seeds import seeds

_SPECIALIZATIONS = 128
_SIGNATURES = 16
# A smaller graph is quick to plan again.
_MANY_NODES = 32
_OPAQUE = TensorType((0,), uint8)


class CompiledFunction:
    """A Program that is compiled for each set of input types that it meets. Threads may share it."""

    def __init__(self, program: Program, weights: Collection[int] = ()) -> None:
        """`weights` are the positions of inputs that seldom change, and so are worth packing."""
        self.program = program
        self._root = _Callable(program.graph, frozenset(weights), program.result_count)

    def __call__(
        self,
        inputs: Sequence[Array],
        wrap: Wrap[A],
        recording: bool,
        observer: Observer | None = None,
    ) -> list[A]:
        """The program's results. An `observer` of this call alone has it run as LoneNodes."""
        program, inputs = self.program, self._with_seeds(inputs)
        if observer is None:
            results = self._root(inputs, recording)
        else:
            results = _run_node_by_node(program.graph, inputs, recording, observer)
        for position, result in zip(program.updates, results[program.result_count :]):
            store(inputs[position], result.tensor, give=isinstance(result, Temporary))
        return [wrap(x.tensor, x.tape_entry) for x in results[: program.result_count]]

    def _with_seeds(self, inputs: Sequence[Array]) -> Sequence[Array]:
        count = self.program.seeds
        return [*inputs, *(Array(seeds.draw()) for _ in range(count))] if count else inputs

    def each_result(self, inputs: Sequence[Array]) -> Iterator[tuple[int, Array]]:
        """With their positions, as they are computed. None is kept for longer than others need it."""
        inputs, F = self._with_seeds(inputs), EagerEmitter(False)
        graph = resolve_open_dimensions(self.program.graph, [x.tensor.type for x in inputs])
        arrays = dict(zip(graph.inputs, inputs))
        positions = defaultdict(list)
        for position, value in enumerate(graph.outputs[: self.program.result_count]):
            positions[value].append(position)
        yield from ((i, arrays[value]) for value in graph.inputs for i in positions[value])
        for node in graph.nodes:
            arrays.update(zip(node.outputs, _run_alone(F, node, arrays)))
            yield from ((i, arrays[value]) for value in node.outputs for i in positions[value])
            for value in {*node.inputs, *node.outputs}:
                if (graph.consumers[value] or [node])[-1] is node:
                    del arrays[value]

    def bind(self, inputs: Sequence[Array | None]) -> "BoundFunction":
        return BoundFunction(self, inputs)


class BoundFunction:
    """A CompiledFunction with its weights given once, so that inference does nothing for each."""

    def __init__(self, function: CompiledFunction, inputs: Sequence[Array | None]) -> None:
        """`inputs` has None for each argument. Its arrays must keep their tensors."""
        self._function, self._inputs = function, list(inputs)
        self._positions = [position for position, array in enumerate(inputs) if array is None]
        self._tensors: list[Any] = [None if array is None else array.tensor for array in inputs]
        self._types = [tensor and tensor.type for tensor in self._tensors]
        self._same = SameWeights(self._positions)
        self._variants: LRU[Any] = LRU(_SPECIALIZATIONS)
        self._by_signature: LRU[_ForAnySize] = LRU(_SIGNATURES)
        self._is_pure = not (function.program.seeds or function.program.updates)

    def __call__(
        self,
        arguments: Sequence[Array],
        wrap: Wrap[A],
        recording: bool,
        observer: Observer | None = None,
    ) -> list[A]:
        if self._is_pure and not recording and observer is None:
            tensors = self._filled(self._tensors, [array.tensor for array in arguments])
            key = tuple([array.tensor.type for array in arguments])
            variant = self._variants.get(key) or self._variants.put(key, self._variant(key))
            if isinstance(variant, Specialization):
                outputs = [Tensor(Storage(None), type_) for type_ in variant.output_types]
                run, rest = variant.inference.run, ((), self._same, variant.sizes)
                engine.push(lambda: _deliver(run(tensors, *rest), outputs), tensors, outputs)
                return [wrap(output, None) for output in outputs]
        return self._function(self._filled(self._inputs, arguments), wrap, recording, observer)

    def _variant(self, given: tuple[TensorType, ...]) -> Any:
        types, key = self._filled(self._types, given), signature(given)
        for_any_size = self._by_signature.get(key) or self._by_signature.put(
            key, self._function._root.for_any_size(types, False)
        )
        return for_any_size(types)

    def _filled(self, template: list[Any], arguments: Sequence[Any]) -> list[Any]:
        filled = template.copy()
        for position, argument in zip(self._positions, arguments):
            filled[position] = argument
        return filled


_Segments = list[tuple[Segment, "_Callable | None"]]
_ForAnySize = Callable[[Sequence[TensorType]], Specialization | _Segments]


def _typed_graph(graph: Graph, types: Sequence[TensorType]) -> Graph:
    return separate_parameters(specialize(graph, types))


class _Callable:
    """Runs a pure graph: as one Plan, or as static segments between the nodes that need to be alone."""

    def __init__(self, graph: Graph, weights: frozenset[int], differentiable: int) -> None:
        self.graph, self.weights = graph, weights
        # Outputs after this many carry no gradient.
        self.differentiable = differentiable
        self._variants: LRU[Specialization | _Segments] = LRU(_SPECIALIZATIONS)
        self._by_signature: LRU[_ForAnySize] = LRU(_SIGNATURES)

    def __call__(self, inputs: Sequence[Array], recording: bool) -> list[Array]:
        tensors = [array.tensor for array in inputs]
        key = tuple([tensor.type for tensor in tensors]), recording
        variant = self._variants.get(key) or self._variants.put(
            key, self.for_any_size(*key)(key[0])
        )
        if isinstance(variant, list):
            return self._run_segments(variant, inputs, recording)
        outputs = [Tensor(Storage(None), type_) for type_ in variant.output_types]
        parents = list(map(live_entry, inputs)) if recording else []
        if not any(parents):

            def work() -> None:
                _deliver(variant.inference.run(tensors, (), None, variant.sizes), outputs)

            engine.push(work, tensors, outputs)
            return list(map(Temporary, outputs))
        node = CompiledNode(self.graph, variant, parents, tensors, _wanted(parents))
        node.forward(outputs)
        return [
            Array(tensor, (node, i)) if i < self.differentiable else Temporary(tensor)
            for i, tensor in enumerate(outputs)
        ]

    def for_any_size(self, types: Sequence[TensorType], recording: bool) -> _ForAnySize:
        # Training mostly keeps to one shape, and its plans are a little better for numbers.
        expects_others = bool(self.weights) and len(self.graph.nodes) >= _MANY_NODES
        key = signature(types), expects_others and not recording
        return self._by_signature.get(key) or self._by_signature.put(
            key, self._prepare(types, key[1])
        )

    def _prepare(self, types: Sequence[TensorType], expects_others: bool) -> _ForAnySize:
        graph, stypes = self.graph, [type_.stype for type_ in types]
        if split_at(graph, stypes) is None:
            build = functools.partial(_typed_graph, graph)
            specializer = Specializer(build, types, self.weights, self.differentiable)
            if expects_others:
                specializer.expect_other_sizes(types)
            return specializer
        weights = {graph.inputs[position] for position in self.weights}
        by_operators: LRU[_Segments] = LRU(_SPECIALIZATIONS)

        def segments_for(types: Sequence[TensorType]) -> _Segments:
            resolved = resolve_open_dimensions(graph, types)
            key = () if resolved is graph else tuple([node.op for node in resolved.nodes])
            if (found := by_operators.get(key)) is None:
                segments = split_at(resolved, stypes) or split_at(graph, stypes) or []
                found = [
                    (segment, _Callable._callable_for(segment, weights)) for segment in segments
                ]
            return by_operators.put(key, found)

        return segments_for

    @staticmethod
    def _callable_for(segment: Segment, weights: Collection[Any]) -> "_Callable | None":
        if not segment.static:
            return None
        positions = frozenset(i for i, v in enumerate(segment.graph.inputs) if v in weights)
        return _Callable(segment.graph, positions, len(segment.graph.outputs))

    def _run_segments(
        self,
        segments: _Segments,
        inputs: Sequence[Array],
        recording: bool,
    ) -> list[Array]:
        F, arrays = EagerEmitter(recording), dict(zip(self.graph.inputs, inputs))
        for segment, function in segments:
            given = [arrays[value] for value in segment.graph.inputs]
            if function is not None:
                arrays.update(zip(segment.graph.outputs, function(given, recording)))
            else:
                for node in segment.graph.nodes:
                    arrays.update(zip(node.outputs, _run_alone(F, node, arrays)))
        return _distinct_results(F, self.graph, arrays)


def _operand(F: EagerEmitter, array: Array) -> Operand:
    return F.operand(array.tensor, live_entry(array))


def _run_alone(
    F: EagerEmitter, node: Node, arrays: dict[Any, Array], observer: Observer | None = None
) -> Sequence[Array]:
    given = [arrays[value] for value in node.inputs]

    def run() -> Sequence[Array]:
        if isinstance(node.op, Procedure):
            return node.op.run(given, F.recording, node.name)
        return [x.payload for x in F.all(node.op, *(_operand(F, array) for array in given))]

    if observer is None and not observers:
        return run()
    event = LoneNode(node, given)
    work = observed(event, run)
    return work() if observer is None else observer(event, work)()


def _wanted(parents: Sequence[Entry | None]) -> tuple[bool, ...]:
    return tuple([p is not None and p[0].request != "null" for p in parents])


def _deliver(results: Sequence[Any], outputs: Sequence[Tensor]) -> None:
    for output, result in zip(outputs, results):
        output.storage.buffer = result


def _run_node_by_node(
    graph: Graph, inputs: Sequence[Array], recording: bool, observer: Observer
) -> list[Array]:
    graph = resolve_open_dimensions(graph, [array.tensor.type for array in inputs])
    F, arrays = EagerEmitter(recording), dict(zip(graph.inputs, inputs))
    for node in graph.nodes:
        arrays.update(zip(node.outputs, _run_alone(F, node, arrays, observer)))
    return _distinct_results(F, graph, arrays)


def _distinct_results(F: EagerEmitter, graph: Graph, arrays: dict[Any, Array]) -> list[Array]:
    """Results belong to the caller, so an input or a repeated output is returned as a copy."""
    seen, results = set(graph.inputs), []
    for value in graph.outputs:
        array = arrays[value]
        if value in seen:
            stype = array.tensor.type.stype
            copy = F._copy if stype == DENSE else lambda x, s=stype: F.cast_storage(x, stype=s)
            array = copy(_operand(F, array)).payload
        seen.add(value)
        results.append(Array(array.tensor, array.tape_entry))
    return results


class CompiledNode(TapeNode):
    """A whole compiled call as one entry on the tape."""

    def __init__(
        self,
        source: Graph,
        variant: Specialization,
        parents: Sequence[Entry | None],
        inputs: Sequence[Tensor],
        wanted: tuple[bool, ...],
    ) -> None:
        super().__init__(parents, variant.typed.differentiable)
        # In the user's operators, for `get_symbol`.
        self.source = source
        self.variant, self.values, self.wanted = variant, inputs, wanted
        self.holds = hold(inputs)
        self.needs_no_head = variant.typed.has_loss_head or variant.typed.has_collective
        self.training = variant.training(wanted)
        # Its buffer is what the forward Plan keeps for the backward one; the engine orders the two.
        self.saved: Any = Tensor(Storage(None), _OPAQUE)

    def forward(self, outputs: Sequence[Tensor]) -> None:
        training, inputs, saved, sizes = self.training, self.values, self.saved, self.variant.sizes

        def work() -> None:
            results, saved.storage.buffer = training.forward(inputs, sizes)
            _deliver(results, outputs)

        engine.push(work, inputs, [*outputs, saved])

    def backward(self, F: Any, heads: Gradients, wanted: Sequence[bool]) -> Gradients:
        inputs = as_held(self.values, self.holds)
        typed = self.variant.typed
        unused = tuple([i for i in typed.headed_outputs if heads[i] is None])
        if typed.has_loss_head and typed.has_collective:
            unused = ()  # one rank alone cannot run the forward pass again
        # A gradient that is itself differentiated needs every step on the tape. A loss's gradient
        # comes from no head, so it cannot be told from the zeros of an unused output.
        if (
            F.recording
            or self.saved is None  # a pass that wrote over it was interrupted
            or any(map(operator.gt, wanted, self.wanted))
            or (unused and typed.has_loss_head)
            or self._passes_rows_on(heads)
        ):
            graph = self.variant.graph
            operands = replay(F, graph, list(map(F.operand, inputs, self.parents)))
            return backpropagate(F, graph, operands, heads, wanted)
        training, saved, report = self.training, self.saved, self.on_gradient
        given = [
            dense((F.constant(0, *type_[:2]) if head is None else head).payload.tensor)
            if training.reads_head(len(heads), position)
            else Tensor(Storage(np.empty(0, uint8)), _OPAQUE)
            for position, (head, type_) in enumerate(zip(heads, self.variant.output_types))
        ]
        outputs = [Tensor(Storage(None), inputs[i].type) for i in training.gradient_positions]
        if is_last := self.is_last_pass:
            self.saved = None
        engine.push(
            lambda: _deliver(
                training.backward(inputs, saved.read(), given, unused, report, is_last), outputs
            ),
            [*inputs, saved, *given],
            [*outputs, saved] if is_last else outputs,
        )
        gradients: Gradients = [None] * len(inputs)
        # Zeros would have an Embedding before this store their rows.
        unreached = training.unreached(len(heads), unused) if unused else ()
        for position, tensor in zip(training.gradient_positions, outputs):
            if wanted[position] and position not in unreached:
                gradients[position] = Operand(F, Temporary(tensor), tensor.type)
        return gradients

    def _passes_rows_on(self, heads: Gradients) -> bool:
        """Whether a sparse head gives an input a sparse gradient, which no Plan can hold."""
        if not has_sparse(heads):
            return False
        graph = self.variant.graph
        stypes = dict.fromkeys(graph.consumers, DENSE)
        stypes.update((v, x.type.stype) for v, x in zip(graph.outputs, heads) if x is not None)
        found = infer_gradient_stypes(graph, stypes)
        return any(found.get(value, DENSE) != DENSE for value in graph.inputs)

    def release(self) -> None:
        super().release()
        self.saved = None
