"""A graph of public operators, as plain data."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import remx.ops  # noqa: F401  (registers the operators)
from fuzzing.constructs import CONSTRUCTS, NUMPY_SPELLINGS
from remx.core.dtypes import as_dtype
from remx.core.types import DENSE, Shape, TensorType
from remx.graph.op import Mode, Op, find_op

NARROW = ("float16", "bfloat16")
FLOATS = ("float32", "float64", *NARROW)
# The name of an input, and one of its axes.
Dimension = tuple[str, int]
_COUNTS = ("num_filter", "num_hidden", "num_group")


class Input(NamedTuple):
    name: str
    shape: Shape
    # "data" is new at every call. A "weight" or a moving "statistic" lasts.
    role: str = "weight"
    kind: str = "normal"
    scale: float = 1.0
    dtype: str = "float32"
    # BatchNorm's vectors stay float32 beside narrow data.
    stays_wide: bool = False
    # The storage type of data, or of a weight's gradient. The oracle knows only dense arrays.
    stype: str = DENSE
    # Whole numbers of the kind "indices" are taken as values, and so have a gradient.
    as_values: bool = False

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, as_dtype(self.dtype))

    @property
    def is_differentiable(self) -> bool:
        is_index = self.kind == "indices" and not self.as_values
        is_fixed = self.role == "statistic" or is_index or self.is_sparse_data
        return self.dtype in FLOATS and not is_fixed

    @property
    def is_sparse_data(self) -> bool:
        return self.role == "data" and self.stype != DENSE


class Step(NamedTuple):
    results: tuple[str, ...]
    operator: str
    operands: tuple[str, ...]
    attributes: dict[str, Any]
    # It is written with `mx.np`.
    numpy: bool = False

    def op(self, training: bool, np_shape: bool) -> Op:
        attributes = {k: v for k, v in self.attributes.items() if k != "sparse_grad"}
        kind = CONSTRUCTS.get(self.operator) or find_op(self.operator)
        return kind.parse(attributes, Mode(training, np_shape))

    def __str__(self) -> str:
        if self.numpy:
            operands = [f"{x}.as_np_ndarray()" for x in self.operands]
            fields = self.attributes | {"all": ", ".join(operands)}
            call = NUMPY_SPELLINGS[self.operator].format(*operands, **fields)
            return f"{self.results[0]} = {call}.as_nd_ndarray()"
        arguments = [*self.operands, *(f"{k}={v!r}" for k, v in self.attributes.items())]
        if self.operator in CONSTRUCTS:
            return f"{self.results[0]} = {self.operator}(F, {', '.join(arguments)})"
        if "quantized" in self.operator and self.attributes["no_bias"]:
            arguments.insert(2, "None")
        function = self.operator.replace("_contrib_", "contrib.")
        function = f"_internal.{function}" if function.startswith("_") else function
        return f"{', '.join(self.results)} = F.{function}({', '.join(arguments)})"


class Graph(NamedTuple):
    inputs: tuple[Input, ...]
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]
    # NumPy's shapes, with scalars and empty arrays, instead of MXNet's legacy ones.
    np_shape: bool

    def having(self, *roles: str) -> list[Input]:
        return [x for x in self.inputs if x.role in roles]

    @property
    def is_sparse(self) -> bool:
        return any(x.stype != DENSE for x in self.inputs) or self.has("stored")

    @property
    def has_control_flow(self) -> bool:
        return self.has("scan", "iterate", "branch")

    @property
    def is_modal(self) -> bool:
        """Only these operators ask whether they are training."""
        return self.has("BatchNorm", "Dropout", "RNN")

    def has(self, *operators: str) -> bool:
        return any(step.operator in operators for step in self.steps)

    def pruned(self) -> "Graph":
        needed, steps = set(self.outputs), []
        for step in reversed(self.steps):
            if needed.intersection(step.results):
                needed.update(step.operands)
                steps.append(step)
        inputs = tuple(x for x in self.inputs if x.name in needed)
        return self._replace(inputs=inputs, steps=tuple(reversed(steps)))

    def wiring(self) -> str:
        """Equal for graphs that connect the same operators alike, whatever their attributes."""
        return repr(([step[:3] for step in self.steps], self.outputs))

    def length(self, dimension: Dimension) -> int:
        name, axis = dimension
        return next(x.shape[axis] for x in self.inputs if x.name == name)

    def with_length(self, dimensions: Collection[Dimension], length: int) -> "Graph":
        def resize(x: Input) -> Input:
            shape = [length if (x.name, i) in dimensions else n for i, n in enumerate(x.shape)]
            return x._replace(shape=tuple(shape))

        return self._replace(inputs=tuple(map(resize, self.inputs)))

    def resized(self, old: int, new: int) -> "Graph":
        """With one length for another everywhere."""
        alike = [(x.name, i) for x in self.inputs for i, n in enumerate(x.shape) if n == old]
        graph = self.with_length(alike, new)
        return graph._with(lambda key, value: new if key in _COUNTS and value == old else value)

    def without_weights(self) -> "Graph":
        """With data in place of dense weights, so that channels can change from call to call."""
        weights = [x for x in self.having("weight") if x.stype == DENSE]
        others = [x for x in self.inputs if x not in weights]
        return self._replace(inputs=(*others, *(x._replace(role="data") for x in weights)))

    def retyped(self, dtype: str) -> "Graph":
        """A float32 graph in another dtype."""

        def retype(x: Input) -> Input:
            if x.kind == "indices" or (x.stays_wide and dtype in NARROW):
                return x
            whole = "integers" if dtype.startswith("int") else "naturals"
            return x._replace(dtype=dtype, kind=x.kind if dtype in FLOATS else whole)

        graph = self._replace(inputs=tuple(map(retype, self.inputs)))
        return graph._with(
            lambda key, value: dtype if (key, value) == ("dtype", "float32") else value
        )

    def _with(self, change: Callable[[str, Any], Any]) -> "Graph":
        steps = [
            step._replace(attributes={k: change(k, v) for k, v in step.attributes.items()})
            for step in self.steps
        ]
        return self._replace(steps=tuple(steps))

    def source(self) -> list[str]:
        return [
            f"def function(F, {', '.join(x.name for x in self.inputs)}):",
            *(f"    {step}" for step in self.steps),
            f"    return [{', '.join(self.outputs)}]",
        ]
