"""What the table and the drawing both need to know about a Symbol."""

from collections.abc import Mapping, Sequence
from typing import Any

from mxnet.symbol import Symbol
from mxnet.symbol.nodes import Output, SymbolNode, ordered, split_variables

_LEARNT = ("weight", "bias", "gamma", "beta", "parameters")
_STATISTICS = ("_moving_mean", "_moving_var", "_running_mean", "_running_var")


class Network:
    """A Symbol's nodes, with their shapes and, if `dtype` is given, their dtypes."""

    def __init__(
        self,
        symbol: Symbol,
        shape: Mapping[str, Sequence[int]] | None,
        dtype: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(symbol, Symbol):
            raise TypeError(f"symbol must be a Symbol, not {type(symbol).__name__}")
        self.nodes = ordered(symbol._heads)
        internals = symbol.get_internals()
        infer = internals.infer_shape_partial if shape is None else internals.infer_shape
        self.shapes = _by_output(internals, infer(**(shape or {}))[1], "shape")
        self.dtypes: dict[Output, Any] = {}
        if dtype is not None:
            self.dtypes = _by_output(internals, internals.infer_type(**dtype)[1], "dtype")
        arguments, states = split_variables(self.nodes)
        by_role = {
            source
            for node in self.nodes
            if node.op is not None
            for role, (source, _) in zip(node.op.input_names(), node.inputs)
            if role in _LEARNT
        }
        suffixes = tuple(f"_{role}" for role in _LEARNT)
        self.learnt = {v for v in arguments if v in by_role or v.name.endswith(suffixes)}
        # Everything that belongs to a layer, and is not data flowing through it.
        self.weights = {*self.learnt, *states}
        self.weights.update(v for v in arguments if v.name.endswith(_STATISTICS))

    def sample_shape(self, output: Output) -> str:
        """The shape without the batch axis."""
        return "x".join(map(str, (self.shapes[output] or ())[1:]))


def _by_output(internals: Symbol, found: Sequence[Any] | None, what: str) -> dict[Output, Any]:
    if found is None:
        raise ValueError(f"{what} is incomplete: it must cover every input that cannot be inferred")
    return dict(zip(internals._heads, found, strict=True))


def kind_of(node: SymbolNode) -> str:
    return "null" if node.op is None else node.op.title()
