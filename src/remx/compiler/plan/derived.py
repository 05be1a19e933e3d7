"""Folded and packed weights, kept for as long as all of their sources are unchanged."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from remx.backends import selection
from remx.backends.interface import Layout, PackedInColumns
from remx.compiler.passes.weights import Recipe
from remx.compiler.plan.steps import Input, Place
from remx.core.cache import LRU
from remx.core.dtypes import float32
from remx.core.layout import is_gapless, row_major
from remx.core.memory import allocate, empty, release_heap, release_idle
from remx.core.settings import settings
from remx.core.tensor import UNREAD, Tensor, is_worth_threads, pack_away, stamp_of
from remx.core.types import TensorType
from remx.graph.evaluate import evaluate
from remx.graph.ir import Graph
from remx.graph.op import find_op

# A weight may be packed differently for different input shapes.
_FORMS_OF_ONE_WEIGHT = 4
# A form of a part of it counts for its share, which is rounded up to one in so many.
_SHARES = 64
_WORTH_TRIMMING = 8 << 20

Conversion = Callable[[np.ndarray], np.ndarray]


def view_of(memory: np.ndarray, offset: int, type_: Any, strides: Sequence[int]) -> np.ndarray:
    """An array in the memory of a gapless one. The offset is in bytes."""
    steps = [stride * type_.dtype.itemsize for stride in strides]
    if not type_.size:
        return np.empty(type_.shape, type_.dtype)
    return np.ndarray(type_.shape, type_.dtype, memory.ravel("K"), offset, steps)


class Prepared:
    """A Derived's bytes, and the stamps of the sources that they were made from."""

    def __init__(self, memory: np.ndarray, stamps: list[Any]) -> None:
        self.memory = memory
        self.stamps = stamps


class Derived:
    """A view of a weight, or of a recipe's result, in the layout that a kernel wants."""

    def __init__(self, place: Place, layout: Layout, source_strides: Any) -> None:
        origin: Input | Recipe = place.buffer.region
        self.recipe = origin.graph if isinstance(origin, Recipe) else None
        self.sources = origin.sources if isinstance(origin, Recipe) else (origin.position,)
        self.place, self.layout = place, layout
        # Plans for other shapes, and other functions, make the same key and so share the bytes.
        made = source_strides if self.recipe is None else self.recipe.fingerprint
        self.key = (made, place.offset, place.type, place.layout, layout)
        self._constant: Prepared | None = None
        self._is_gapless = is_gapless(place.type.shape, place.layout)
        # Asked for now, so that it compiles together with the Plan's other kernels.
        strides = place.layout if self._is_gapless else row_major(place.type.shape)
        self._packer = None if isinstance(layout, tuple) else layout.converter(place.type, strides)

    def prepared(self, tensors: Sequence[Tensor], arrays: Sequence[np.ndarray]) -> Prepared:
        if not self.sources:
            self._constant = self._constant or Prepared(self._make([]), [])
            return self._constant
        stamps = [stamp_of(tensors[position]) for position in self.sources]
        storage = tensors[self.sources[0]].storage
        is_first = storage.derived is None
        if storage.derived is None:
            storage.derived = LRU(_FORMS_OF_ONE_WEIGHT * _SHARES)
        found = storage.derived.get(self.key)
        if found is None or found.stamps != stamps:
            is_only_packed = arrays[self.sources[0]] is UNREAD
            if is_only_packed and is_first:
                # Of what loading and packing have left, only the block for this will be used again.
                release_idle(nbytes := 0 if isinstance(self.layout, tuple) else self.layout.nbytes)
                if nbytes > max(2 * self.place.type.nbytes, _WORTH_TRIMMING):
                    release_heap()  # it fits in none of the gaps that such weights leave
            if is_only_packed and (unpack := self._unpacker(tensors[self.sources[0]].type)):
                memory = pack_away(storage, partial(self._pack_exactly, unpack), unpack)
            else:
                given = [(arrays[position], tensors[position]) for position in self.sources]
                memory = self._make([x.read() if array is UNREAD else array for array, x in given])
            share = -(-_SHARES * self.place.type.size // max(tensors[self.sources[0]].type.size, 1))
            found = Prepared(memory, stamps)
            storage.derived.put(self.key, found, min(max(share, 1), _SHARES))
        return found

    def _pack_exactly(self, unpack: Conversion, weight: np.ndarray) -> np.ndarray:
        packed = self._make([weight])
        if settings.check_graphs and unpack(packed).tobytes() != weight.tobytes():
            raise AssertionError(f"a weight does not come back from {self.layout}")
        return packed

    def _unpacker(self, whole: TensorType) -> Conversion | None:
        """What gives the weight back from the packed bytes, if they hold every bit of it."""
        _, offset, type_, strides = self.place
        layout = self.layout
        is_whole = self.recipe is None and self._is_gapless and type_.nbytes == whole.nbytes
        if not is_whole or not isinstance(layout, PackedInColumns) or not layout.is_exact(type_):
            return None

        def unpack(packed: np.ndarray) -> np.ndarray:
            weight = empty(whole.shape, whole.dtype)
            layout.unpack(packed, view_of(weight, offset, type_, strides))
            return weight

        return unpack

    def _factors(self, layout: PackedInColumns) -> Graph | None:
        """The recipe up to its last step, if that only scales the columns of the whole value."""
        recipe, (_, offset, type_, strides) = self.recipe, self.place
        last = recipe and recipe.producers.get(recipe.outputs[0])
        if not recipe or not last or not isinstance(last.op, find_op("broadcast_mul")):
            return None
        columns = tuple(n if i == layout.column_axis else 1 for i, n in enumerate(type_.shape))
        operands = [value.type[:2] for value in last.inputs]
        is_whole = (offset, strides) == (0, row_major(type_.shape))
        if not is_whole or operands != [(type_.shape, float32), (columns, float32)]:
            return None
        return Graph(recipe.inputs, recipe.nodes, last.inputs).pruned()

    def _make(self, sources: Sequence[np.ndarray]) -> np.ndarray:
        _, offset, type_, strides = self.place
        if isinstance(self.layout, PackedInColumns) and (factors := self._factors(self.layout)):
            # As when BatchNorm is folded. The product is then never written out unpacked.
            weight, scale = map(np.ascontiguousarray, evaluate(factors, sources))
            memory = allocate(self.layout.nbytes, exact=True)
            self.layout.scaling_converter(type_, strides, scale).run_once(weight, memory)
            return memory
        whole = sources[0] if self.recipe is None else evaluate(self.recipe, sources)[0]
        if self.recipe is not None:
            whole = np.ascontiguousarray(whole)
        source = view_of(whole, offset, type_, strides)
        if isinstance(self.layout, tuple):
            memory = allocate(type_.nbytes)
            target = view_of(memory, 0, type_, self.layout)
            if is_worth_threads(type_) and (
                copier := selection.copier(type_, strides, self.layout)
            ):
                copier.run_once(source, target)
            else:
                np.copyto(target, source)
            return memory
        assert self._packer is not None
        memory = allocate(self.layout.nbytes, exact=True)
        self._packer.run_once(source if self._is_gapless else np.ascontiguousarray(source), memory)
        return memory
