"""What a converter knows of a tensor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.core.dtypes import DType, is_floating
from remx.core.types import UNKNOWN, Shape, TensorType, broadcast_shapes
from remx.graph.emitter import Emitter, Operand
from remx.ops.primitives.basic import BroadcastTo, ReshapeTo

# The most elements that a shape or its like has: of integers, and of floats such as scales.
MOST_SIZES, MOST_SCALES = 64, 8


class Deferred(Exception):
    """A converter needs what is not known at import. It is no MXNetError, since rules catch those."""


class OpenSize:
    """A size at import. It is known to equal itself, and any other question is Deferred."""

    # A tensor and its axis that has this size, if there is one.
    place: tuple["Traced", int] | None = None

    def _other(self, *_: Any) -> "OpenSize":
        return OpenSize()

    def _deferred(self, *_: Any) -> Any:
        raise Deferred

    def __add__(self, other: Any) -> "OpenSize":
        return self if is_same(other, 0) else OpenSize()

    def __mul__(self, other: Any) -> "OpenSize":
        return self if is_same(other, 1) else OpenSize()

    def __eq__(self, other: object) -> bool:
        return other is not UNKNOWN and (other is self or self._deferred())

    __radd__, __sub__, __rmul__, __floordiv__ = __add__, __add__, __mul__, __mul__
    __rsub__ = __rfloordiv__ = __mod__ = __rmod__ = __neg__ = _other
    __lt__ = __le__ = __gt__ = __ge__ = __bool__ = __hash__ = __index__ = __float__ = _deferred
    __truediv__ = __rtruediv__ = __pow__ = _deferred

    def __repr__(self) -> str:
        return "?"


def is_open(value: Any) -> bool:
    """Whether a size, or any in a nest of them, is open."""
    if isinstance(value, list | tuple):
        return any(map(is_open, value))
    return isinstance(value, OpenSize)


def is_same(first: Any, second: Any) -> bool:
    """Whether two sizes or shapes are known to be equal."""
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(is_same, first, second))
    return first is second or (not is_open((first, second)) and first == second)


def common_shape(*shapes: Sequence[Any]) -> Shape:
    """What shapes are broadcast to. Of two open sizes, either may be 1."""
    closed = [tuple(UNKNOWN if is_open(dim) else dim for dim in shape) for shape in shapes]
    result: list[Any] = list(broadcast_shapes(*closed))
    for axis in range(-len(result), 0):
        if result[axis] is UNKNOWN:
            sizes = {id(x[axis]): x[axis] for x in shapes if -axis <= len(x) and is_open(x[axis])}
            result[axis] = sizes.popitem()[1] if len(sizes) == 1 else OpenSize()
    return tuple(result)


class Traced(Operand):
    """An operand whose elements may be known. At import, its shape is None if its rank is not."""

    __slots__ = ("derivation", "is_factor", "name", "value")

    def __init__(
        self, F: Emitter, shape: Any, dtype: DType, payload: Any = None, value: Any = None
    ) -> None:
        # The payload of one that is known is made when something reads it as data.
        super().__init__(F, payload, TensorType(shape, dtype))
        # An array, which has the dtype `object` if there are symbolic or open sizes in it.
        self.value = value
        # A stored tensor's name in the model.
        self.name = ""
        # It holds stored codes, which a product should read as they are.
        self.is_factor = False
        # At import, for a small one that follows from shapes: the node, and which output it is.
        self.derivation: Any = None

    @property
    def is_constant(self) -> bool:
        return self.value is not None and self.value.dtype != object

    @property
    def is_small(self) -> bool:
        """Whether it may take part in arithmetic on shapes."""
        if not self.is_constant:
            return self.derivation is not None
        return self.size <= (MOST_SCALES if is_floating(self.dtype) else MOST_SIZES)

    @property
    def is_weight(self) -> bool:
        """Such a one stays a parameter, so that training changes it for all its readers."""
        return bool(self.name) and (self.is_factor or is_floating(self.dtype)) and not self.is_small

    def reshape(self, shape: Sequence[int]) -> Any:
        shape = tuple(shape)
        return self if is_same(shape, self.shape) else self.F(ReshapeTo(shape=shape), self)

    def broadcast_to(self, shape: Sequence[int]) -> Any:
        shape = tuple(shape)
        return self if is_same(shape, self.shape) else self.F(BroadcastTo(shape=shape), self)

    def along(self, axis: int, rank: int) -> Any:
        """A vector, laid along one of so many axes for broadcasting."""
        return self.reshape((self.size, *[1] * (rank - 1 - axis % rank)))


def elements(values: Any) -> np.ndarray:
    """An array of numbers and sizes, each of which stays the object that it is."""
    return np.array(values, object)
