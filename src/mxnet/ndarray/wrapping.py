"""Turns the engine's values into NDArrays in a context."""

import re
from typing import Any

from mxnet.context import Context, _no_gpu, cpu, current_context
from remx.core.cache import LRU
from remx.core.errors import MXNetTypeError
from remx.core.tensor import Tensor
from remx.runtime.array import Array
from remx.runtime.eager import Wrap

# The class of arrays for each storage type; each enters itself where it is defined.
array_classes: dict[str, Any] = {}


class Placement:
    """A context, with `wrap` to make arrays in it and `wrap_result` for those computed from them."""

    __slots__ = ("ctx", "wrap", "wrap_result")

    def __init__(self, ctx: Context) -> None:
        new, dense = object.__new__, array_classes["default"]

        def wrap(tensor: Any, tape_entry: Any) -> Any:
            array = new(dense if type(tensor) is Tensor else array_classes[tensor.type.stype])
            array.tensor = tensor
            array.tape_entry = tape_entry
            array._placement = self
            return array

        self.ctx = ctx
        self.wrap: Wrap[Any] = wrap
        self.wrap_result: Wrap[Any] = wrap if ctx.device_type == "cpu" else wrapper_for(cpu())


class PlacedArray(Array):
    """What the parts of NDArray know of it."""

    __slots__ = ("__weakref__", "_placement")
    _placement: Placement


_placements: LRU[Placement] = LRU(256)


def placement_for(ctx: Context | str | None) -> Placement:
    """None stands for the current context. A GPU is refused."""
    if ctx is None:
        ctx = current_context()
    elif not isinstance(ctx, Context):
        spelt = re.fullmatch(r"(\w+)\((\d+)\)", ctx) if isinstance(ctx, str) else None
        if spelt is None:
            raise MXNetTypeError(f"ctx must be a Context, such as mx.cpu(), not {ctx!r}")
        ctx = Context(spelt[1], int(spelt[2]))
    key = (ctx.device_typeid, ctx.device_id)
    known = _placements.get(key)
    if known is None and ctx.device_type == "gpu":
        raise _no_gpu(ctx)
    return known or _placements.put(key, Placement(Context(ctx)))


def wrapper_for(ctx: Context | str | None) -> Wrap[Any]:
    """The `wrap(tensor, tape_entry)` that makes arrays in a context."""
    return placement_for(ctx).wrap
