"""Chooses the compiled kernel for an operator."""

from collections.abc import Sequence

from remx.backends.interface import Backend, DataKernels, DeclinedError, Kernel, Lowering, Slot
from remx.backends.llvm import compilation, disk_cache, peak, residency, sequence
from remx.backends.llvm.indexing import (
    bilinear,
    choosing,
    counting,
    picking,
    sorting,
    sparse,
    suppression,
    take,
)
from remx.backends.llvm.language.formulas import compiles
from remx.backends.llvm.layers import (
    alignment,
    attention,
    bins,
    pooling,
    recurrence,
    resampling,
)
from remx.backends.llvm.loops import dropout, fused, iota, scan, strided, transposition, uniform
from remx.backends.llvm.loops.updates import update_many, update_rows
from remx.backends.llvm.products import choice, triangular
from remx.backends.llvm.sequence import joined
from remx.backends.target import target
from remx.core.dtypes import (
    DType,
    float32,
    float64,
    int8,
    int32,
    int64,
    is_bfloat16,
    is_floating,
    uint8,
)
from remx.core.layout import Strides
from remx.core.memory import release_heap
from remx.core.types import TensorType
from remx.graph.op import Op
from remx.ops.detection.bins import BinMaxima
from remx.ops.detection.suppression import Survivors
from remx.ops.primitives.alignment import Align
from remx.ops.primitives.attention import Attention
from remx.ops.primitives.basic import Iota
from remx.ops.primitives.convolution import Conv, ConvTranspose, WeightGradient
from remx.ops.primitives.dropout import KeepMask
from remx.ops.primitives.elementwise import Elementwise
from remx.ops.primitives.fused import Loop, WithEpilogue, product_of
from remx.ops.primitives.linear import Adjoint
from remx.ops.primitives.matmul import MatMul, Product
from remx.ops.primitives.pooling import MaxPool, MaxPoolGradient, SumPool, SumPoolGradient
from remx.ops.primitives.recurrence import Recur, RecurGradient
from remx.ops.primitives.resampling import Resample
from remx.ops.primitives.triangular import SolveTriangular
from remx.ops.tensor.indexing import Embedding, Pick, Take
from remx.ops.tensor.ordering import TakeAlong
from remx.ops.tensor.statistics import CumSum
from remx.ops.vision.bilinear import Interpolate, PointSlopes, Splat

_LOWERINGS: dict[type[Op], Lowering] = {
    Loop: fused.loop,
    Conv: choice.convolution,
    ConvTranspose: choice.convolution,
    WeightGradient: choice.weight_gradient,
    MatMul: choice.matmul,
    Attention: attention.attention,
    MaxPool: pooling.pool,
    SumPool: pooling.pool,
    MaxPoolGradient: pooling.maximum_gradient,
    SumPoolGradient: pooling.pool,
    Resample: resampling.resample,
    Iota: iota.iota,
    KeepMask: dropout.keep_mask,
    Recur: recurrence.time_loop,
    RecurGradient: recurrence.time_loop,
    Take: take.take,
    Embedding: take.take,
    Pick: picking.pick,
    TakeAlong: picking.pick,
    Interpolate: bilinear.sample,
    PointSlopes: bilinear.sample,
    Splat: bilinear.sample,
    CumSum: scan.cumsum,
    BinMaxima: bins.maxima,
    SolveTriangular: triangular.solve,
    Align: alignment.align,
    Survivors: suppression.survivors,
}
_IN_FLOAT64 = SolveTriangular, MaxPool, SumPool, MaxPoolGradient, Recur, RecurGradient
# Copies move bits, whatever they mean.
_COPIED_AS: dict[DType, DType] = {int32: float32, int64: float64}
# By the operator that is transposed.
_ADJOINTS: dict[type[Op], Lowering] = {
    Resample: resampling.resample,
    Take: take.take,
    Pick: picking.pick,
    TakeAlong: picking.pick,
    CumSum: scan.cumsum,
}


def _lowering(op: Op) -> Lowering | None:
    return _ADJOINTS.get(type(op.op)) if isinstance(op, Adjoint) else _LOWERINGS.get(type(op))


class Llvm(Backend):
    unpacks = True
    fuses_in_loop = fuses_in_epilogue = staticmethod(compiles)
    joined, update_many = staticmethod(joined), staticmethod(update_many)
    update_rows = staticmethod(update_rows)
    csr_product, to_csr = staticmethod(sparse.csr_product), staticmethod(sparse.to_csr)
    choose, sort = staticmethod(choosing.choose), staticmethod(sorting.sort)
    column_sums, zeros = staticmethod(sparse.column_sums), staticmethod(sparse.zeros)
    aligned, true_positions = staticmethod(sparse.aligned), staticmethod(sparse.true_positions)
    bin_counts, uniform = staticmethod(counting.bin_counts), staticmethod(uniform.uniform)

    def __init__(self) -> None:
        self._has_released_compiler = False
        residency.release_code()  # most of it ran once, to set up the library

    def describe(self) -> str:
        vectors = f"{target().width * 32}-bit vectors"
        return f"for {target().cpu}, {vectors}, cached in {disk_cache.folder()}"

    def features(self) -> set[str]:
        names = (name[1:] for name in target().features.split(",") if name.startswith("+"))
        return {name.upper().replace(".", "_") for name in names}

    def trim_memory(self) -> None:
        sequence.runner()  # every Plan needs it, and later it would bring the compiler back
        # A program that compiles again afterwards will go on doing so, and would only fetch it back.
        if not self._has_released_compiler and compilation.finish_all_new():
            self._has_released_compiler = True
            release_heap()
            residency.release_code()

    def peak_gflops(self, steps: int, runs: int) -> float:
        return peak.measure(steps, runs)

    def data_kernels(self) -> DataKernels:
        from remx.backends.llvm.data.kernels import Kernels

        return Kernels()

    def has_kernels_for(self, kind: type[Op]) -> bool:
        return kind in _LOWERINGS

    def updates(self, op: Op) -> bool:
        return compiles(op, [float32] * len(op.input_names() + op.output_names()))

    def takes_dtypes(self, op: Op, inputs: Sequence[TensorType]) -> bool:
        if not inputs:
            return isinstance(op, Iota) and op.dtype in iota.DTYPES
        dtype = inputs[0].dtype
        # A loop or an epilogue was gathered with its dtypes in view.
        if isinstance(op, Loop) or (isinstance(op, WithEpilogue) and dtype == float32):
            return True
        op = product_of(op)
        if _lowering(op) in (take.take, picking.pick):
            return take.reads(op, inputs)
        if _lowering(op) is bilinear.sample:
            return bilinear.reads(inputs)
        if isinstance(op, Align | Survivors):
            return dtype == float32 and inputs[1].dtype == int32
        if isinstance(op, Product):
            return choice.takes_narrow(op, inputs) if op.narrow else dtype == float64
        if isinstance(op, KeepMask | BinMaxima) or _lowering(op) in (
            resampling.resample,
            scan.cumsum,
        ):
            return is_floating(dtype)
        if isinstance(op, MaxPool) and dtype in (int8, uint8):
            return True
        if type(op) in (MaxPool, SumPool, MaxPoolGradient) and is_bfloat16(dtype):
            return True
        return isinstance(op, _IN_FLOAT64) and dtype == float64

    def lower(self, op: Op, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
        lowering = _lowering(product_of(op))
        if lowering is None:
            dtypes = [slot.type.dtype for slot in (*inputs, *outputs)]
            lacks_form = isinstance(op, Elementwise) and not compiles(op, dtypes)
            what = "vector form of the formula of" if lacks_form else "kernel for"
            raise DeclinedError(f"no {what} {op.title()}")
        return lowering(op, inputs, outputs)

    def copier(self, type_: TensorType, source: Strides, target: Strides) -> Kernel | None:
        type_ = type_._replace(dtype=_COPIED_AS.get(type_.dtype, type_.dtype))
        ends = type_, source, target
        return fused.copy(*ends) or transposition.copy(*ends) or strided.copy(*ends)
