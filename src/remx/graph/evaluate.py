"""Runs operators and graphs on their NumPy kernels: the meaning that all else is held to."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from remx.core.errors import located
from remx.core.layout import is_storable
from remx.core.memory import row_major_copy
from remx.core.quiet import quietly
from remx.core.types import TensorType
from remx.graph.builder import expansion
from remx.graph.ir import Graph, Node
from remx.graph.op import Op
from remx.graph.rules import place

_ndarray = np.ndarray

Kernel = Callable[..., Any]


def compute(op: Op, arrays: Sequence[np.ndarray], node: str = "") -> Sequence[Any]:
    """An operator's raw results, which may be views, scalars or of a wider dtype."""
    try:
        if type(op).compute is Op.compute:
            return evaluate(expansion(op, _types_of(arrays)), arrays)
        results = quietly(op.compute, *arrays)
    except Exception as error:
        raise located(error, place(op, _types_of(arrays), node)) from error
    return results if type(results) is list or type(results) is tuple else (results,)


def _types_of(arrays: Sequence[np.ndarray]) -> list[TensorType]:
    return [TensorType(array.shape, array.dtype) for array in arrays]


def conform(result: Any, type_: TensorType) -> np.ndarray:
    """A raw result with exactly the declared type; it may still be a view."""
    result = np.asarray(result)
    if result.dtype != type_.dtype:
        # A large result goes into pooled memory, which takes no page faults.
        convert = row_major_copy if result.flags.c_contiguous else _ndarray.astype
        result = quietly(convert, result, type_.dtype)
    return result if result.shape == type_.shape else result.reshape(type_.shape)


def owned(result: Any, type_: TensorType, others: Sequence[np.ndarray]) -> np.ndarray:
    """A raw result as an array that a Storage can take, sharing no memory with `others`."""
    if type(result) is not _ndarray or result.dtype is not type_[1] or result.shape != type_[0]:
        result = conform(result, type_)
    base: Any = result.base
    if base is None:
        for other in others:
            if result is other or result is other.base:
                return row_major_copy(np.asarray(result))
        if result.flags.c_contiguous:
            return result
    elif result.size <= 1024:  # copying is quicker than finding out whether it is needed
        return result.copy()
    elif (
        not result.flags.writeable
        or getattr(base, "nbytes", 0) > 2 * result.nbytes + 256  # would keep far more alive
        or any(np.may_share_memory(result, other) for other in others)
    ):
        return row_major_copy(result)
    return result if is_storable(result) else row_major_copy(result)


def owned_results(
    results: Sequence[Any], types: Sequence[TensorType], inputs: Sequence[np.ndarray]
) -> list[np.ndarray]:
    seen = list(inputs)
    for result, type_ in zip(results, types, strict=True):
        seen.append(owned(result, type_, seen))
    return seen[len(inputs) :]


class Evaluator:
    """A typed graph laid out for running many times: its values are positions in one list."""

    def __init__(self, graph: Graph, wrap: Callable[[Node, Kernel], Kernel] | None = None) -> None:
        """`wrap` gives what to call in place of a node's kernel."""
        numbers = {value: number for number, value in enumerate(graph.consumers)}
        self._outputs = _getter([numbers[value] for value in graph.outputs])
        self._steps = []
        for node in graph.nodes:
            last = [v for v in node.inputs if graph.consumers[v][-1] is node]
            freed = [numbers[v] for v in last if v not in graph.output_set and v.type.size > 1024]
            kernel = kernel_of(node) if wrap is None else wrap(node, kernel_of(node))
            shape, dtype, _ = node.outputs[0].type if len(node.outputs) == 1 else (None,) * 3
            inputs = _getter([numbers[v] for v in node.inputs])
            self._steps.append((kernel, inputs, shape, dtype, freed, node))

    def run(self, arrays: list[Any]) -> Sequence[np.ndarray]:
        """The outputs, which may be views. It uses up the list, and is to be called `quietly`."""
        for kernel, inputs, shape, dtype, freed, node in self._steps:
            try:
                result = kernel(*inputs(arrays))
            except Exception as error:
                raise located(
                    error, place(node.op, [v.type for v in node.inputs], node.name)
                ) from error
            if type(result) is _ndarray and result.dtype is dtype and result.shape == shape:
                arrays.append(result)
            else:
                results = result if type(result) in (list, tuple) else (result,)
                arrays += [conform(x, v.type) for x, v in zip(results, node.outputs, strict=True)]
            if freed:
                for position in freed:
                    arrays[position] = None
        return self._outputs(arrays)


def _getter(positions: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    """An `itemgetter` that gives a sequence even for one position, or none."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


def kernel_of(node: Node) -> Kernel:
    """The quickest function that gives its raw results."""
    types = [value.type for value in node.inputs]
    if (shortcut := node.op.shortcut(types)) or node.op.defines("compute"):
        return shortcut or node.op.compute
    inner = Evaluator(expansion(node.op, types))
    return lambda *arrays: inner.run(list(arrays))


def evaluate(graph: Graph, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """A typed graph's outputs, which may be views of the inputs or of each other."""
    return list(quietly(Evaluator(graph).run, list(inputs)))
