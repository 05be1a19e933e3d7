"""Builds a symbol's graph from ONNX nodes.

ONNX computes shapes inside the graph, which a symbol cannot. So the model is followed at several
trial sizes of its dynamic axes at once. Shape arithmetic is done on numbers: what comes out alike
in every trial is a constant, and what does not is read off a tensor that has that size.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

import remx.ops  # noqa: F401
from remx.core.dtypes import as_dtype, dtype_flag
from remx.core.types import Shape, TensorType
from remx.formats.onnx import Inexpressible
from remx.formats.onnx.names import Names
from remx.formats.symbol_json import NodeRecord, Reference
from remx.graph.op import find_op
from remx.graph.rules import output_types

TRIALS = 4
# One dimension's size in each trial.
Sizes = tuple[int, ...]

# `converter(G, *inputs, **attributes)`. Its signature says which attributes it understands.
converters: dict[str, Callable[..., Any]] = {}


def converts(*kinds: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(converter: Callable[..., Any]) -> Callable[..., Any]:
        converters.update(dict.fromkeys(kinds, converter))
        return converter

    return register


class Traced(NamedTuple):
    """A tensor: a node's output, or else values that are known in each trial."""

    shapes: tuple[Shape, ...]
    dtype: np.dtype
    source: Reference | None = None
    values: tuple[np.ndarray, ...] = ()
    name: str = ""

    @property
    def ndim(self) -> int:
        return len(self.shapes[0])

    @property
    def is_constant(self) -> bool:
        first = self.values[:1]
        return bool(first) and all(
            x is first[0] or np.array_equal(x, first[0]) for x in self.values
        )

    def sizes(self, axis: int) -> Sizes:
        return tuple(shape[axis] for shape in self.shapes)


def known(values: Sequence[Any], name: str = "") -> Traced:
    arrays = tuple(map(np.asarray, values))
    return Traced(tuple(x.shape for x in arrays), as_dtype(arrays[0].dtype), None, arrays, name)


def constant(value: Any, dtype: Any = None, name: str = "") -> Traced:
    return known([np.asarray(value, dtype)] * TRIALS, name)


def fixed(given: Any, what: str) -> Any:
    """The array of an input that must be a constant. Older opsets give some as attributes."""
    if not isinstance(given, Traced):
        return np.asarray(given)
    if not given.is_constant:
        raise Inexpressible(f"{what} must be a constant")
    return given.values[0]


def in_trials(given: Any, what: str) -> list[Any]:
    """The values, in each trial, of an input that may depend on shapes but not on data."""
    if not isinstance(given, Traced):
        return [list(given)] * TRIALS
    if not given.values:
        raise Inexpressible(f"{what} cannot depend on the data")
    return [x.tolist() for x in given.values]


def is_steady(sizes: Sequence[Any]) -> bool:
    return all(size == sizes[0] for size in sizes)


def expect(**attributes: tuple[Any, ...]) -> None:
    """Each keyword gives an attribute's value, and then the values that can be imported."""
    for name, (value, *allowed) in attributes.items():
        if value not in allowed:
            raise Inexpressible(f"remx has no equivalent of {name}={value!r}")


class Importer:
    """`G.name(*inputs, attribute=...)` adds one of our operators."""

    def __init__(self, opset: int, reserved: Iterable[str]) -> None:
        self.opset = opset
        self.nodes: list[NodeRecord] = []
        self.parameters: dict[str, np.ndarray] = {}
        # Of the ONNX node that is being converted.
        self.scope, self.output_count = "", 1
        self._names = Names(reserved)
        self._variables: dict[tuple[int, bool], tuple[Reference, np.ndarray]] = {}
        self._claimed: set[str] = set()
        # The latest tensor and axis that were seen to have these sizes.
        self._dynamic: dict[Sizes, tuple[Traced, int]] = {}

    def _noted(self, x: Traced) -> Traced:
        for axis in range(x.ndim):
            if not is_steady(x.sizes(axis)):
                self._dynamic[x.sizes(axis)] = x, axis
        return x

    def input(self, name: str, shapes: Sequence[Shape], dtype: Any) -> Traced:
        self.nodes.append(NodeRecord(None, name, {"__dtype__": str(dtype_flag(dtype))}, []))
        return self._noted(Traced(tuple(shapes), dtype, (len(self.nodes) - 1, 0)))

    def reference(self, x: Traced, is_state: bool = False) -> Reference:
        """Where a tensor is in the graph. A constant becomes a parameter."""
        if x.source is not None:
            return x.source
        if not x.is_constant:
            return self.reference(self._measured(x))
        key = id(x.values[0]), is_state
        if key not in self._variables:
            own = x.name and x.name not in self._claimed
            name = x.name if own else self._names.fresh(x.name or f"{self.scope}_constant")
            self._claimed.add(name)
            array = self.parameters[name] = np.atleast_1d(x.values[0])
            attrs = {"__shape__": str(array.shape), "__dtype__": str(dtype_flag(x.dtype))}
            self.nodes.append(NodeRecord(None, name, attrs, []))
            self._variables[key] = (len(self.nodes) - 1, 0), x.values[0]  # keeps the id in use
        return self._variables[key][0]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        kind = find_op(name)

        def apply(*inputs: Traced, **attributes: Any) -> Any:
            if kind.variadic:
                attributes[kind.variadic] = len(inputs)
            attrs = {k: str(tuple(v) if isinstance(v, list) else v) for k, v in attributes.items()}
            op = kind.parse(attrs)
            trials = [
                output_types(op, [TensorType(x.shapes[trial], x.dtype) for x in inputs])
                for trial in range(TRIALS)
            ]
            roles = zip(inputs, op.input_names())
            sources = [self.reference(x, role in op.auxiliary) for x, role in roles]
            self.nodes.append(NodeRecord(op, self._names.fresh(self.scope), attrs, sources))
            results = [
                Traced(tuple(t.shape for t in types), types[0].dtype, (len(self.nodes) - 1, i))
                for i, types in zip(range(op.visible_outputs()), zip(*trials))
            ]
            return self._noted(results[0]) if len(results) == 1 else results

        return apply

    def cast(self, x: Traced, dtype: Any) -> Traced:
        if x.dtype == dtype:
            return x
        if x.is_constant:
            return constant(x.values[0].astype(dtype))
        return self.Cast(x, dtype=np.dtype(dtype).name)

    def reshaped(self, x: Traced, shapes: Sequence[Sequence[int]]) -> Traced:
        """`x` with these shapes in the trials, and the corresponding one at any other size."""
        wanted = tuple(map(tuple, shapes))
        if any(np.prod(old) != np.prod(new) for old, new in zip(x.shapes, wanted)):
            raise ValueError(f"the shape {x.shapes[0]} cannot become {wanted[0]}")
        if x.values:
            return x if wanted == x.shapes else _reshaped_values(x, wanted)
        if any(0 in shape for shape in wanted):
            raise Inexpressible("its result is empty")
        codes = [
            sizes[0] if is_steady(sizes) else 0 if i < x.ndim and x.sizes(i) == sizes else -1
            for i, sizes in enumerate(zip(*wanted))
        ]
        if codes.count(-1) > 1:
            return self.reshape_like(x, self.broadcast(constant(0, np.float32), wanted))
        return self.Reshape(x, shape=codes or [1])._replace(shapes=wanted)

    def broadcast(self, x: Traced, shapes: Sequence[Shape]) -> Traced:
        rank = len(shapes[0])
        if x.ndim < rank:
            x = self.reshaped(x, [(1,) * (rank - x.ndim) + shape for shape in x.shapes])
        for axis, sizes in enumerate(zip(*shapes)):
            if x.sizes(axis) != sizes and is_steady(sizes):
                x = self.broadcast_axis(x, axis=axis, size=sizes[0])
            elif x.sizes(axis) != sizes:
                x = self.broadcast_like(x, self.ruler(sizes), lhs_axes=[axis], rhs_axes=[0])
        return x

    def ruler(self, sizes: Sizes) -> Traced:
        """A float32 vector whose length is this dynamic size."""
        if sizes in self._dynamic:
            tensor, axis = self._dynamic[sizes]
            return self._contrib_arange_like(self.cast(tensor, np.float32), axis=axis)
        seen = list(reversed(self._dynamic))
        for other in seen:
            ratios = [Fraction(a, b) for a, b in zip(sizes, other) if b]
            if len(ratios) == TRIALS and is_steady(ratios):
                longer = self.tile(self.ruler(other), reps=[ratios[0].numerator])
                return self.slice(longer, begin=[None], end=[None], step=[ratios[0].denominator])
            excess = [b - a for a, b in zip(sizes, other)]
            if is_steady(excess) and excess[0] > 0:
                return self.slice_axis(self.ruler(other), axis=0, begin=excess[0], end=None)
            if is_steady(excess):
                return self.Concat(self.ruler(other), constant([0] * -excess[0], np.float32), dim=0)
        for first, second in itertools.combinations_with_replacement(seen, 2):
            products = [a * b for a, b in zip(first, second)]
            if all(products) and is_steady(list(map(Fraction, sizes, products))):
                column = self.expand_dims(self.ruler(first), axis=1)
                self.Reshape(self.broadcast_add(column, self.ruler(second)), shape=[-1])
                return self.ruler(sizes)
        raise Inexpressible(
            "it needs a dynamic size that no tensor has; give the inputs fixed shapes"
        )

    def _measured(self, x: Traced) -> Traced:
        """Sizes that are used as data."""
        is_whole = all(np.array_equal(values, np.round(values * 1.0)) for values in x.values)
        if not is_whole or x.dtype.kind == "b" or not is_steady(x.shapes):
            raise Inexpressible("it computes with a dynamic size; give the inputs fixed shapes")
        parts = [
            constant(sizes[:1], np.int64)
            if is_steady(sizes)
            else self.size_array(self.ruler(sizes))
            for sizes in zip(*[values.astype(int).ravel().tolist() for values in x.values])
        ]
        return self.reshaped(self.cast(self.Concat(*parts, dim=0), x.dtype), x.shapes)


def _reshaped_values(x: Traced, shapes: Sequence[Shape]) -> Traced:
    if x.is_constant:
        return constant(x.values[0].reshape(shapes[0]))
    return known([values.reshape(shape) for values, shape in zip(x.values, shapes)])
