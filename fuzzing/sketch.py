"""A graph that is being drawn. Type inference says what is valid, so a move need not know."""

import math
import random
from typing import Any

from fuzzing.constructs import NUMPY_SPELLINGS
from fuzzing.graphs import Graph, Input, Step
from remx.core.errors import MXNetError
from remx.core.types import Shape, TensorType
from remx.graph.rules import output_types

# Around the widths of AVX2's and AVX-512's vectors, and their multiples.
CHANNELS = (1, 2, 3, 7, 8, 9, 15, 16, 16, 17, 31, 32, 33, 48, 65)
LENGTHS = (1, 2, 3, 4, 5, 6, 7, 9, 12, 16, 17)


class Sketch:
    def __init__(self, rng: random.Random, most_elements: int, np_shape: bool) -> None:
        self.rng, self.most_elements, self.np_shape = rng, most_elements, np_shape
        self.prefers_numpy = np_shape and self.chance(0.5)
        self.inputs: list[Input] = []
        self.steps: list[Step] = []
        self.types: dict[str, TensorType] = {}
        # The values that later steps may read.
        self.live: list[str] = []

    def input(self, shape: Shape, role: str = "weight", **options: Any) -> str:
        self._require_room(shape, 16 * self.most_elements)
        x = Input(f"{role[0]}{len(self.inputs)}", tuple(shape), role, **options)
        self.inputs.append(x)
        self.types[x.name] = x.type
        return x.name

    def apply_all(self, operator: str, *operands: str, **attributes: Any) -> tuple[str, ...]:
        """Raises MXNetError if the call is invalid or its result too large."""
        step = Step(
            (), operator, operands, attributes, self.prefers_numpy and operator in NUMPY_SPELLINGS
        )
        op, types = step.op(False, self.np_shape), [self.types[x] for x in operands]
        results = output_types(op, types)[: op.visible_outputs()]
        for type_ in results:
            self._require_room(type_.shape, max(2 * self.most_elements, types[0].size))
        names = tuple(f"v{len(self.types) + i}" for i in range(len(results)))
        self.types.update(zip(names, results))
        self.steps.append(step._replace(results=names))
        return names

    def apply(self, operator: str, *operands: str, **attributes: Any) -> str:
        return self.apply_all(operator, *operands, **attributes)[0]

    def _require_room(self, shape: Shape, most: int) -> None:
        self.require(0 < math.prod(shape) <= most and len(shape) <= 8)
        self.require(bool(shape) or self.np_shape)

    @staticmethod
    def require(condition: bool) -> None:
        if not condition:
            raise MXNetError("the move does not suit this value")

    def is_sparse(self) -> bool:
        return Graph(tuple(self.inputs), tuple(self.steps), (), self.np_shape).is_sparse

    def shape(self, x: str) -> Shape:
        return self.types[x].shape

    def axis(self, x: str) -> int:
        self.require(bool(self.shape(x)))
        return self.rng.randrange(len(self.shape(x)))

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def one_of(self, *options: Any) -> Any:
        return self.rng.choice(options)

    def alike(self, x: str) -> str:
        return self.rng.choice([y for y in (*self.live, x) if self.types[y] == self.types[x]])

    def finish(self, outputs: list[str]) -> Graph:
        return Graph(tuple(self.inputs), tuple(self.steps), tuple(outputs), self.np_shape).pruned()
