"""One operator on one set of input types: checked once, cached, and run through the engine."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from remx.compiler.executable import Interpreted
from remx.compiler.single import SingleGradient, SingleOperator, is_worth_planning
from remx.core.cache import LRU, cached_property
from remx.core.dtypes import DType
from remx.core.errors import located
from remx.core.memory import SMALLEST_POOLED
from remx.core.observers import observed, observers
from remx.core.quiet import quiet_context, quietly
from remx.core.sparse import Compressed, SparseTensor, Stored, densified
from remx.core.tensor import Storage, Tensor
from remx.core.types import CSR, DENSE, TensorType
from remx.graph.differentiate import trace_pullback
from remx.graph.evaluate import compute, owned, owned_results
from remx.graph.op import Op
from remx.graph.rules import output_stypes, output_types, place
from remx.ops.tensor.indexing import Embedding
from remx.runtime.array import AnyTensor, read_ordered
from remx.runtime.engine import ImmediateEngine, engine
from remx.runtime.events import EagerCall

# For arrays below this many bytes, asking what a gradient reads costs more than keeping them all.
_WORTH_RELEASING = 1 << 16

_ndarray = np.ndarray

# In units of about 20 KiB; see Call.weight.
_calls: LRU["Call"] = LRU(16384)


class NotKept:
    """Stands on the tape for a value of which the gradient needs only the type."""

    __slots__ = ("type",)

    def __init__(self, type_: TensorType) -> None:
        self.type = type_


@dataclass(slots=True)
class NumpyPullback:
    """A small call's gradient, on bare NumPy arrays."""

    run: Callable[[list[Any]], Sequence[np.ndarray]]
    # What it takes: positions among the inputs and the output, and then the output's gradient.
    operands: list[int]
    takes_head: bool
    # The inputs whose gradients it gives.
    positions: list[int]


class Call:
    def __init__(self, op: Op, types: Sequence[TensorType]) -> None:
        self.op = op
        self.input_types = types
        self.output_types = output_types(op, types)
        self.updates = op.updates()
        self._has_scalars = bool(op.scalars)
        self.visible = op.visible_outputs()
        self.needs_no_head = op.needs_no_head
        self.compiled = None
        # Small, dense and on NumPy: Python's overhead is most of its time.
        self.has_numpy_pullback = False
        self._all_wanted = [True] * len(types)
        self._latest_pullback: tuple[Any, Any, Any] = None, None, None
        # What the tape has for the inputs and outputs that it does not keep.
        self.stand_ins = tuple(map(NotKept, (*types, *self.output_types)))
        self.no_holds = (None,) * len(self.stand_ins)
        # For all inputs, once a backward pass has needed it; but not if scalars might decide it.
        self.usual_pullback: NumpyPullback | None = None
        self._is_sparse = any(t.stype != DENSE for t in (*types, *self.output_types))
        if isinstance(op, Embedding) and op.dynamic and not self._is_sparse:
            # Only its gradient is sparse.
            plain = Call(Embedding(input_dim=op.input_dim, output_dim=op.output_dim), types)
            self.run = lambda op, inputs: plain.run(plain.op, inputs)  # type: ignore[method-assign]
            return
        if op.dynamic or self._is_sparse:
            self.run = self._run_now  # type: ignore[method-assign]
            return
        planned = is_worth_planning(op, (*types, *self.output_types))
        directly = isinstance(engine, ImmediateEngine)
        # It has the scalars of `op` bound into it, and those of later calls may differ.
        self._own_kernel = op.shortcut(types) if directly else None
        self._kernel = None if self._has_scalars else self._own_kernel
        is_plain = not (planned or self.needs_no_head) and len(self.output_types) == 1
        self.has_numpy_pullback = is_plain and self._is_small()
        if planned or not (op.defines("compute") or self._kernel):
            self.compiled = SingleOperator(op, types, planned)
        elif len(self.output_types) == 1 and directly:
            self.run = self._run_directly  # type: ignore[method-assign]

    def run(self, op: Op, inputs: Sequence[Any]) -> Sequence[AnyTensor]:
        """Every output of `op`, which may differ from the cached one in its run-time scalars."""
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
            result = quiet_context().run(kernel, *arrays)
        except Exception as error:
            raise located(error, place(op, self.input_types)) from error
        if type(result) is not _ndarray and isinstance(result, list | tuple):
            (result,) = result
        return (Tensor(Storage(owned(result, type_, arrays)), type_),)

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
            return 4
        return 16 + (math.prod(self.output_types[0].shape[2:]) // 512 if self.op.heavy else 0)

    def _is_small(self) -> bool:
        return max(t.nbytes for t in (*self.input_types, *self.output_types)) < _WORTH_RELEASING

    @cached_property
    def keeps_all(self) -> bool:
        """Whether the tape keeps every input and output, without asking what the gradient reads."""
        if self.op.dynamic or not (self.op.defines("gradient") or self.op.defines("expand")):
            return True
        # Holding an input that the call itself overwrites would set it aside every time.
        return self._is_sparse or (self._is_small() and not self.updates)

    def kept(self, op: Op) -> Sequence[int]:
        """The positions of the inputs and outputs that the gradient reads. Scalars may decide it."""
        operands = self.pullback(op, self._all_wanted, [True] * len(self.output_types)).operands
        return [position for position in operands if position < len(self.stand_ins)]

    def pullback(self, op: Op, wanted: Sequence[bool], arrived: Sequence[bool]) -> SingleGradient:
        key = (op.scalars if self._has_scalars else (), *wanted, *arrived)
        return self._pullbacks.get(key) or self._pullbacks.put(
            key, SingleGradient(op, self.input_types, wanted, arrived)
        )

    def numpy_pullback(self, op: Op, wanted: Sequence[Any]) -> NumpyPullback:
        wanted = self._all_wanted if all(wanted) else list(map(bool, wanted))
        latest, earlier_wanted, found = self._latest_pullback
        if wanted != earlier_wanted or (op is not latest and self._has_scalars):
            key = (op.scalars, *wanted)
            found = self._pullbacks.get(key) or self._pullbacks.put(
                key, self._trace_numpy_pullback(op, wanted)
            )
            self._latest_pullback = op, wanted, found
        if observers:
            return replace(found, run=observed(EagerCall(op, is_gradient=True), found.run))
        return found

    def _trace_numpy_pullback(self, op: Op, wanted: Sequence[bool]) -> NumpyPullback:
        graph, operands, positions = trace_pullback(op, self.input_types, wanted, [True])
        count = len(self.input_types)
        kept = [position for position in operands if position <= count]
        run = Interpreted(graph).evaluator.run
        if not graph.nodes and len(operands) == 1:  # as for a sum, the head is every gradient
            run = functools.partial(operator.mul, len(positions))
        pullback = NumpyPullback(run, kept, count + 1 in operands, positions)
        if all(wanted) and not self._has_scalars:
            self.usual_pullback = pullback
        return pullback

    @cached_property
    def _pullbacks(self) -> LRU[Any]:
        return LRU(16)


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
    if others is None or array.nbytes < SMALLEST_POOLED or not array.flags.c_contiguous:
        return np.array(array, dtype, order="C")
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
    shape, *parts = quietly(Compressed.of(result, type_.stype).astype, type_.dtype)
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
