"""The runtime's view of a user's array, and every way of getting at its bytes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from remx.core.errors import MXNetError
from remx.core.memory import row_major_copy
from remx.core.sparse import Compressed, SparseTensor
from remx.core.tensor import Tensor
from remx.ops.primitives.direct import compressed
from remx.runtime.copy_on_write import preserve
from remx.runtime.engine import engine

AnyTensor = Tensor | SparseTensor


class Array:
    """A replaceable value and its place on the gradient tape. NDArray is a subclass."""

    __slots__ = ("tape_entry", "tensor")
    # Users' arrays see recorded writes to others on their memory; the runtime's own do not.
    follows_writes = False

    def __init__(self, tensor: AnyTensor, tape_entry: tuple[Any, int] | None = None) -> None:
        self.tensor: Any = tensor
        # The tape node that produced the value, and which of its outputs it is.
        self.tape_entry = tape_entry


def read(tensor: AnyTensor) -> Any:
    """The current contents, an array of any strides or a Compressed, to be read at once."""
    for part in tensor.parts if isinstance(tensor, SparseTensor) else (tensor,):
        engine.wait_to_read(part)
    return tensor.read()


def read_ordered(tensor: AnyTensor) -> Any:
    """The same for a kernel: a sparse value's indices ascend."""
    contents = read(tensor)
    return contents if isinstance(tensor, Tensor) or tensor.is_ordered() else contents.ordered()


def to_numpy(tensor: AnyTensor) -> np.ndarray:
    """A dense row-major copy that belongs to the caller."""
    contents = read(tensor)
    return contents.dense() if isinstance(contents, Compressed) else contents.copy(order="C")


def export(tensor: Tensor, writable: bool) -> np.ndarray:
    """The tensor's own memory, for foreign code."""
    if writable:
        preserve(tensor)
    (engine.wait_to_write if writable else engine.wait_to_read)(tensor)
    return tensor.export(writable)


def dense(tensor: AnyTensor) -> Tensor:
    return tensor if isinstance(tensor, Tensor) else Tensor.adopt(to_numpy(tensor))


def modify(target: Tensor, change: Callable[..., Any], sources: Sequence[Tensor] = ()) -> None:
    """Queue `change(target's elements, *sources' elements)`, which writes to the first in place."""

    def work() -> None:
        elements = target.modify()
        change(elements, *[source.read() for source in sources])

    preserve(target)
    engine.push(work, [*sources, target], [target])


def store(target: Array, source: AnyTensor, give: bool = False) -> None:
    """Write a value to an array: the one place that `out=`, grad_req and copies come to.

    With `give`, nothing else will use the source, so its memory is taken instead of copied.
    """
    tensor = target.tensor
    if source.type.shape != tensor.type.shape:
        raise MXNetError(f"cannot write {source.type} to an array of {tensor.type}")
    if isinstance(tensor, SparseTensor):
        taken = give and source.type == tensor.type
        target.tensor = source if taken else _sparse_like(tensor, source)
        return
    values = source if type(source) is Tensor else dense(source)
    if tensor.storage.pinned:
        modify(tensor, lambda old, new: np.copyto(old, new, casting="unsafe"), [values])
        return
    preserve(tensor, replacing=True)
    if (give or values is not source) and values.type == tensor.type and not values.storage.pinned:
        engine.push(lambda: tensor.write(values.read()), [values], [tensor])
    else:
        dtype = tensor.type.dtype
        engine.push(lambda: tensor.write(row_major_copy(values.read(), dtype)), [values], [tensor])


def _sparse_like(target: SparseTensor, source: AnyTensor) -> SparseTensor:
    _, dtype, stype = target.type
    return SparseTensor(compressed(read_ordered(source), stype).astype(dtype))
