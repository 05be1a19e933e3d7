"""Collects ONNX nodes, in which tensors are names, and sizes that only the running model knows."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.core.types import UNKNOWN
from remx.formats.onnx import Inexpressible, library
from remx.formats.onnx.names import Names

OPSET = 17
NEEDS_FIXED_SIZES = "it needs fixed sizes along the axes that it works on"


class _Record(NamedTuple):
    kind: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    # What its subgraphs read from outside.
    captured: tuple[str, ...] = ()


class Writer:
    """Equal nodes are shared and unused ones dropped, so converters may add nodes freely."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.constants: dict[str, np.ndarray] = {}
        # The user's layer, after which new tensors are named.
        self.scope = ""
        self._records: list[_Record] = []
        self.names = Names(reserved)
        self._shared: dict[Any, Any] = {}

    def several(
        self, kind: str, count: int, *inputs: Any, captured: Sequence[Any] = (), **attributes: Any
    ) -> tuple[str, ...]:
        """The outputs of a node. An input is a name, an operand, None, or sizes as int64."""
        names = tuple(map(self.name_of, inputs))
        key = (kind, count, names, repr(attributes))
        if key not in self._shared:
            outputs = tuple(self.names.fresh(f"{self.scope}/{kind}") for _ in range(count))
            self._records.append(
                _Record(kind, names, outputs, attributes, tuple(map(self.name_of, captured)))
            )
            self._shared[key] = outputs
        return self._shared[key]

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(kind, 1, *inputs, **attributes)[0]

    def name_of(self, given: Any) -> str:
        if given is None or isinstance(given, str):
            return given or ""
        if isinstance(given, list | tuple):
            return self._vector(given)
        return self._vector([given]) if isinstance(given, int | Size) else given.payload

    def _vector(self, sizes: Sequence[Any]) -> str:
        if any(size is UNKNOWN for size in sizes):
            raise Inexpressible(NEEDS_FIXED_SIZES)
        if is_fixed(sizes):
            return self.constant(sizes, np.int64)
        parts = [size.name if isinstance(size, Size) else size for size in sizes]
        return parts[0] if len(parts) == 1 else self.node("Concat", *parts, axis=0)

    def constant(self, values: Any, dtype: Any) -> str:
        with np.errstate(all="ignore"):
            array = np.asarray(values).astype(dtype, copy=False)
        key = (array.dtype, array.shape, array.tobytes()) if array.size <= 64 else object()
        if key not in self._shared:
            self._shared[key] = self.names.fresh(f"{self.scope}/constant")
            self.constants[self._shared[key]] = array
        return self._shared[key]

    def cast(self, tensor: Any, dtype: Any) -> str:
        return self.node("Cast", tensor, to=element_type(dtype))

    def size(self, tensor: Any, axis: int) -> "Size":
        return Size(self, self.node("Shape", tensor, start=axis, end=axis + 1))

    def positions(self, count: Any) -> str:
        """0, 1, ... below `count`, as int64."""
        zero, one = (self.constant(number, np.int64) for number in (0, 1))
        return self.node("Range", zero, self.node("Squeeze", count), one)

    def publish(self, tensor: str, name: str) -> None:
        self._records.append(_Record("Identity", (tensor,), (name,), {}))

    def finish(self, outputs: Iterable[str]) -> tuple[list[Any], dict[str, np.ndarray]]:
        """The nodes and the constants that the outputs depend on."""
        make_node, live, nodes = library().helper.make_node, set(outputs), []
        for kind, inputs, results, attributes, captured in reversed(self._records):
            if not live.isdisjoint(results):
                live.update(inputs, captured)
                nodes.append(make_node(kind, inputs, results, results[0], **attributes))
        return nodes[::-1], {name: x for name, x in self.constants.items() if name in live}


def element_type(dtype: Any) -> int:
    return library().helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Size:
    """A dynamic dimension: an int64 tensor of one element, on which arithmetic adds nodes.

    Compositions compute with it as they do with numbers. Like UNKNOWN it fails every ordering,
    and it cannot become an int, so an example's size never gets into the model by accident.
    """

    def __init__(self, writer: Writer, name: str) -> None:
        self.writer = writer
        self.name = name

    def _apply(self, kind: str, *operands: Any) -> Any:
        if not all(isinstance(x, int | Size) for x in operands):
            return NotImplemented
        return Size(self.writer, self.writer.node(kind, *operands))

    def __add__(self, other: Any) -> Any:
        return self if other == 0 else self._apply("Add", self, other)

    def __mul__(self, other: Any) -> Any:
        return self if other == 1 else self._apply("Mul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> Any:
        return self if other == 0 else self._apply("Sub", self, other)

    def __rsub__(self, other: Any) -> Any:
        return self._apply("Sub", other, self)

    def __mod__(self, other: Any) -> Any:
        return self._apply("Mod", self, other)

    def __floordiv__(self, other: Any) -> Any:
        # Div rounds towards zero.
        return self if other == 1 else self._apply("Div", self - self % other, other)

    def __rmod__(self, other: Any) -> Any:
        return self._apply("Mod", other, self)

    def __rfloordiv__(self, other: Any) -> Any:
        return self._apply("Div", other - other % self, self)

    def _unordered(self, _: object) -> bool:
        return False

    __lt__ = __le__ = __gt__ = __ge__ = _unordered

    def __eq__(self, other: object) -> bool:
        return other is UNKNOWN or (isinstance(other, Size) and other.name == self.name)

    def __ne__(self, other: object) -> bool:
        # Shape rules reject dimensions that differ, and two dynamic ones need not.
        return not isinstance(other, Size) and other is not UNKNOWN

    def __hash__(self) -> int:
        return hash(self.name)

    def _needs_number(self, *_: Any) -> Any:
        raise Inexpressible(NEEDS_FIXED_SIZES)

    __index__ = __float__ = __pow__ = __truediv__ = __rtruediv__ = _needs_number

    def __repr__(self) -> str:
        return "?"


def is_fixed(value: Any) -> bool:
    """Whether a value, or a nest of them, is free of dynamic sizes."""
    if isinstance(value, list | tuple):
        return all(map(is_fixed, value))
    return not isinstance(value, Size) and value is not UNKNOWN
