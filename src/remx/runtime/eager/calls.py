"""One operator on one set of input types: checked once, cached, and run through the engine."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from remx.compiler.single import SingleGradient, SingleOperator, is_worth_planning
from remx.core.cache import LRU, SelectiveLRU
from remx.core.dtypes import DType
from remx.core.errors import located
from remx.core.memory import SMALLEST_POOLED, row_major_copy
from remx.core.observers import observed, observers
from remx.core.quiet import quiet_context, quietly
from remx.core.sparse import Compressed, SparseTensor, Stored, densified
from remx.core.tensor import Storage, Tensor, is_worth_threads
from remx.core.types import CSR, DENSE, TensorType
from remx.graph.evaluate import compute, owned, owned_results
from remx.graph.op import Op
from remx.graph.rules import output_stypes, output_types, place
from remx.ops.primitives.direct import compressed, true_positions
from remx.ops.tensor.indexing import BooleanMask, Embedding, Take
from remx.runtime.array import AnyTensor, read, read_ordered
from remx.runtime.eager.pullbacks import NumpyPullback
from remx.runtime.engine import ImmediateEngine, engine
from remx.runtime.events import EagerCall

# For arrays below this many bytes, asking what a gradient reads costs more than keeping them all.
_WORTH_RELEASING = 1 << 16

_MOST_PULLBACKS = 16

# In units of about 20 KiB; see Call.weight.
_UNPLANNED_WEIGHT = 4
_calls: LRU["Call"] = SelectiveLRU(16384, cheap=_UNPLANNED_WEIGHT)


class NotKept:
    """Stands on the tape for a value of which the gradient needs only the type."""

    __slots__ = ("type",)

    def __init__(self, type_: TensorType) -> None:
        self.type = type_


class Call:
    # An eager call reads many of these, and slots are the quickest to read.
    __slots__ = (
        "_all_wanted", "_exact_kernel", "_has_one_form", "_has_scalars", "_is_sparse", "_kept",
        "_kernel", "_own_kernel", "_pullbacks", "compiled", "has_numpy_pullback", "input_types",
        "keeps_all", "needs_no_head", "no_holds", "op", "output_count", "output_types",
        "ready_pullbacks", "run", "stand_ins", "updates", "visible",
    )  # fmt: skip
    # Gives every output of an operator, which may differ from `op` in its run-time scalars.
    # It is not bound, or a call that has left the cache would live until the next full collection.
    run: Callable[["Call", Op, Sequence[Any]], Sequence[AnyTensor]]

    def __init__(self, op: Op, types: Sequence[TensorType]) -> None:
        self.op = op
        self.input_types = types
        self.output_types = output_types(op, types)
        self.output_count = len(self.output_types)
        self.updates = op.updates()
        self._has_scalars = bool(op.scalars)
        self.visible = op.visible_outputs()
        self.needs_no_head = op.needs_no_head
        self.compiled = None
        # Small, dense and on NumPy: Python's overhead is most of its time.
        self.has_numpy_pullback = False
        self._all_wanted = [True] * len(types)
        # What the tape has for the inputs and outputs that it does not keep.
        self.stand_ins = tuple(map(NotKept, (*types, *self.output_types)))
        self.no_holds = (None,) * len(self.stand_ins)
        # Those that backward passes have needed, by which inputs want a gradient; 0 stands for all.
        self.ready_pullbacks: dict[Any, NumpyPullback] = {}
        self._kept: Sequence[int] | None = None
        self._is_sparse = any(t.stype != DENSE for t in (*types, *self.output_types))
        self._pullbacks: LRU[Any] = LRU(_MOST_PULLBACKS)
        self.keeps_all = self._keeps_all()
        self.run = Call._run_pushed
        if isinstance(op, Embedding) and op.dynamic and not self._is_sparse:
            # Only its gradient is sparse.
            plain = Call(Embedding(input_dim=op.input_dim, output_dim=op.output_dim), types)
            self.run = lambda _, op, inputs: plain.run(plain, plain.op, inputs)
            return
        if isinstance(op, BooleanMask) and not self._is_sparse and is_worth_threads(types[0]):
            self.run = _take_unmasked
            return
        if op.dynamic or self._is_sparse:
            self.run = Call._run_now
            return
        planned = is_worth_planning(op, (*types, *self.output_types))
        directly = isinstance(engine, ImmediateEngine)
        # It has the scalars of `op` bound into it, and those of later calls may differ.
        self._own_kernel = op.shortcut(types) if directly and not planned else None
        # That one again, once it is known to give new arrays of the result's very type.
        self._exact_kernel: Any = None
        # A matrix has one layout. Among dtypes that differ, NumPy 1 may choose by the values.
        self._has_one_form = all(len(t.shape) <= 2 and t.dtype == types[0].dtype for t in types)
        self._kernel = None if self._has_scalars else self._own_kernel
        is_plain = not (planned or self.needs_no_head) and len(self.output_types) == 1
        self.has_numpy_pullback = is_plain and self._is_small()
        if planned or not (op.defines("compute") or self._kernel):
            self.compiled = SingleOperator(op, types, planned)
        elif len(self.output_types) == 1 and directly:
            self.run = Call._run_directly

    def _run_pushed(self, op: Op, inputs: Sequence[Any]) -> Sequence[AnyTensor]:
        run = self._compute if self.compiled is None else self.compiled.run
        return _pushed(run, op, inputs, self.output_types)

    def _compute(self, op: Op, inputs: Sequence[Tensor]) -> list[np.ndarray]:
        arrays = [tensor.read() for tensor in inputs]
        results, types = compute(op, arrays), self.output_types
        if len(types) == 1:
            return [owned(results[0], types[0], arrays)]
        return owned_results(results, types, arrays)

    def _run_directly(self, op: Op, inputs: Sequence[Any]) -> Sequence[AnyTensor]:
        """The common eager case, in which every Python call counts: the engine would only call back."""
        arrays, type_ = [], self.output_types[0]
        for tensor in inputs:
            arrays.append(tensor.storage.buffer if tensor.offset is None else tensor.read())
        kernel = self._kernel or (op is self.op and self._own_kernel) or op.compute
        try:
            if observers:
                kernel = observed(EagerCall(op), kernel)
            if len(arrays) == 2:  # a star costs nearly as much as the arithmetic
                result = quiet_context().run(kernel, arrays[0], arrays[1])
            elif len(arrays) == 1:
                result = quiet_context().run(kernel, arrays[0])
            else:
                result = quiet_context().run(kernel, *arrays)
        except Exception as error:
            raise located(error, place(op, self.input_types)) from error
        if kernel is not self._exact_kernel:
            raw = result[0] if type(result) in (list, tuple) else result
            result = owned(raw, type_, arrays)
            if kernel is self._own_kernel and self._has_one_form and result is raw:
                self._exact_kernel = kernel if raw.base is None else None
        return (Tensor(Storage(result), type_),)

    def _run_now(self, op: Op, inputs: Sequence[Any]) -> Sequence[AnyTensor]:
        """For results whose size is not known before they exist."""
        work = self._compute_now
        return (observed(EagerCall(op), work) if observers else work)(op, inputs)

    def _compute_now(self, op: Op, inputs: Sequence[Any]) -> Sequence[AnyTensor]:
        contents, types = list(map(read_ordered, inputs)), self.output_types
        if self._has_scalars:  # x + 0 stays sparse, but x + 1 does not
            stypes = output_stypes(op, [t.stype for t in self.input_types[: len(op.input_names())]])
            types = [type_._replace(stype=stype) for type_, stype in zip(types, stypes)]
        results: Any = NotImplemented
        if self._is_sparse:
            try:
                results = quietly(op.compute_sparse, *contents)
            except Exception as error:
                raise located(error, place(op, self.input_types)) from error
        if results is NotImplemented:
            results = compute(op, list(map(densified, contents)))
        elif not isinstance(results, list):
            results = [results]
        # Users' code may keep what it returns, but the one result of our own kernel can be taken.
        is_own = len(results) == 1 and (op.memory_bound or not op.dynamic)
        others = _arrays_in(contents) if is_own else None
        return [_as_tensor(x, type_, others) for x, type_ in zip(results, types, strict=True)]

    def weight(self) -> int:
        """A Plan holds native code, and for a convolution a table with a row for each pixel."""
        if self.compiled is None or not self.compiled.planned:
            return _UNPLANNED_WEIGHT
        return 16 + (math.prod(self.output_types[0].shape[2:]) // 512 if self.op.heavy else 0)

    def _is_small(self) -> bool:
        return all(map(is_small, (*self.input_types, *self.output_types)))

    def _keeps_all(self) -> bool:
        """Whether the tape keeps every input and output, without asking what the gradient reads."""
        if self.op.dynamic or not (self.op.defines("gradient") or self.op.defines("expand")):
            return True
        # Holding an input that the call itself overwrites would set it aside every time.
        return self._is_sparse or (self._is_small() and not self.updates)

    def kept(self, op: Op) -> Sequence[int]:
        """The positions of the inputs and outputs that the gradient reads. Scalars may decide it."""
        if self._kept is None or self._has_scalars:
            operands = self.pullback(op, self._all_wanted, [True] * len(self.output_types)).operands
            self._kept = kept = [x for x in operands if x < len(self.stand_ins)]
            return kept
        return self._kept

    def pullback(
        self, op: Op, wanted: Sequence[bool], arrived: Sequence[bool], uniform: bool = False
    ) -> SingleGradient:
        key = (op.scalars if self._has_scalars else (), *wanted, *arrived, uniform)
        heads = self.output_types if uniform else ()
        return self._pullbacks.get(key) or self._pullbacks.put(
            key, SingleGradient(op, self.input_types, wanted, arrived, heads)
        )

    def numpy_pullback(self, op: Op, wanted: Sequence[Any]) -> NumpyPullback:
        flags: Any = 0 if all(wanted) else tuple(map(bool, wanted))
        found = self.ready_pullbacks.get(flags)
        if found is None or (self._has_scalars and found.op is not op):
            key = (op.scalars, flags)
            found = self._pullbacks.get(key) or self._pullbacks.put(
                key, NumpyPullback(op, self.input_types, flags or self._all_wanted)
            )
            found.op = op if self._has_scalars else None
            if len(self.ready_pullbacks) >= _MOST_PULLBACKS:
                self.ready_pullbacks.clear()
            self.ready_pullbacks[flags] = found
        return found


def _take_unmasked(_: Call, op: Any, inputs: Sequence[Any]) -> Sequence[AnyTensor]:
    """Once the positions are known, so is the result's shape, and a kernel can do the rest."""
    data, mask = inputs
    take, inputs = Take(axis=op.axis), [data, Tensor.adopt(true_positions(read(mask)))]
    call = find_call(take, inputs)
    return call.run(call, take, inputs)


def is_small(type_: TensorType) -> bool:
    return type_.nbytes < _WORTH_RELEASING


def run_gradient(op: Op, gradient: SingleGradient, operands: Sequence[Tensor]) -> list[Tensor]:
    return _pushed(lambda _, x: gradient.run(x), op, operands, gradient.output_types, True)


def _pushed(
    run: Callable[[Op, Sequence[Tensor]], list[np.ndarray]],
    op: Op,
    inputs: Sequence[Tensor],
    types: Sequence[TensorType],
    is_gradient: bool = False,
) -> list[Tensor]:
    outputs = [Tensor(Storage(None), type_) for type_ in types]

    def work() -> None:
        for output, result in zip(outputs, run(op, inputs)):
            output.storage.buffer = result

    engine.push(observed(EagerCall(op, is_gradient), work) if observers else work, inputs, outputs)
    return outputs


def _arrays_in(values: Sequence[Stored]) -> list[np.ndarray]:
    parts = (value[1:] if isinstance(value, Compressed) else (value,) for value in values)
    return [array for own in parts for array in own if array is not None]


def _taken(array: Any, dtype: DType, others: Sequence[np.ndarray] | None) -> np.ndarray:
    """A row-major copy; or the array itself, if it is known to share nothing with `others`."""
    if array.nbytes < SMALLEST_POOLED:
        return np.array(array, dtype, order="C")
    if others is None or not array.flags.c_contiguous:
        return row_major_copy(array, dtype)
    return owned(array, TensorType(array.shape, dtype), others)


def _as_tensor(result: Any, type_: Any, others: Sequence[np.ndarray] | None) -> AnyTensor:
    """A kernel's result, with the declared type and memory of its own."""
    is_whole = isinstance(type_, TensorType)
    if not isinstance(result, Compressed):
        result = np.asarray(result).reshape(type_.shape) if is_whole else np.asarray(result)
    # Storage rules do not see shapes, and only a matrix can be csr.
    if type_.stype == DENSE or (type_.stype == CSR and len(result.shape) != 2):
        if isinstance(result, Compressed):
            return Tensor.adopt(quietly(result.astype, type_.dtype).dense())
        return Tensor.adopt(_taken(result, type_.dtype, others))
    shape, *parts = quietly(compressed(result, type_.stype).astype, type_.dtype)
    own = [_taken(part, part.dtype, others) for part in parts if part is not None]
    return SparseTensor(Compressed(shape, *own), copy=False)


def find_call(op: Op, inputs: Sequence[AnyTensor]) -> Call:
    if len(inputs) == 1:
        key: tuple[Any, ...] = (op.key, inputs[0].type)
    elif len(inputs) == 2:
        key = (op.key, inputs[0].type, inputs[1].type)
    else:
        key = (op.key, *[tensor.type for tensor in inputs])
    call = _calls.get(key)
    if call is None:
        call = Call(op, key[1:])
        _calls.put(key, call, call.weight())
    return call
