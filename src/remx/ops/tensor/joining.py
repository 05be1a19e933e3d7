"""Joins arrays along an axis, and splits one into several."""

import itertools
from functools import partial, reduce
from typing import Any

import numpy as np

from remx.core.errors import MXNetError
from remx.core.types import UNKNOWN, Implied, Shape, Shapes, normalize_axis, same_shape
from remx.graph.attributes import Ints
from remx.graph.emitter import Emitter, Operand, as_list
from remx.graph.op import Op
from remx.ops.common_rules import AtLeastOneInput
from remx.ops.tensor.reshaping import exact_quotient, with_axis, with_dim, without_axis
from remx.ops.tensor.slicing import Window


def numbered_outputs(count: int) -> tuple[str, ...]:
    """MXNet's names for outputs that have none of their own."""
    return ("output",) if count == 1 else tuple(f"output{i}" for i in range(count))


def common_shape(shapes: Shapes) -> Shape | None:
    """All that is known of shapes that must be equal."""
    return reduce(same_shape, shapes, None)


class _Join(AtLeastOneInput):
    variadic = "num_args"


class Concat(_Join):
    """Joins arrays along the axis `dim`."""

    names = ("Concat", "concat")
    memory_bound = hoistable = keeps_zeros = True
    precision = "widest"
    num_args: int
    dim: int = 1

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        known = [shape for shape in (*inputs, *outputs) if shape is not None]
        if not known:
            return {}
        axis = normalize_axis(self.dim, len(known[0]))
        try:
            if any(len(shape) != len(known[0]) for shape in known):
                raise MXNetError
            frame: Any = common_shape([with_dim(shape, axis, UNKNOWN) for shape in known])
        except MXNetError:
            raise MXNetError(f"the shapes may differ only along axis {axis}") from None
        sizes = [UNKNOWN if shape is None else shape[axis] for shape in inputs]
        if outputs[0] is not None and sizes.count(UNKNOWN) == 1:
            others = sum(size for size in sizes if size is not UNKNOWN)
            if others > outputs[0][axis]:
                raise MXNetError(f"the inputs are too large for the result {outputs[0]}")
            sizes[sizes.index(UNKNOWN)] = outputs[0][axis] - others
        return {name: with_dim(frame, axis, n) for name, n in zip(self.input_names(), sizes)}

    def shapes(self, *inputs: Shape) -> Shape:
        axis = normalize_axis(self.dim, len(inputs[0]))
        return with_dim(inputs[0], axis, sum(shape[axis] for shape in inputs))

    def compute(self, *inputs: np.ndarray) -> np.ndarray:
        return np.concatenate(inputs, self.dim)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Any:
        axis = self.dim % grad.ndim
        sizes = [x.shape[axis] for x in inputs]
        return [
            partial(F, Window.along(grad.shape, axis, start, size), grad)
            for start, size in zip(itertools.accumulate(sizes, initial=0), sizes)
        ]


class Stack(_Join):
    """Joins arrays of one shape along a new axis."""

    names = ("stack",)
    precision = "widest"
    axis: int = 0
    num_args: int

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        result = outputs[0]
        part = result and without_axis(result, normalize_axis(self.axis, len(result)))
        return dict.fromkeys(self.input_names(), common_shape([*inputs, part]))

    def shapes(self, *inputs: Shape) -> Shape:
        return with_axis(inputs[0], normalize_axis(self.axis, len(inputs[0]) + 1), len(inputs))

    def compute(self, *inputs: np.ndarray) -> np.ndarray:
        return np.stack(inputs, self.axis)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Any:
        axis = self.axis % grad.ndim
        return [partial(F, Window.along(grad.shape, axis, i, 1), grad) for i in range(len(inputs))]

    def expand(self, F: Emitter, *inputs: Operand) -> Operand:
        axis = self.axis % (inputs[0].ndim + 1)
        return F.Concat(*[x.reshape(with_axis(x.shape, axis, 1)) for x in inputs], dim=axis)


class _Split(Op):
    """Subclasses declare `axis` and `squeeze_axis`."""

    def sizes(self, total: int) -> list[int]:
        """The parts' sizes along the axis."""
        raise NotImplementedError

    def windows(self: Any, data: Shape) -> list[Window]:
        axis = normalize_axis(self.axis, len(data))
        sizes = self.sizes(data[axis])
        starts = itertools.accumulate(sizes, initial=0)
        return [Window.along(data, axis, start, size) for start, size in zip(starts, sizes)]

    def shapes(self: Any, data: Shape) -> list[Shape]:
        axis = normalize_axis(self.axis, len(data))
        sizes = self.sizes(data[axis])
        if not self.squeeze_axis:
            return [with_dim(data, axis, size) for size in sizes]
        if any(size not in (1, UNKNOWN) for size in sizes):
            raise MXNetError(f"squeeze_axis needs parts of size 1, not {sizes}")
        return [without_axis(data, axis)] * len(sizes)

    def implied_shapes(self: Any, inputs: Shapes, outputs: Shapes) -> Implied:
        known = [shape for shape in outputs if shape is not None]
        # The legacy shape (1,) may stand for a scalar, and so does not tell the input's rank.
        if not known or (self.squeeze_axis and not self.np_shape and known[0] == (1,)):
            return {}
        axis = normalize_axis(self.axis, len(known[0]) + self.squeeze_axis)
        if self.squeeze_axis:
            part: Any = common_shape(known)
            return {"data": with_axis(part, axis, len(outputs))}
        frame: Any = common_shape([with_dim(shape, axis, UNKNOWN) for shape in known])
        sizes = [UNKNOWN if shape is None else shape[axis] for shape in outputs]
        return {"data": with_dim(frame, axis, self.total(sizes))}

    def total(self, sizes: list[int]) -> int:
        return sum(sizes)

    def compute(self: Any, data: np.ndarray) -> list[np.ndarray]:
        axis = self.axis % data.ndim
        edges = itertools.accumulate(self.sizes(data.shape[axis]), initial=0)
        return [data[(slice(None),) * axis + (slice(*pair),)] for pair in itertools.pairwise(edges)]

    def gradient(self: Any, F: Emitter, grads: Any, outputs: Any, data: Operand) -> Operand:
        parts = [g.reshape(w.shape) for g, w in zip(as_list(grads), self.windows(data.shape))]
        return F.Concat(*parts, dim=self.axis)

    def expand(self, F: Emitter, data: Operand) -> list[Operand]:
        pairs = zip(self.windows(data.shape), self.shapes(data.shape))
        return [F(window, data).reshape(shape) for window, shape in pairs]


class SliceChannel(_Split):
    """Splits an array into `num_outputs` equal parts along an axis."""

    names = ("SliceChannel", "split")
    precision = "any"
    num_outputs: int
    axis: int = 1
    squeeze_axis: bool = False

    def check(self) -> None:
        if self.num_outputs < 1:
            raise MXNetError("num_outputs must be positive")

    def output_names(self) -> tuple[str, ...]:
        return tuple(f"output{i}" for i in range(self.num_outputs))

    def sizes(self, total: int) -> list[int]:
        return [exact_quotient(total, self.num_outputs)] * self.num_outputs

    def total(self, sizes: list[int]) -> int:
        return next((size for size in sizes if size is not UNKNOWN), UNKNOWN) * self.num_outputs


class SplitAt(_Split):
    """Splits an array into parts that start at `indices`, or into nearly equal `sections`."""

    names = ("_split_v2",)
    size_attributes = ("indices",)
    indices: Ints
    axis: int = 1
    squeeze_axis: bool = False
    sections: int = 0

    def check(self) -> None:
        if self.sections < 0:
            raise MXNetError("sections cannot be negative")
        if not self.sections and (
            self.indices[:1] != (0,) or sorted(self.indices) != [*self.indices]
        ):
            raise MXNetError("indices must start with 0 and ascend")

    def output_names(self) -> tuple[str, ...]:
        return numbered_outputs(self.sections or len(self.indices))

    def sizes(self, total: int) -> list[int]:
        if self.sections:
            return [(total + self.sections - 1 - i) // self.sections for i in range(self.sections)]
        if self.indices[-1] > total:
            raise MXNetError(f"index {self.indices[-1]} lies beyond an axis of size {total}")
        return [end - start for start, end in itertools.pairwise((*self.indices, total))]
