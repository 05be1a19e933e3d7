"""A program's data and edits, each both as source code and as NumPy values."""

import math
from typing import NamedTuple

import numpy as np

from fuzzing.data import draw
from fuzzing.graphs import FLOATS, Input
from fuzzing.programs import Edit, Program
from remx.core.dtypes import as_dtype
from remx.core.types import Shape

# What every gradient holds before a backward pass.
OLD_GRADIENT = 0.5


class Values(NamedTuple):
    seed: int
    shape: Shape
    kind: str
    scale: float
    dtype: str

    @staticmethod
    def like(x: Input, seed: int, shape: Shape | None = None) -> "Values":
        return Values(seed, x.shape if shape is None else shape, x.kind, x.scale, x.dtype)

    def numpy(self) -> np.ndarray:
        return draw(*self[:4]).astype(as_dtype(self.dtype))

    def __str__(self) -> str:
        return f"mx.nd.array(draw{self[:4]}, dtype={self.dtype!r})"


def initial(x: Input) -> Values:
    return Values.like(x, int(x.name[1:]))


def data_of(program: Program, offset: int = 0) -> dict[str, Values]:
    data = {}
    for i, x in enumerate(program.graph.having("data"), program.seed + offset):
        kind = program.kind if x.dtype in FLOATS and x.kind == "normal" else x.kind
        data[x.name] = Values.like(x, i)._replace(kind=kind)
    return data


def supplied(values: Values, supply: str) -> str:
    rank = len(values.shape)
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
    size = math.prod(x.shape)
    if edit.how == "row":
        row = size // x.shape[0]
        start = edit.seed % x.shape[0] * row
        return start, start + row, Values.like(x, edit.seed, (1, *x.shape[1:]))
    if edit.how.endswith("view"):
        start, length = edit.seed % (size // 2 + 1), (size + 1) // 2
        return start, start + length, Values.like(x, edit.seed, (length,))
    values = Values.like(x, edit.seed)
    return (
        0,
        size,
        values._replace(scale=x.scale / 4) if edit.how in ("sgd", "subtract") else values,
    )


def edited(edit: Edit, x: Input, before: np.ndarray) -> np.ndarray:
    start, stop, values = _extent(edit, x)
    after, new = before.flatten(), values.numpy().ravel()
    after[start:stop] = after - new if edit.how in ("sgd", "subtract") else new
    return after.reshape(x.shape)


def edit_source(edit: Edit, x: Input, setter: str) -> str:
    """`setter` is the way's own means to set a weight, with fields for its name and its value."""
    start, stop, values = _extent(edit, x)
    array, row = f"a[{x.name!r}]", edit.seed % math.prod(x.shape[:1])
    flat = f"{array}.reshape((-1,))"
    return {
        "assign": f"{array}[...] = {values}",
        "copyto": f"{values}.copyto({array})",
        "out": f"mx.nd.identity({values}, out={array})",
        "library": setter.format(name=repr(x.name), value=values),
        "sgd": f"mx.nd.sgd_update({array}, {values}, lr=1, out={array})",
        "subtract": f"{array} -= {values}",
        "export": (
            f"alias = mx.nd.from_dlpack({array}.to_dlpack_for_write()); "
            f"alias[...] = {values}; alias.wait_to_read()"
        ),
        "view": f"{flat}[{start}:{stop}] = {values}",
        "held view": f"held.setdefault({x.name!r}, {flat})[{start}:{stop}] = {values}",
        "row": f"{array}[{row}:{row + 1}][:] = {values}",
    }[edit.how]
