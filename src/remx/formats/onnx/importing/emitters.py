"""What converters write to once their inputs' types are known."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.core.dtypes import DType, uint64
from remx.core.errors import MXNetError
from remx.core.tensor import Tensor
from remx.formats.onnx.importing.bodies import Body
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.primitives import Elements
from remx.formats.onnx.importing.traced import Traced
from remx.graph.emitter import Operand
from remx.graph.op import Op
from remx.runtime.array import Array, read_ordered
from remx.runtime.seeds import seeds


class Expander(Folder):
    """Passes on to another emitter what it cannot fold."""

    def __init__(self, F: Any, bodies: Sequence[Body]) -> None:
        self._F, self.bodies = F, bodies

    def traced(self, x: Operand) -> Traced:
        return Traced(self, x.shape, x.dtype, x)

    def operand(self, x: Traced) -> Operand:
        if x.payload is None:
            x.payload = self._made(x.value, x.dtype)
        return x.payload

    def _made(self, value: np.ndarray, dtype: DType) -> Operand:
        if value.size == 1 and dtype != uint64:
            return self._F.constant(value.item(), value.shape, dtype)
        values = tuple(value.ravel().tolist())
        return self._F(Elements(values=values, shape=value.shape, dtype=dtype))

    def emit(self, op: Op, inputs: Sequence[Traced]) -> list[Traced]:
        return list(map(self.traced, self._F.all(op, *map(self.operand, inputs))))

    def contents(self, x: Traced) -> np.ndarray:
        if x.value is None:
            raise MXNetError("a size does not follow from the inputs' shapes")
        return x.value

    def call(self, body: int, inputs: Sequence[Traced]) -> list[Traced]:
        graph = self.bodies[body].graph
        made = dict(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            made.update(zip(node.outputs, self.emit(node.op, [made[v] for v in node.inputs])))
        return [made[value] for value in graph.outputs]


class Runner(Expander):
    """For a node that runs alone, on an EagerEmitter. Here every tensor can be read."""

    def _made(self, value: np.ndarray, dtype: DType) -> Operand:
        return self._F.operand(Tensor.adopt(np.array(value, dtype, order="C")))

    def emit(self, op: Op, inputs: Sequence[Traced]) -> list[Traced]:
        seed = [self.traced(self._F.operand(seeds.draw()))] if op.is_random() else []
        return super().emit(op, [*inputs, *seed])

    def contents(self, x: Traced) -> np.ndarray:
        return np.asarray(read_ordered(x.payload.payload.tensor)) if x.value is None else x.value

    def call(self, body: int, inputs: Sequence[Traced]) -> list[Traced]:
        F, arrays = self._F, [self.operand(x).payload for x in inputs]
        results = self.bodies[body].function(arrays, Array, F.recording)
        return [self.traced(F.operand(x.tensor, x.tape_entry)) for x in results]
