"""One kernel that applies an elementwise update to many arrays in place: an optimizer's step."""

from collections.abc import Sequence

import numpy as np

from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, ceil_div
from remx.backends.llvm.language.functions import VectorMath
from remx.backends.llvm.language.narrow import computing_dtype, pointer_to
from remx.backends.llvm.language.values import WIDTH, Int
from remx.core.dtypes import DType
from remx.core.memory import address_of
from remx.graph.emitter import as_list
from remx.graph.op import Op
from remx.ops.primitives.elementwise import Elementwise


def _write(op: Op, dtype: DType, by_row: bool, arguments: Arguments) -> Builder:
    assert isinstance(op, Elementwise)
    k, inputs = Builder([computing_dtype(dtype)] * 2, arguments), len(op.input_names())
    (addresses, scalars), count = k.operands, k.read(k.arguments.count)
    for number in k.range(*k.share(count)) if by_row else k.range(0, count):
        size = addresses.load_word(number * (inputs + 1), Int)
        arrays = [
            addresses.load_word(number * (inputs + 1) + 1 + i, pointer_to(dtype))
            for i in range(inputs)
        ]
        start = scalars if by_row else scalars + number * len(op.scalars)
        own = [(start + i).broadcast() for i in range(len(op.scalars))]
        first, last = (bound * WIDTH for bound in k.share(ceil_div(size, WIDTH)))
        first, last = (k.integer(0), size) if by_row else (first, last)
        for position, mask in k.vectors(first, last.min(size).max(first), ragged=True):
            values = [(array + position).load(mask) for array in arrays]
            results = as_list(op.with_scalars(*own).formula(VectorMath(k), *values))
            for target, result in zip((0, *op.updates()), results, strict=True):
                (arrays[target] + position).store(k.vector(result), mask)
    return k


def update_many(
    op: Op, rows: Sequence[Sequence[np.ndarray]], scalars: Sequence[Sequence[float]]
) -> None:
    table = np.array([[row[0].size, *map(address_of, row)] for row in rows], np.int64)
    _run(op, rows[0][0].dtype, table, scalars, by_row=False)


def update_rows(op: Op, inputs: Sequence[np.ndarray], rows: np.ndarray) -> None:
    width = inputs[0][0].size
    table = np.empty((len(rows), 1 + len(inputs)), np.int64)
    table[:, 0] = width
    for position, array in enumerate(inputs):
        own = np.arange(len(rows)) if position == 1 else rows
        table[:, 1 + position] = address_of(array) + own * (width * array.itemsize)
    _run(op, inputs[0].dtype, table, [op.scalars], by_row=True)


def _run(
    op: Op, dtype: DType, table: np.ndarray, scalars: Sequence[Sequence[float]], by_row: bool
) -> None:
    """Threads share each array, or `by_row` take whole ones, which all have the same scalars."""
    arguments = Arguments(count=len(table))
    code = jit.compiled(
        ("many", op.key, dtype, by_row), lambda: _write(op, dtype, by_row, arguments)
    )
    threads = jit.threads_for(int(table[:, 0].sum()))
    kernel = jit.kernel("update:many", code, [], [], threads, arguments)
    kernel.run_once(table, np.array(scalars, computing_dtype(dtype)))
