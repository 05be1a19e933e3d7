"""The operators that only `npx` and NumPy-style indexing have."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from remx.core.errors import MXNetError, MXNetValueError
from remx.core.types import UNKNOWN, Shape
from remx.graph.attributes import Ints, Scalar
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op, registry
from remx.ops.common_rules import BoolResult, GivenShape, Int64Result, NoGradient
from remx.ops.primitives.basic import View
from remx.ops.tensor.coordinates import true_coordinates
from remx.ops.tensor.reduce import accumulator
from remx.ops.tensor.reshaping import decode_shape

_INFER, _COPY, _DROP, _COPY_REST, _MERGE, _SPLIT = -1, -2, -3, -4, -5, -6
_CLASSIC_CODES = {_COPY: 0, _COPY_REST: -2, _MERGE: -3, _SPLIT: -4}


for _name in ("relu", "sigmoid"):
    _classic = registry[_name]
    type(f"_npx_{_name}", (_classic,), {"names": (f"_npx_{_name}",), "__doc__": _classic.__doc__})


def _decode(data: Shape, codes: Ints) -> Shape:
    """Rewrites the codes as those of the classic Reshape, which has none that drops an axis."""
    kept, classic, axis, pending = list(data), [], 0, list(codes)
    while pending:
        code = pending.pop(0)
        if code < _SPLIT:
            raise MXNetError(f"{code} is neither a size nor a reshape code")
        if code == _DROP:
            if axis >= len(kept) or kept.pop(axis) not in (1, UNKNOWN):
                raise MXNetError("-3 must stand for an axis of length 1")
            continue
        classic.append(code if code >= 0 else _CLASSIC_CODES.get(int(code), code))
        if code == _SPLIT:
            classic += pending[:2]
            del pending[:2]
        axis = len(kept) if code == _COPY_REST else axis + 1 + (code == _MERGE)
    return decode_shape(tuple(kept), tuple(classic))


class NpxReshape(View):
    """Gives another shape. In `newshape`, -1 is inferred, -2 copies an axis, -3 drops one of length
    1, -4 copies all the rest, -5 merges two and -6 splits one into the next two sizes. `reverse`
    reads them from the right.
    """

    names = ("_npx_reshape",)
    size_attributes = ("newshape",)
    inputs = ("a",)
    newshape: Ints
    reverse: bool = False
    order: Literal["C"] = "C"

    def shapes(self, a: Shape) -> Shape:
        step = -1 if self.reverse else 1
        codes = self.newshape[::step]
        if 0 not in codes:
            return _decode(a[::step], codes)[::step]
        # The classic codes cannot say "empty".
        if 0 not in a or _INFER in codes or _SPLIT in codes:
            raise MXNetError(f"an array of shape {a} cannot take the shape {self.newshape}")
        return _empty_shape(a[::step], codes)[::step]


def _empty_shape(data: Shape, codes: Ints) -> Shape:
    result: list[int] = []
    rest = data
    for code in codes:
        width = {_MERGE: 2, _COPY_REST: len(rest)}.get(code, 1)
        taken, rest = rest[:width], rest[width:]
        result += (code,) if code >= 0 else _decode(taken, (code,))
    return tuple(result)


class Nonzero(Int64Result, NoGradient):
    """The indices of the elements that are not zero, one to a row."""

    names = ("_npx_nonzero",)
    inputs = ("x",)
    dynamic = True

    def shapes(self, x: Shape) -> Shape:
        return (UNKNOWN, max(len(x), 1))

    def compute(self, x: np.ndarray) -> np.ndarray:
        return true_coordinates(np.atleast_1d(x)).T


class ConstraintCheck(BoolResult, NoGradient):
    """True, if every element is; otherwise it raises a ValueError that says `msg`."""

    names = ("_npx_constraint_check",)
    inputs = ("input",)
    msg: str = "Constraint violated."

    def shapes(self, input: Shape) -> Shape:
        return ()

    def compute(self, input: np.ndarray) -> np.ndarray:
        if not input.all():
            raise MXNetValueError(self.msg)
        return np.array(True)


class _MaskAssign(Op):
    own_dtype = ("mask",)

    if TYPE_CHECKING:  # declared by the subclasses, in their own order
        start_axis: int = 0

    def key_for(self, mask: np.ndarray) -> tuple[Any, ...]:
        return (*[slice(None)] * self.start_axis, mask != 0)

    def shapes(self, data: Shape, mask: Shape, *_: Shape) -> Shape:
        start = self.start_axis
        covered = data[start : start + len(mask)]
        if (
            start < 0
            or len(covered) < len(mask)
            or any(a < b or a > b for a, b in zip(covered, mask))
        ):
            raise MXNetError(f"a mask of shape {mask} does not fit {data} from axis {start}")
        return data

    def cleared(self, F: Emitter, grad: Operand, mask: Operand) -> Operand:
        return F(MaskAssignScalar(value=0.0, start_axis=self.start_axis), grad, mask)


class MaskAssignScalar(_MaskAssign):
    """A copy with `value` wherever `mask`, which covers the axes from `start_axis`, is true."""

    names = ("_npi_boolean_mask_assign_scalar",)
    inputs = ("data", "mask")
    value: Scalar
    start_axis: int = 0

    def compute(self, data: np.ndarray, mask: np.ndarray) -> np.ndarray:
        result = data.copy()
        result[self.key_for(mask)] = np.asarray(self.value).astype(data.dtype)
        return result

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Operand:
        return self.cleared(F, grad, inputs[1])


class MaskAssignTensor(_MaskAssign):
    """The same with an array, which is broadcast to the selection."""

    names = ("_npi_boolean_mask_assign_tensor",)
    inputs = ("data", "mask", "value")
    start_axis: int = 0

    def compute(self, data: np.ndarray, mask: np.ndarray, value: np.ndarray) -> np.ndarray:
        result = data.copy()
        result[self.key_for(mask)] = value
        return result

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Any:
        _, mask, value = inputs
        gather = _MaskedSum(start_axis=self.start_axis, shape=value.shape)
        return [lambda: self.cleared(F, grad, mask), None, lambda: F(gather, grad, mask)]


class _MaskedSum(GivenShape, _MaskAssign):
    """The selection, summed down to the shape of the value that was broadcast to it."""

    inputs = ("data", "mask")
    start_axis: int
    shape: Ints

    def compute(self, data: np.ndarray, mask: np.ndarray) -> np.ndarray:
        chosen = data[self.key_for(mask)]
        padded = ((1,) * chosen.ndim + self.shape)[-chosen.ndim :]
        axes = tuple(axis for axis, size in enumerate(padded) if size == 1)
        return chosen.sum(axes, accumulator(data.dtype)).reshape(self.shape)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Operand:
        data, mask = inputs
        zeros = F.constant(0, data.shape, data.dtype)
        return F(MaskAssignTensor(start_axis=self.start_axis), zeros, mask, grad)
