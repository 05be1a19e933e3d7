"""The gradient of an operator that works row by row, in just the rows that its head stores."""

from functools import partial
from typing import Any, Literal

import numpy as np

from remx.core.cache import LRU
from remx.core.dtypes import DType
from remx.core.sparse import Compressed, Stored, merged_keys, rows_of
from remx.core.types import DENSE, ROW_SPARSE, Shape, TensorType
from remx.graph.builder import call_graph
from remx.graph.differentiate import Pullback, trace_pullback
from remx.graph.emitter import Emitter, Operand
from remx.graph.evaluate import evaluate
from remx.graph.op import Op

# The rows that a gradient stores. A lazy update decays and moves these, even where they are zero.
Rows = Literal["head", "head or data", "nonzero"]

_pullbacks: LRU[Pullback] = LRU(256)


def _pullback(op: Op, types: tuple[TensorType, ...], position: int) -> Pullback:
    key, wanted = (op, types, position), [i == position for i in range(len(types))]
    return _pullbacks.get(key) or _pullbacks.put(key, trace_pullback(op, types, wanted, [True]))


class GradientInRows(Op):
    """The gradient of one input of `op`. It takes the head, and then what the gradient reads."""

    op: Op
    # Of the inputs of `op`, as if they were dense.
    types: tuple[TensorType, ...]
    position: int
    # The inputs after the head, as positions among the inputs of `op` and its output.
    reads: tuple[int, ...]
    rows: Rows

    def input_names(self) -> tuple[str, ...]:
        return ("grad", *[f"arg{i}" for i in self.reads])

    own_dtype = property(input_names)

    def shapes(self, *inputs: Shape) -> Shape:
        return self.types[self.position].shape

    def dtypes(self, *_: DType | None) -> DType:
        return self.types[self.position].dtype

    def stypes(self, *inputs: str) -> str:
        return ROW_SPARSE

    def _operands(self, pullback: Pullback, grad: Any, *others: Any) -> list[Any]:
        given = dict(zip(self.reads, others)) | {len(self.types) + 1: grad}
        return [given[i] for i in pullback.operands]

    def compute_sparse(self, grad: Compressed, *others: Stored) -> Compressed:
        shape, dtype, _ = self.types[self.position]
        rows, count = grad.indices, len(grad.indices)
        types = tuple(type_._replace(shape=(count, *type_.shape[1:])) for type_ in self.types)
        pullback = _pullback(self.op, types, self.position)
        if pullback.positions:
            operands = self._operands(pullback, grad.values, *[rows_of(x, rows) for x in others])
            (values,) = evaluate(pullback.graph, operands)
        else:
            values = np.zeros((count, *shape[1:]), dtype)
        if self.rows == "nonzero":
            kept = Compressed.of(values, ROW_SPARSE)
            return Compressed(shape, kept.values, rows[kept.indices])
        result = Compressed(shape, values, rows)
        if self.rows == "head or data":
            assert isinstance(others[0], Compressed)
            rows = merged_keys([grad, others[0]])[0]
            return Compressed(shape, result.at(rows), rows)
        return result

    def expand(self, F: Emitter, *inputs: Operand) -> Operand:
        pullback = _pullback(self.op, self.types, self.position)
        if not pullback.positions:
            return F.constant(0, *self.types[self.position][:2])
        whole = [F.cast_storage(x, stype=DENSE) for x in inputs]
        return call_graph(F, pullback.graph, self._operands(pullback, *whole))[0]


def gradients_in_rows(
    op: Op, rows: Rows, F: Emitter, grad: Operand, output: Operand, *inputs: Operand
) -> list[Any]:
    """What `op.gradient` gives, for a row_sparse `grad`."""
    types, values = tuple(x.type._replace(stype=DENSE) for x in inputs), (*inputs, output)

    def of_input(position: int) -> Operand | None:
        pullback = _pullback(op, types, position)
        reads = {i for i in pullback.operands if i < len(values)}
        if rows == "head or data":
            reads.add(0)
        elif not pullback.positions:
            return None
        elif rows == "head" and not (pullback.graph.nodes or reads):
            return grad
        order = tuple(sorted(reads))
        step = GradientInRows(op=op, types=types, position=position, reads=order, rows=rows)
        return F(step, grad, *[values[i] for i in order])

    return [partial(of_input, position) for position in range(len(inputs))]
