"""A Plan: the steps for one graph, ready to run from any thread at any sizes that it serves."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.backends import selection
from remx.backends.interface import Launch
from remx.backends.threads import use_pool
from remx.compiler.events import PlanCall, PlanStep
from remx.compiler.plan.binding import Binder, Binding
from remx.compiler.plan.derived import Derived, view_of
from remx.compiler.plan.stages import Stage, stages_of
from remx.compiler.plan.steps import ARENA, KEPT, Input, Origin, Output, Place, Step
from remx.core.cache import LRU, cached_property
from remx.core.collector import collector_paused
from remx.core.layout import row_major
from remx.core.memory import address_of, allocate, empty
from remx.core.observers import observed, observers
from remx.core.quiet import quietly
from remx.core.sizes.guarded import at_sizes, formula
from remx.core.sizes.symbols import typical
from remx.core.sizes.trace import Trace
from remx.core.tensor import Tensor, stamp_of
from remx.graph.evaluate import compute

_NOTHING = np.empty(0, np.uint8)

OnOutput = Callable[[int, np.ndarray], None]
# Its inputs, and the memory for its outputs.
Call = tuple[Sequence[np.ndarray], list[np.ndarray]]


class DerivedData(NamedTuple):
    memories: list[np.ndarray]
    addresses: list[int]


NO_DERIVED_DATA = DerivedData([], [])


class Plan:
    """Memory is addressed by region: nothing, the arena, kept values, outputs, inputs, derived data."""

    origin: Origin | None = None

    def __init__(
        self,
        steps: Sequence[Step],
        outputs: Sequence[Place],
        arena_bytes: int,
        kept_bytes: int,
        trace: Trace | None,
    ) -> None:
        self.steps, self.trace = steps, trace
        used = dict.fromkeys(place.buffer.region for step in steps for place in step.reads)
        inputs = [region for region in used if isinstance(region, Input)]
        self.input_positions = [region.position for region in inputs]
        derived = [region for region in used if isinstance(region, Derived)]
        # A weight is held twice while it is packed, so the largest go before the others have grown.
        self._derived = sorted(derived, key=lambda region: -typical(region.place.type.nbytes))
        # A packed weight can then take the memory that the one before it has left.
        self._derived.sort(key=lambda derived: -typical(derived.place.type.size))
        self._sources = sorted({position for d in self._derived for position in d.sources})
        regions = [None, ARENA, KEPT, *map(Output, range(len(outputs))), *inputs, *self._derived]
        self._region_numbers = {region: number for number, region in enumerate(regions)}
        # Every kernel's words, as a region and an offset each; a constant's region is nothing.
        word_regions: list[int] = []
        offsets: list[int] = []
        self._word_spans = [self._add_words(step, word_regions, offsets) for step in steps]
        self._word_regions = np.array(word_regions, np.int64)
        results = [
            (*place.type[:2], None if place.layout == row_major(place.type.shape) else place.layout)
            for place in outputs
        ]
        self.bind = Binder(trace, offsets, results, arena_bytes, kept_bytes).bind
        self._idle_frames: list[_Frame] = []
        self._idle_teams: list[tuple[list[_Frame], list[Launch]]] = []
        self._latest: tuple[Any, list[Any], list[int]] = (None, [], [])

    def locate(self, place: Place) -> tuple[int, int]:
        return self._region_numbers[place.buffer.region], place.buffer.offset + place.offset

    def _add_words(self, step: Step, regions: list[int], offsets: list[int]) -> slice:
        start = len(offsets)
        if step.kernel is not None:
            for buffer, offset, _, _ in step.inputs + step.outputs:
                regions.append(self._region_numbers[buffer.region])
                offsets.append(buffer.offset + offset)
            regions.append(0 if step.scratch is None else self._region_numbers[step.scratch.region])
            regions += [0] * len(step.kernel.constants)
            offsets += 0 if step.scratch is None else step.scratch.offset, *step.kernel.constants
        return slice(start, len(offsets))

    def prepare(self, tensors: Sequence[Tensor], arrays: Sequence[np.ndarray]) -> DerivedData:
        """Folds and packs what has changed. `arrays` are the inputs as they were read."""
        if not self._derived:
            return NO_DERIVED_DATA
        stamps = [stamp_of(tensors[position]) for position in self._sources]
        earlier_stamps, references, addresses = self._latest
        if stamps == earlier_stamps:
            memories = [reference() for reference in references]
            if not any([memory is None for memory in memories]):  # noqa: C419  (quicker)
                return DerivedData(memories, addresses)
        use_pool()
        memories = [derived.prepared(tensors, arrays).memory for derived in self._derived]
        addresses = list(map(address_of, memories))
        # Weak, so that plans for other shapes do not keep outdated weights alive.
        self._latest = stamps, list(map(weakref.ref, memories)), addresses
        return DerivedData(memories, addresses)

    def run(
        self,
        arrays: Sequence[np.ndarray],
        derived: DerivedData,
        binding: Binding,
        kept: np.ndarray = _NOTHING,
        outputs: list[np.ndarray] | None = None,
        on_output: OnOutput | None = None,
    ) -> list[np.ndarray]:
        """The outputs, in fresh memory unless the caller brings it.

        `on_output` may be shown some of them, with their positions, as soon as they are complete.
        """
        use_pool()
        try:
            frame = self._idle_frames.pop()
        except IndexError:
            with collector_paused():
                frame = _Frame(self)
        if outputs is None:
            outputs = [empty(*description) for description in binding.outputs]
        arena = allocate(binding.arena_bytes) if binding.arena_bytes else _NOTHING
        frame.load(self, [arena, kept, *outputs], arrays, derived, binding)
        try:
            if observers:
                self._run_observed(frame, arrays, outputs, on_output)
            elif on_output is None:
                for launch in frame.launches:
                    launch()
            else:
                self._run_staged(frame, outputs, on_output)
        finally:
            del frame.regions[1:]
        self._idle_frames.append(frame)
        return outputs

    def run_together(self, calls: Sequence[Call], derived: DerivedData, binding: Binding) -> None:
        """Independent calls, on a thread each. Then no thread waits for another between steps, or
        reads what another's cache holds. Observers are not told."""
        use_pool()
        try:
            frames, launches = self._idle_teams.pop()
        except IndexError:
            frames = []
        if len(frames) != len(calls):
            with collector_paused():
                frames = [_Frame(self) for _ in calls]
                launches = selection.joined(*[frame.each_launch for frame in frames])
        try:
            for frame, (arrays, outputs) in zip(frames, calls):
                arena = allocate(binding.arena_bytes) if binding.arena_bytes else _NOTHING
                frame.load(self, [arena, _NOTHING, *outputs], arrays, derived, binding)
            for launch in launches:
                launch()
        finally:
            for frame in frames:
                del frame.regions[1:]
        self._idle_teams.append((frames, launches))

    def _run_staged(self, frame: "_Frame", outputs: list[np.ndarray], on_output: OnOutput) -> None:
        if frame.stages is None:
            frame.stages = [
                (
                    selection.joined([frame.each_launch[number] for number in stage.steps]),
                    stage.outputs,
                )
                for stage in self._stages
            ]
        for launches, positions in frame.stages:
            for launch in launches:
                launch()
            for position in positions:
                on_output(position, outputs[position])

    @cached_property
    def _stages(self) -> list[Stage]:
        return stages_of(self.steps)

    @cached_property
    def _shown(self) -> LRU[tuple[Sequence[Step], Origin | None]]:
        """Observers see numbers, never symbols."""
        return LRU(4)

    def _run_observed(
        self,
        frame: "_Frame",
        arrays: Sequence[np.ndarray],
        outputs: list[np.ndarray],
        on_output: OnOutput | None,
    ) -> None:
        def view(place: Place) -> np.ndarray:
            region, offset = self.locate(place)
            return view_of(frame.regions[region], offset, place.type, place.layout)

        sizes = frame.binding.sizes
        steps, origin = self._shown.get(sizes) or self._shown.put(
            sizes, at_sizes(self.trace, (self.steps, self.origin), sizes)
        )
        call = PlanCall(steps, view, arrays, origin)
        launches = [observed(PlanStep(s, call), x) for s, x in zip(steps, frame.each_launch)]
        if on_output is None:
            for launch in launches:
                launch()
            return
        for numbers, positions in self._stages:
            for number in numbers:
                launches[number]()
            for position in positions:
                on_output(position, outputs[position])


class _Frame:
    """What one running call needs to itself. Frames are reused, and there is one for each thread
    that has been in the plan at the same time."""

    binding: Any = None

    def __init__(self, plan: Plan) -> None:
        self.words = np.zeros(len(plan._word_regions), np.int64)
        self.addresses: list[int] = []
        self.regions: list[np.ndarray] = [_NOTHING]
        self.derived_addresses: list[int] = []
        own_words = [self.words[span] for span in plan._word_spans]
        # Weak, so that a Plan's memory is freed with it and not by the cycle collector.
        frame = weakref.proxy(self)
        self.each_launch = [_launch_for(plan, frame, *pair) for pair in zip(plan.steps, own_words)]
        self.launches = selection.joined(self.each_launch)
        self.stages: list[tuple[list[Launch], list[int]]] | None = None

    def load(
        self,
        plan: Plan,
        written: list[np.ndarray],
        arrays: Sequence[np.ndarray],
        derived: DerivedData,
        binding: Binding,
    ) -> None:
        """Points the words at a call's memory, which `regions` then keeps alive."""
        regions = written + [arrays[i] for i in plan.input_positions]
        addresses = [0, *map(address_of, regions)]
        is_same = binding is self.binding and derived.addresses is self.derived_addresses
        if not is_same or addresses != self.addresses:
            bases = np.array(addresses + derived.addresses)
            np.add(bases[plan._word_regions], binding.offsets, out=self.words)
            self.addresses, self.derived_addresses = addresses, derived.addresses
            self.binding = binding
        self.regions[1:] = regions + derived.memories


def _launch_for(plan: Plan, frame: _Frame, step: Step, words: np.ndarray) -> Launch:
    if step.kernel is None:
        return _NumpyLaunch(plan, frame, step)
    native = step.kernel.launcher(words)
    if step.kernel.finite_only:
        return _NumpyLaunch(plan, frame, step).unless_finite(step, native)
    return native


class _NumpyLaunch:
    def __init__(self, plan: Plan, frame: _Frame, step: Step) -> None:
        def located(places: Sequence[Place]) -> list[Any]:
            # No arithmetic here: another thread may be tracing with these symbols.
            regions = plan._region_numbers
            return [(regions[x.buffer.region], x.buffer.offset, *x[1:]) for x in places]

        self._frame, self._node, self._binding = frame, step.node, None
        operands = located(step.plain_inputs or step.inputs), located(step.outputs)
        self._at = formula(plan.trace, (step.op, *operands))

    def _views(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Of the inputs and the outputs. For small arrays, making them is much of a step's time."""
        binding, regions = self._frame.binding, self._frame.regions
        if binding is not self._binding:
            self._op, inputs, outputs = self._at(binding.sizes)
            self._operands = [_viewing(*operand) for operand in inputs + outputs]
            self._count, self._binding = len(inputs), binding
        views: list[np.ndarray] = [
            np.ndarray(shape, dtype, regions[region].ravel("K"), offset, steps)
            for region, shape, dtype, offset, steps in self._operands
        ]
        return views[: self._count], views[self._count :]

    def __call__(self) -> None:
        inputs, outputs = self._views()
        for target, result in zip(outputs, compute(self._op, inputs, self._node)):
            result = np.asarray(result).reshape(target.shape)
            if result.dtype is target.dtype:
                target[...] = result
            else:
                quietly(target.__setitem__, ..., result)

    def unless_finite(self, step: Step, native: Launch) -> Launch:
        positions = step.kernel.finite_only if step.kernel else ()
        are_weights = all(isinstance(step.inputs[i].buffer.region, Derived) for i in positions)
        checked, is_finite = None, False

        def launch() -> None:
            nonlocal checked, is_finite
            # A plan makes a new list of addresses whenever any weight has changed.
            if not are_weights or checked is not self._frame.derived_addresses:
                inputs, _ = self._views()
                extremes = [(inputs[i].min(), inputs[i].max()) for i in positions]
                is_finite = bool(np.isfinite(extremes).all())
                checked = self._frame.derived_addresses
            (native if is_finite else self)()

        return launch


def _viewing(region: int, start: int, offset: int, type_: Any, strides: Any) -> tuple[Any, ...]:
    shape, dtype, _ = type_
    if 0 in shape:
        return 0, shape, dtype, 0, None
    return region, shape, dtype, start + offset, [stride * dtype.itemsize for stride in strides]
