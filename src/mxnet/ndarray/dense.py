"""The NDArray class."""

import ctypes
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from mxnet._operators.calls import ArgumentError
from mxnet._operators.methods import add_methods
from mxnet._operators.splitting import split_attributes
from mxnet._stubs import ArrayMethods
from mxnet.context import Context, cpu
from mxnet.ndarray import dlpack, handles, recording
from mxnet.ndarray.arithmetic import Arithmetic
from mxnet.ndarray.generated import make_function
from mxnet.ndarray.indexing import get_item, set_item
from mxnet.ndarray.wrapping import array_classes, placement_for, saved_placement, wrapper_for
from remx.core.dtypes import as_dtype, user_dtype
from remx.core.errors import MXNetError, MXNetTypeError, MXNetValueError
from remx.core.sparse import SparseTensor, as_tensor
from remx.core.tensor import Tensor
from remx.core.types import DENSE, Shape, TensorType, normalize_axis
from remx.formats.models import ndarray_file
from remx.graph.op import Op, find_op
from remx.graph.rules import output_types
from remx.ops.primitives.basic import BroadcastTo, Cast, CastStorage, Identity, Transpose
from remx.runtime.array import AnyTensor, read, to_numpy
from remx.runtime.autograd.aliasing import detached_entry
from remx.runtime.autograd.tape import leaf_of, mark_leaf
from remx.runtime.eager.dispatch import invoke, invoke_into, view
from remx.runtime.engine import engine
from remx.runtime.state import state

_COPY, _REVERSE_AXES = Identity(), Transpose()


class _NoLength(MXNetTypeError, IndexError):
    """NumPy reports a scalar's lack of a first axis as the one, and MXNet as the other."""


def zeros_of(type_: TensorType) -> AnyTensor:
    """Sparse zeros never pass through a dense array, which might not fit in memory."""
    if type_.stype != DENSE:
        return SparseTensor.zeros(type_)
    return Tensor.adopt(np.zeros(type_.shape, type_.dtype))


class NDArray(ArrayMethods, Arithmetic):
    """An array of any rank and one dtype. Make one with `nd.array`, `nd.zeros` or an operator.

    Most operators are also methods: `x.sum(axis=1)` is `nd.sum(x, axis=1)`.
    """

    __slots__ = ()
    __module__ = "mxnet.ndarray.ndarray"
    writable = True

    def __init__(self, handle: Any, writable: bool = True) -> None:
        if isinstance(handle, ctypes.c_void_p):
            shown = handles.array_of(handle)
            # A copy protects the original, which is what a monitor wants of `writable=False`.
            handle, writable = (shown if writable else shown.copy()).tensor, True
        if not (handle is None or isinstance(handle, AnyTensor)):
            raise MXNetTypeError("make an NDArray with mx.nd.array(data), not NDArray(data)")
        if not writable:
            raise MXNetError("remx does not have read-only arrays")
        self.tensor, self.tape_entry = handle, None
        self._placement = placement_for(cpu())

    # --- what it is ---

    @property
    def handle(self) -> Any:
        """An opaque value, from which `NDArray(handle)` makes an array on the same memory."""
        return self.tensor

    _as_parameter_ = property(handles.handle_of)

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self.tensor.type.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.tensor.type.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self.tensor.type.size

    @property
    def dtype(self) -> Any:
        """The elements' NumPy scalar class, such as `np.float32`."""
        return user_dtype(self.tensor.type.dtype)

    @property
    def stype(self) -> str:
        """The storage type: "default" for dense, "csr" or "row_sparse"."""
        return self.tensor.type.stype

    @property
    def context(self) -> Context:
        """Where the array lives."""
        return self._placement.ctx

    ctx = context

    def _label(self) -> str:
        return f"<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self.context}>"

    def __repr__(self) -> str:
        return f"\n{self.asnumpy()!s}\n{self._label()}"

    # --- its values ---

    def wait_to_read(self) -> None:
        """Wait for the work that writes the array, and raise its error if it failed."""
        for part in getattr(self.tensor, "parts", (self.tensor,)):
            engine.wait_to_read(part)

    def asnumpy(self) -> np.ndarray:
        """A copy as a NumPy array."""
        return to_numpy(self.tensor)

    def asscalar(self) -> Any:
        """The only element, as a NumPy scalar."""
        if self.size != 1:
            raise MXNetValueError(f"an array of shape {self.shape} is not a scalar")
        return self.asnumpy().reshape(-1)[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            return np.asarray(dlpack.exported(self, writable=True), dtype, copy=False)
        return np.asarray(self.asnumpy(), dtype)

    def __float__(self) -> float:
        return float(self.asscalar())

    def __int__(self) -> int:
        return int(self.asscalar())

    def __index__(self) -> int:
        if self.tensor.type.dtype.kind not in "iu" or self.size != 1:
            raise MXNetTypeError(f"an array of {self.tensor.type} is not one integer")
        return int(self.asscalar())

    def __bool__(self) -> bool:
        if self.size > 1:
            raise MXNetValueError(f"an array of {self.size} elements is neither true nor false")
        return self.size == 1 and bool(self.asscalar())

    def __len__(self) -> int:
        if not self.shape:
            raise _NoLength("an array without axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["NDArray"]:
        return map(self.__getitem__, range(len(self)))

    __getitem__ = get_item
    __setitem__ = set_item

    def slice_assign(self, rhs: "NDArray", begin: Any, end: Any, step: Any) -> "NDArray":
        """Write `rhs` to the part with these bounds on the leading axes, and return the array."""
        self[tuple(map(slice, begin, end, step or [None] * len(begin)))] = rhs
        return self

    def slice_assign_scalar(self, value: Any, begin: Any, end: Any, step: Any) -> "NDArray":
        """The same with a number."""
        return self.slice_assign(value, begin, end, step)

    # --- sharing and pickling ---

    def __dlpack__(self, **options: Any) -> Any:
        return dlpack.capsule_of(self, writable=True, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.MAIN_MEMORY

    to_dlpack_for_read = dlpack.to_dlpack_for_read
    to_dlpack_for_write = dlpack.to_dlpack_for_write

    def __reduce__(self) -> tuple[Any, ...]:
        return array_classes[self.stype], (None,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        placement = self._placement
        np_shape = placement.numpy or state.mode.np_shape
        return {"handle": ndarray_file.encode_entry(read(self.tensor), placement.gpu, np_shape)}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        value, gpu = ndarray_file.decode_entry(pickled["handle"])
        if value is None:
            raise MXNetError("the pickled NDArray has no contents")
        NDArray.__init__(self, as_tensor(value))
        self._placement = saved_placement(gpu)
        if not isinstance(self, array_classes[self.stype]):
            raise MXNetError(f"a pickled {type(self).__name__} holds {self.stype} values")

    def __deepcopy__(self, memo: Any = None) -> "NDArray":
        return self.detach().copy()

    __copy__ = __deepcopy__

    def as_nd_ndarray(self) -> "NDArray":
        """The array itself."""
        return self

    def as_np_ndarray(self) -> Any:
        """An `mx.np` array on the same memory, and at the same place in a recorded graph."""
        if self.stype != DENSE:
            raise MXNetValueError(f"mx.np arrays are dense; convert this {self.stype} array first")
        return wrapper_for(self._placement.ctx, numpy=True)(self.tensor, self.tape_entry)

    # --- copies ---

    def _apply(self, op: Op) -> "NDArray":
        return invoke(op, (self,), self._placement.wrap_result)[0]

    def copy(self) -> "NDArray":
        """A copy in the same context."""
        return self.copyto(self._placement.ctx)

    def copyto(self, other: "NDArray | Context") -> Any:
        """Copy to an array of the same shape, converting the dtype, or to a new one in a context."""
        if isinstance(other, Context):
            op = _COPY if self.stype == DENSE else CastStorage(stype=self.stype)
            return invoke(op, (self,), wrapper_for(other, self._placement.numpy))[0]
        if not isinstance(other, NDArray):
            raise MXNetTypeError(
                f"copyto needs an NDArray or a Context, not {type(other).__name__}"
            )
        if other.tensor is self.tensor:
            warnings.warn("copyto was asked to copy an array to itself", RuntimeWarning, 2)
            return False
        invoke_into(Cast(dtype=other.tensor.type.dtype), (self,), (other,))
        return other

    def as_in_context(self, context: Context) -> "NDArray":
        """The array itself if it is in that context, otherwise a copy there."""
        return self if context == self._placement.ctx else self.copyto(context)

    def astype(self, dtype: Any, copy: bool = True) -> "NDArray":
        """A copy with another dtype; without `copy`, the array itself if it has that dtype."""
        dtype = as_dtype("float32" if dtype is None else dtype)
        if not copy and dtype == self.tensor.type.dtype:
            return self
        return self._apply(Cast(dtype=dtype))

    def tostype(self, stype: str) -> "NDArray":
        """A copy with another storage type."""
        if stype == "csr" and self.ndim != 2:
            raise MXNetValueError(f"csr needs a matrix, not an array of shape {self.shape}")
        return self._apply(CastStorage.parse({"stype": stype}))

    # --- shapes ---

    def _rearranged(self, name: str, attributes: dict[str, Any], shared: bool) -> "NDArray":
        op = find_op(name).parse(attributes, state.mode)
        if shared and self.stype == DENSE:
            return view(op, self, self._placement.wrap)
        return self._apply(op)

    def reshape(self, *shape: Any, **kwargs: Any) -> "NDArray":
        """A view with another shape: `reshape(2, 3)`, `reshape((2, 3))` or `reshape(shape=(2, 3))`.

        The codes 0 and -1 to -4, and the keyword `reverse`, are those of `nd.reshape`.
        """
        if kwargs.keys() - {"shape", "reverse"} or bool(shape) == ("shape" in kwargs):
            raise ArgumentError(f"reshape takes one shape and `reverse`, not {shape} and {kwargs}")
        if shape:
            kwargs["shape"] = shape[0] if len(shape) == 1 else shape
        try:
            return self._rearranged("Reshape", kwargs, shared=True)
        except MXNetError as error:
            raise MXNetValueError(*error.args) from None

    def flatten(self, inplace: bool = False) -> "NDArray":
        """A matrix of the first axis by all others: a copy, or with `inplace` a view."""
        return self._rearranged("Flatten", {}, inplace)

    def expand_dims(self, axis: int, inplace: bool = False) -> "NDArray":
        """With a new axis of length 1: a copy, or with `inplace` a view."""
        return self._rearranged("expand_dims", {"axis": axis}, inplace)

    def squeeze(self, axis: Any = None, inplace: bool = False) -> "NDArray":
        """Without the given axes of length 1, or all such: a copy, or with `inplace` a view."""
        return self._rearranged("squeeze", {"axis": axis}, inplace)

    @property
    def T(self) -> "NDArray":
        """A copy with the axes reversed; with fewer than two, the array itself."""
        return self if len(self.tensor.type.shape) < 2 else self._apply(_REVERSE_AXES)

    def broadcast_to(self, shape: Any) -> "NDArray":
        """A copy repeated to `shape`, which may have more axes. A 0 keeps an axis as it is."""
        shape = BroadcastTo.parse({"shape": shape}).shape
        own = (1,) * (len(shape) - self.ndim) + self.shape
        if not state.mode.np_shape:
            shape = tuple(new or old for new, old in zip(shape, own))
        if len(own) > len(shape) or any(old not in (1, new) for new, old in zip(shape, own)):
            raise MXNetValueError(f"an array of shape {self.shape} cannot be broadcast to {shape}")
        return self._apply(BroadcastTo(shape=shape))

    def broadcast_like(self, other: "NDArray", *axes: Any, **kwargs: Any) -> "NDArray":
        """A copy repeated to the shape of `other`; or along some axes, as in `nd.broadcast_like`."""
        if axes or kwargs:
            return _broadcast_like(self, other, *axes, **kwargs)
        return self.broadcast_to(other.shape)

    def split_v2(self, indices_or_sections: Any, axis: int = 0, squeeze_axis: bool = False) -> Any:
        """The parts along `axis`: that many equal ones, or those between the given positions."""
        attributes = split_attributes(indices_or_sections)
        length = self.shape[normalize_axis(axis, self.ndim)]
        if length % attributes.get("sections", 1):
            raise MXNetValueError(f"{length} does not split into {indices_or_sections} equal parts")
        return _split(self, axis=axis, squeeze_axis=squeeze_axis, **attributes)

    # --- gradients ---

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Ask for the gradient in `grad`, which a backward pass will "write" or "add" to.

        The array leaves any graph that it was recorded in.
        """
        (type_,) = output_types(
            CastStorage.parse({"stype": stype or self.stype}), [self.tensor.type]
        )
        mark_leaf(self, self._placement.wrap(zeros_of(type_), None), grad_request(grad_req))

    @property
    def grad(self) -> Any:
        """The array that receives the gradient, or None if none was attached."""
        leaf = leaf_of(self)
        return leaf and leaf.gradient

    @property
    def _fresh_grad(self) -> bool:
        leaf = leaf_of(self)
        return leaf is not None and leaf.fresh

    @_fresh_grad.setter
    def _fresh_grad(self, fresh: bool) -> None:
        leaf = leaf_of(self)
        if leaf is not None:
            leaf.fresh = bool(fresh)
        elif fresh:
            raise MXNetError("this array has no gradient; call attach_grad() first")

    def detach(self) -> "NDArray":
        """The same memory, outside any recorded graph."""
        return self._placement.wrap(self.tensor, detached_entry(self))

    def backward(
        self, out_grad: "NDArray | None" = None, retain_graph: bool = False, train_mode: bool = True
    ) -> None:
        """Compute the gradients of this array, weighted by `out_grad` or else summed."""
        recording.backward([self], [out_grad], retain_graph, train_mode)


def grad_request(grad_req: Any) -> Any:
    if grad_req not in ("write", "add", "null"):
        raise MXNetValueError(f"grad_req must be 'write', 'add' or 'null', not {grad_req!r}")
    return grad_req


array_classes[DENSE] = NDArray
add_methods(NDArray, make_function)
_split = make_function("_split_v2", find_op("_split_v2"))
_broadcast_like = make_function("broadcast_like", find_op("broadcast_like"))
