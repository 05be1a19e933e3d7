"""Takes the methods and Python operators of arrays and symbols to their functions."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

from mxnet._numpy.families import function

# `x.name(...)` is `np.name(x, ...)`.
_SAME_NAME = """
    all any argmax argmin argsort broadcast_to cumsum diagonal dot expand_dims max mean min nonzero
    prod ravel repeat round squeeze std sum swapaxes take tile trace var
"""
_UNARY = {
    "neg": "negative",
    "abs": "absolute",
    "invert": "invert",
    "ceil": "ceil",
    "floor": "floor",
    "trunc": "trunc",
    "round": "around",
}
_ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "true_divide",
    "mod": "mod",
    "pow": "power",
    "matmul": "matmul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
}
_ORDER = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
_EQUALITY = {"eq": "equal", "ne": "not_equal"}

Function = Callable[..., Any]


def _reflected(f: Function) -> Function:
    return lambda self, other: f(other, self)


def _in_place(f: Function) -> Function:
    return lambda self, other: f(self, other, out=self)


def _equality(f: Function) -> Function:
    return lambda self, other: (
        NotImplemented if other is None or isinstance(other, str) else f(self, other)
    )


class _FoundOnFirstUse:
    """Replaces itself with the function, so a method costs no call of its own."""

    def __init__(self, cls: type, method: str, name: str, adapt: Function | None) -> None:
        self.cls, self.method, self.name, self.adapt = cls, method, name, adapt

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        found = function(self.name)
        found = self.adapt(found) if self.adapt else found
        setattr(self.cls, self.method, found)
        return found.__get__(instance, owner)


def add_methods(cls: type, mutable: bool) -> None:
    """Without `mutable`, `x += y` gives a new x."""

    def add(method: str, name: str, adapt: Function | None = None) -> None:
        setattr(cls, method, _FoundOnFirstUse(cls, method, name, adapt))

    for name in _SAME_NAME.split():
        add(name, name)
    for sign, name in (_UNARY | _ARITHMETIC | _ORDER).items():
        add(f"__{sign}__", name)
    for sign, name in _EQUALITY.items():
        add(f"__{sign}__", name, _equality)
    for sign, name in _ARITHMETIC.items():
        add(f"__r{sign}__", name, _reflected)
        add(f"__i{sign}__", name, _in_place if mutable and sign != "matmul" else None)


def check_order(order: str) -> None:
    if order != "C":
        raise NotImplementedError(f"mx.np arrays are row-major: order must be 'C', not {order!r}")


def check_astype(order: str) -> None:
    if order not in ("K", "C", "A"):
        raise ValueError(f"mx.np arrays are row-major: order must be 'K' or 'C', not {order!r}")


def _spread(values: tuple[Any, ...]) -> Any:
    """`f(2, 3)` means `f((2, 3))`."""
    return values[0] if len(values) == 1 and not isinstance(values[0], Integral) else values


class SharedMethods:
    """The methods whose parameters differ from their function's."""

    __slots__ = ()

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        """The elements in another shape, given as a tuple or as integers. One may be -1."""
        if not shape:
            raise TypeError("reshape needs a shape")
        return function("reshape")(self, _spread(shape), order=order)

    def transpose(self, *axes: Any) -> Any:
        """With the axes in the given order, or reversed."""
        return function("transpose")(self, _spread(axes) if axes else None)

    @property
    def T(self) -> Any:
        """With the axes reversed."""
        return self.transpose()

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        """The values, limited to the range from `min` to `max`."""
        return function("clip")(self, min, max, out=out)

    def __pos__(self) -> Any:
        return function("copy")(self)
