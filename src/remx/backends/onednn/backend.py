"""Chooses the primitive for an operator."""

import ctypes
from collections.abc import Sequence

from remx.backends.interface import Backend, DeclinedError, Kernel, Lowering, Slot
from remx.backends.onednn import activations, normalization, pooling, products
from remx.backends.onednn.binding import Descriptor
from remx.backends.onednn.primitive import reorder
from remx.backends.onednn_library import version_of
from remx.backends.threads import on_openmp
from remx.core.dtypes import DType, float32
from remx.core.layout import Strides, is_gapless
from remx.core.sizes.symbols import exact, is_symbolic, typical
from remx.core.types import TensorType
from remx.graph.op import Op
from remx.ops.nn.softmax import Normalize, NormalizeGradient
from remx.ops.primitives.basic import Cast
from remx.ops.primitives.convolution import Conv, ConvTranspose
from remx.ops.primitives.elementwise import Elementwise
from remx.ops.primitives.fused import WithEpilogue
from remx.ops.primitives.matmul import MatMul
from remx.ops.primitives.pooling import MaxPool, MaxPoolGradient, SumPool, SumPoolGradient
from remx.ops.primitives.standardize import ApplyStatistics, Standardize, StandardizeGradient

_LOWERINGS: dict[type[Op], Lowering] = {
    Conv: products.convolution,
    ConvTranspose: products.transposed_convolution,
    MatMul: products.matmul,
    MaxPool: pooling.pool,
    SumPool: pooling.pool,
    MaxPoolGradient: pooling.maximum_gradient,
    SumPoolGradient: pooling.average_gradient,
    ApplyStatistics: normalization.apply_statistics,
    Standardize: normalization.standardize,
    StandardizeGradient: normalization.standardize_gradient,
    Normalize: normalization.softmax,
    NormalizeGradient: normalization.softmax_gradient,
}


def _fits_offsets(type_: TensorType) -> bool:
    """oneDNN's kernels are not trusted with 2^31 elements, or with as many bytes in one sample."""
    samples = type_.shape[0] if len(type_.shape) > 2 else 1
    return max(type_.size, type_.nbytes // samples) < 1 << 31


def _lowering_for(op: Op) -> Lowering | None:
    if isinstance(op, WithEpilogue):
        takes_post_ops = isinstance(op.product, Conv | MatMul)
        return _LOWERINGS[type(op.product)] if takes_post_ops else None
    return activations.activation if isinstance(op, Elementwise) else _LOWERINGS.get(type(op))


class OneDnn(Backend):
    whole_operators = frozenset(_LOWERINGS)

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def describe(self) -> str:
        return f"{'.'.join(map(str, version_of(self._library)))}, from {self._library._name}"

    def features(self) -> set[str]:
        return {"MKLDNN"}

    def fuses_in_epilogue(self, op: Op, dtypes: Sequence[DType]) -> bool:
        return not isinstance(op, Cast) and set(dtypes) == {float32}

    def lower(self, op: Op, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
        lowering = _lowering_for(op)
        if lowering is None:
            raise DeclinedError(f"no primitive for {op.title()}")
        if not all(_fits_offsets(slot.type) for slot in (*inputs, *outputs)):
            raise DeclinedError("an operand is too large for 32-bit offsets")
        # A primitive is made for one set of sizes.
        is_fused_matmul = isinstance(op, WithEpilogue) and isinstance(op.product, MatMul)
        if is_fused_matmul and is_symbolic(outputs[0].type.shape):
            raise DeclinedError("its sizes vary, and its parts may have kernels for all sizes")
        kernel = on_openmp(None, lowering, *typical((op, inputs, outputs)))
        exact((op, inputs, outputs))  # only now, so that what it declines is not held to them
        return kernel

    def copier(self, type_: TensorType, source: Strides, target: Strides) -> Kernel | None:
        # A reorder takes the gaps in its target for padding, which it may fill with zeros.
        if (
            type_.dtype != float32
            or not is_gapless(type_.shape, target)
            or not _fits_offsets(type_)
        ):
            return None
        type_, source, target = exact((type_, source, target))
        try:
            ends = (Descriptor.strided(type_.shape, strides) for strides in (source, target))
            return on_openmp(None, reorder, *ends, (source, target))
        except DeclinedError:
            return None
