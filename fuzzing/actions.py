"""A program's data and edits, each both as source code and as NumPy values."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fuzzing.bounds import Bounded
from fuzzing.data import draw
from fuzzing.graphs import FLOATS, Input
from fuzzing.programs import UPDATES, Edit, Program
from remx.core.dtypes import as_dtype
from remx.core.types import DENSE, Shape, TensorType

# What every gradient holds before a backward pass.
OLD_GRADIENT = 0.5


class Values(NamedTuple):
    seed: int
    shape: Shape
    kind: str
    scale: float
    dtype: str
    stype: str = DENSE

    @staticmethod
    def like(x: Input, seed: int, shape: Shape | None = None) -> "Values":
        stype = x.stype if x.is_sparse_data else DENSE
        return Values(seed, x.shape if shape is None else shape, x.kind, x.scale, x.dtype, stype)

    def numpy(self) -> np.ndarray:
        return draw(*self[:4]).astype(as_dtype(self.dtype))

    def __str__(self) -> str:
        array = f"mx.nd.array(draw{self[:4]}, dtype={self.dtype!r})"
        return array if self.stype == DENSE else f"{array}.tostype({self.stype!r})"


def initial(x: Input) -> Values:
    return Values.like(x, int(x.name[1:]))


def data_of(program: Program, offset: int = 0) -> dict[str, Values]:
    data = {}
    for i, x in enumerate(program.graph.having("data"), program.seed + offset):
        kind = program.kind if x.dtype in FLOATS and x.kind == "normal" else x.kind
        data[x.name] = Values.like(x, i)._replace(kind=kind)
    return data


def heads_of(program: Program, types: Mapping[str, TensorType]) -> list[Values]:
    outputs = [types[name] for name in program.graph.outputs if program.backward]
    return [
        Values(program.seed + 40 + i, type_.shape, program.heads, 1.0, type_.dtype.name)
        for i, type_ in enumerate(outputs[: 1 if program.partial else None])
    ]


def supplied(values: Values, supply: str) -> str:
    rank = len(values.shape) * (values.stype == DENSE)
    if supply == "view" and rank and all(values.shape):
        return f"mx.nd.stack(*[{values}] * 2)[1]" if rank < 8 else f"{values}[:]"
    if (
        supply == "channels-last"
        and 3 <= rank <= 5
        and values.dtype in FLOATS
        and all(values.shape)
    ):
        # Pooling gives its result in the layout that it likes.
        return f"mx.nd.Pooling({values}, kernel={(1,) * (rank - 2)})"
    return str(values)


def _extent(edit: Edit, x: Input) -> tuple[int, int, Values]:
    """The run of row-major elements that an edit changes, and the values that it uses."""
    size, x = math.prod(x.shape), x._replace(kind=edit.kind or x.kind)
    if edit.how == "row":
        shape = (min(x.shape[0], 1), *x.shape[1:])
        start = edit.seed % (x.shape[0] or 1) * math.prod(shape)
        return start, start + math.prod(shape), Values.like(x, edit.seed, shape)
    if edit.how.endswith("view"):
        start, length = edit.seed % (size // 2 + 1), (size + 1) // 2
        return start, start + length, Values.like(x, edit.seed, (length,))
    values = Values.like(x, edit.seed)
    return (
        0,
        size,
        values._replace(scale=x.scale / 4) if edit.how in UPDATES else values,
    )


def edited(edit: Edit, x: Input, before: Bounded) -> Bounded:
    start, stop, values = _extent(edit, x)
    after, errors, new = before.value.flatten(), before.errors.flatten(), values.numpy().ravel()
    after[start:stop] = after.astype(new.dtype) - new if edit.how in UPDATES else new
    # A step multiplies a weight by its decay of 0, which may or may not make NaN of an infinity.
    errors[start:stop] = (
        np.where(np.isinf(after) | np.isnan(errors), np.nan, 0) if edit.how in UPDATES else 0
    )
    return Bounded(after.reshape(x.shape), errors.reshape(x.shape) if errors.any() else 0.0)


def edit_source(edit: Edit, x: Input, setter: str) -> str:
    """`setter` is the way's own means to set a weight, with fields for its name and its value."""
    start, stop, values = _extent(edit, x)
    array, row = (
        f"{'data' if x.role == 'data' else 'a'}[{x.name!r}]",
        edit.seed % (math.prod(x.shape[:1]) or 1),
    )
    flat = f"{array}.reshape((-1,))"
    return {
        "assign": f"{array}[...] = {values}",
        "copyto": f"{values}.copyto({array})",
        "out": f"mx.nd.identity({values}, out={array})",
        "library": setter.format(name=repr(x.name), value=values),
        "sgd": f"mx.nd.sgd_update({array}, {values}, lr=1, out={array})",
        "optimizer": f"mx.optimizer.SGD(learning_rate=1).update(0, {array}, {values}, None)",
        "subtract": f"{array} -= {values}",
        "export": (
            f"alias = mx.nd.from_dlpack({array}.to_dlpack_for_write()); "
            f"alias[...] = {values}; alias.wait_to_read()"
        ),
        "view": f"{flat}[{start}:{stop}] = {values}",
        "held view": f"held.setdefault({x.name!r}, {flat})[{start}:{stop}] = {values}",
        "row": f"{array}[{row}:{row + 1}][:] = {values}",
    }[edit.how]
