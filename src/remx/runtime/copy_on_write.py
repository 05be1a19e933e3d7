"""Keeps values as a forward pass saw them, by copying on write.

Recording only takes a Hold on each value. Whatever writes to a storage calls `preserve` first, which
gives the old contents to the holds that are still alive. Both happen at the call and not in queued
work, so they follow the program's order under either engine.
"""

import copy
import weakref
from collections.abc import Iterable
from typing import Any

from remx.core.memory import row_major_copy
from remx.core.sparse import SparseTensor
from remx.core.tensor import Storage, Tensor
from remx.core.types import TensorType
from remx.runtime.engine import engine


class Hold:
    """A claim on a tensor's present contents. It does not refer to their storage."""

    # The contents, once they have been overwritten.
    old: Tensor | None = None
    type: TensorType
    # Where a view starts.
    offset: int


Holds = list[Hold | None]


def hold(values: Iterable[Any]) -> Holds:
    return list(map(hold_on, values))


def hold_on(value: Any) -> Hold | None:
    """A hold for a dense or a sparse tensor, and None for anything else."""
    if type(value) is not Tensor:
        # Of a sparse one, only the stored values are ever written to.
        return hold_on(value.parts[0]) if type(value) is SparseTensor else None
    storage = value.storage
    if value.offset is None and type(storage) is Storage:
        own = storage.hold
        if own is None:
            own = storage.hold = Hold()
            own.type = value.type
        return own
    own = Hold()
    if type(storage) is not Storage:  # foreign code gives no notice of its writes
        engine.wait_to_read(value)
        own.old = Tensor.adopt(row_major_copy(value.read()))
        return own
    # A view is held apart, so that a batch does not cost a copy of its whole data set.
    assert value.offset is not None
    own.type, own.offset = value.type, value.offset
    if storage.view_holds is None:
        storage.view_holds = set()
    storage.view_holds.add(weakref.ref(own, storage.view_holds.discard))
    return own


def as_held(values: Iterable[Any], holds: Iterable[Hold | None]) -> list[Any]:
    """The values as they were when they were held."""
    return [
        value if own is None or own.old is None else _with_contents(value, own.old)
        for value, own in zip(values, holds)
    ]


def _with_contents(value: Any, old: Tensor) -> Any:
    if type(value) is Tensor:
        return old
    twin = copy.copy(value)
    twin.parts = [old, *value.parts[1:]]
    return twin


def preserve(target: Tensor, replacing: bool = False) -> None:
    """Comes before every write. With `replacing`, the buffer is going to be dropped unchanged."""
    storage = target.storage
    storage.writes += 1
    if storage.hold is not None:
        reference = weakref.ref(storage.hold)
        storage.hold = None
        if (own := reference()) is not None:
            whole = target if target.offset is None else Tensor(storage, own.type)
            own.old = _set_aside(whole, replacing)
    if storage.view_holds:
        references, storage.view_holds = storage.view_holds.copy(), None
        copies: dict[tuple[TensorType, int], Tensor] = {}
        for own in filter(None, [reference() for reference in references]):
            region = own.type, own.offset
            if region not in copies:
                copies[region] = _set_aside(Tensor(storage, *region), False)
            own.old = copies[region]


def _set_aside(tensor: Tensor, takes_buffer: bool) -> Tensor:
    storage = Storage(None)
    old = Tensor(storage, tensor.type)

    def work() -> None:
        storage.buffer = tensor.read() if takes_buffer else row_major_copy(tensor.read())

    engine.push(work, (tensor,), (old,))
    return old


def write_counts(values: Iterable[Any]) -> list[int]:
    """Numbers that change when a tensor is written to. Unlike a hold, they make no write copy."""
    return [(x if type(x) is Tensor else x.parts[0]).storage.writes for x in values]
