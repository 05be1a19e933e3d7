"""Where each weight and bias lies in the RNN operator's one vector of parameters."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, NamedTuple

from mxnet._recurrent.equations import kind_of


class Part(NamedTuple):
    """One array of one direction of one layer, with the rows of all its gates."""

    layer: int
    side: str  # "l" reads forwards, "r" backwards
    source: str  # "i2h", "h2h" or the projection "h2r"
    role: str  # "weight" or "bias"
    shape: tuple[int, ...]

    def name(self, gate: str = "") -> str:
        return f"{self.side}{self.layer}_{self.source}{gate}_{self.role}"


@dataclass(frozen=True)
class Packing:
    """The sizes of a stack of recurrent layers, but for that of its input."""

    mode: str
    hidden: int
    layers: int
    bidirectional: bool
    projection: int | None = None

    def __post_init__(self) -> None:
        kind_of(self.mode)
        if self.hidden < 1 or self.layers < 1:
            raise ValueError(f"cannot make {self.layers} recurrent layers of {self.hidden} units")

    @property
    def sides(self) -> str:
        return "lr" if self.bidirectional else "l"

    @property
    def gates(self) -> tuple[str, ...]:
        return kind_of(self.mode).gates

    def state_shapes(self, batch_size: int) -> list[tuple[int, int, int]]:
        widths = [self.projection or self.hidden, self.hidden][: kind_of(self.mode).state_count]
        return [(self.layers * len(self.sides), batch_size, width) for width in widths]

    def by_layer(self, input_size: int) -> Iterator[Part]:
        """The parts, with those of each direction of each layer together."""
        rows, output = len(self.gates) * self.hidden, self.projection or self.hidden
        for layer, side in product(range(self.layers), self.sides):
            columns = output * len(self.sides) if layer else input_size
            yield Part(layer, side, "i2h", "weight", (rows, columns))
            yield Part(layer, side, "h2h", "weight", (rows, output))
            yield Part(layer, side, "i2h", "bias", (rows,))
            yield Part(layer, side, "h2h", "bias", (rows,))
            if self.projection:
                yield Part(layer, side, "h2r", "weight", (output, self.hidden))

    def in_order(self, input_size: int) -> list[Part]:
        """The parts as the vector holds them: all the weights, then all the biases."""
        return sorted(self.by_layer(input_size), key=lambda part: part.role == "bias")

    def gate_shapes(self, input_size: int) -> dict[str, tuple[int, ...]]:
        """The name and shape of each gate's share of each part, in order, without a projection."""
        shares = product(self.in_order(input_size), self.gates)
        return {part.name(gate): (self.hidden, *part.shape[1:]) for part, gate in shares}

    def gate_views(self, vector: Any) -> dict[str, Any]:
        """Those shares as views of an NDArray, whose length tells the size of the input."""
        fixed, with_one = (sum(prod(part.shape) for part in self.by_layer(n)) for n in (0, 1))
        input_size, rest = divmod(vector.size - fixed, with_one - fixed)
        if vector.ndim != 1 or input_size < 1 or rest:
            raise ValueError(f"an array of shape {vector.shape} is not the parameters of {self}")
        views, end = {}, 0
        for name, shape in self.gate_shapes(input_size).items():
            start, end = end, end + prod(shape)
            views[name] = vector[start:end].reshape(shape)
        return views
