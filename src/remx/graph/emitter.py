"""The `F` that gradients and compositions are written against, and the values that it hands out."""

from collections.abc import Callable, Sequence
from typing import Any

from remx.core.dtypes import DType
from remx.core.types import Shape, TensorType
from remx.graph.op import Op, find_op


class Emitter:
    """Applies operators: at once, or by adding nodes to a graph.

    `F(op, x, y)` applies an Op instance, and `F.name(x, y, attribute=...)` one found by name. Both
    give the visible output, or a list if there are several; `F.all(op, ...)` gives every output.
    """

    def all(self, op: Op, *inputs: "Operand") -> list["Operand"]:
        raise NotImplementedError

    def __call__(self, op: Op, *inputs: "Operand") -> Any:
        outputs = self.all(op, *inputs)
        if len(outputs) > 1:
            outputs = outputs[: op.visible_outputs()]
        return outputs[0] if len(outputs) == 1 else outputs

    def repeating(
        self, key: Any, operands: Sequence["Operand"], emit: Callable[..., Any], *arguments: Any
    ) -> Any:
        """`emit(*arguments)`, which reads only `operands`, and gives a list of operands or Nones.

        It must do the same whenever the key and their types are, so that a graph can copy its nodes.
        """
        return emit(*arguments)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("__"):
            raise AttributeError(name)
        definition = find_op(name)

        def apply(*inputs: Operand, **attributes: Any) -> Any:
            if definition.variadic:
                attributes[definition.variadic] = len(inputs)
            return self(definition.parse(attributes), *inputs)

        return apply

    def constant(self, value: float, shape: Shape, dtype: DType) -> "Operand":
        return self._constant(value=value, shape=shape, dtype=dtype)


_prototypes: dict[str, Op] = {}


def _plain(name: str) -> Op:
    """An operator with its default attributes; there is one for each arithmetic sign."""
    return _prototypes.get(name) or _prototypes.setdefault(name, find_op(name).parse({}))


def _arithmetic(with_operand: str, with_number: str) -> Callable[["Operand", Any], "Operand"]:
    def method(self: "Operand", other: Any) -> "Operand":
        if isinstance(other, Operand):
            return self.F.all(_plain(with_operand), self, other)[0]
        return self.F.all(_plain(with_number).with_scalars(other), self)[0]

    return method


class Operand:
    """A value with a complete type. Arithmetic broadcasts, and comparisons give 0 or 1."""

    __slots__ = ("F", "payload", "type")

    def __init__(self, F: Emitter, payload: Any, type_: TensorType) -> None:
        self.F = F
        self.payload = payload
        self.type = type_

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    @property
    def size(self) -> int:
        return self.type.size

    __add__ = __radd__ = _arithmetic("broadcast_add", "_plus_scalar")
    __mul__ = __rmul__ = _arithmetic("broadcast_mul", "_mul_scalar")
    __sub__ = _arithmetic("broadcast_sub", "_minus_scalar")
    __rsub__ = _arithmetic("", "_rminus_scalar")
    __truediv__ = _arithmetic("broadcast_div", "_div_scalar")
    __rtruediv__ = _arithmetic("", "_rdiv_scalar")
    __pow__ = _arithmetic("broadcast_power", "_power_scalar")
    __gt__ = _arithmetic("broadcast_greater", "_greater_scalar")
    __ge__ = _arithmetic("broadcast_greater_equal", "_greater_equal_scalar")
    __lt__ = _arithmetic("broadcast_lesser", "_lesser_scalar")
    __le__ = _arithmetic("broadcast_lesser_equal", "_lesser_equal_scalar")
    equals = _arithmetic("broadcast_equal", "_equal_scalar")

    def __neg__(self) -> "Operand":
        return self.F.all(_plain("negative"), self)[0]

    def __bool__(self) -> bool:
        raise TypeError("an operand's value is not known while a gradient is being written")

    def masked(self, mask: "Operand | float") -> "Operand":
        """Times `mask`, but 0 wherever that is 0: a plain product would turn an infinity to NaN."""
        if isinstance(mask, Operand):
            return self.F.all(_plain("_masked"), self, mask)[0]
        return self * mask if mask else self.F.constant(0, self.shape, self.dtype)

    def unless(self, condition: "Operand", value: float = 0) -> "Operand":
        """`value` where the condition holds. No gradient passes there."""
        return self.F.all(
            _plain("_select"), condition, self.F.constant(value, (), self.dtype), self
        )[0]

    def reshape(self, shape: Sequence[int]) -> "Operand":
        """To exactly this shape: there are no reshape codes here."""
        shape = tuple(shape)
        # Ranks first, or symbolic sizes of unrelated axes would be compared.
        is_same = len(shape) == self.ndim and shape == self.shape
        return self if is_same else self.F._reshape_to(self, shape=shape)

    def transpose(self, axes: Sequence[int]) -> "Operand":
        axes = tuple(axes)
        return self if axes == tuple(range(self.ndim)) else self.F.transpose(self, axes=axes)

    def astype(self, dtype: DType) -> "Operand":
        return self if dtype == self.dtype else self.F.Cast(self, dtype=dtype)

    def broadcast_to(self, shape: Sequence[int]) -> "Operand":
        shape = tuple(shape)
        # Ranks first, or symbolic sizes of unrelated axes would be compared.
        is_same = len(shape) == self.ndim and shape == self.shape
        return self if is_same else self.F._broadcast_to(self, shape=shape)

    def sum(self, axes: Sequence[int], keepdims: bool = False) -> "Operand":
        """Over exactly these axes: with none, nothing is summed."""
        return self.F.sum(self, axis=tuple(axes), keepdims=keepdims) if axes else self

    def sum_to(self, shape: Shape) -> "Operand":
        """Undoes a broadcast from `shape`."""
        if shape == self.shape:
            return self
        padded = (1,) * (self.ndim - len(shape)) + shape
        axes = [axis for axis, dim in enumerate(padded) if dim != self.shape[axis]]
        is_leading = axes == list(range(self.ndim - len(shape)))
        return self.sum(axes, keepdims=not is_leading).reshape(shape)


def as_list(results: Any) -> list[Any]:
    return list(results) if isinstance(results, list | tuple) else [results]
