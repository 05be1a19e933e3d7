"""Measures a block and writes its page."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from mxnet import autograd
from mxnet.gluon import HybridBlock
from mxnet.gluon.block.nesting import tensors_in
from mxnet.ndarray import NDArray
from remx.core.errors import MXNetTypeError
from remx.diagnostics.explain.figures import Figures
from remx.diagnostics.explain.page import page
from remx.diagnostics.measuring import measure, peak_gflops
from remx.formats.files.atomic import atomic_write
from remx.runtime.thread_control import thread_count

_MOST_CALLS = 200


def write_page(
    block: Any,
    inputs: Sequence[Any],
    path: str | os.PathLike[str],
    training: bool,
    title: str | None,
    seconds: float,
) -> dict[str, Any]:
    if not isinstance(block, HybridBlock):
        raise MXNetTypeError(
            f"only a HybridBlock has a compiled graph to explain, and {type(block).__name__} is "
            "not one; explain its hybrid children, or wrap a Symbol in a SymbolBlock"
        )
    arrays = list(tensors_in(inputs))
    if not arrays or not all(isinstance(array, NDArray) for array in arrays):
        raise MXNetTypeError("explain needs the block's inputs, as NDArrays")
    ctx = arrays[0].context

    def predict() -> None:
        with autograd.pause():
            block._call_cached_op(ctx, *inputs)

    def train() -> None:
        with autograd.record():
            outputs = block._call_cached_op(ctx, *inputs)
        autograd.backward(list(tensors_in([outputs])))

    with atomic_write(path) as file:
        predict()  # which finishes deferred initialization
        with _undoing_training(block, arrays) if training else nullcontext():
            measurement = measure(train if training else predict, _MOST_CALLS, seconds)
        figures = Figures(measurement, thread_count(), peak_gflops())
        text = page(title or block.name, [array.shape for array in arrays], training, figures)
        file.write(text.encode("utf-8", "backslashreplace"))
    return {"path": os.fspath(path), **figures.summary()}


@contextmanager
def _undoing_training(block: HybridBlock, inputs: Sequence[NDArray]) -> Iterator[None]:
    """Puts back moving statistics and gradients."""
    params = [param for param in block.collect_params().values() if not param._deferred_init]
    arrays = [*(param.data(inputs[0].context) for param in params), *inputs]
    changed = [array if array.grad is None else array.grad for array in arrays]
    with autograd.pause():
        copies, fresh = [array.copy() for array in changed], [x._fresh_grad for x in arrays]
    try:
        yield
    finally:
        with autograd.pause():
            for array, target, copy, was_fresh in zip(arrays, changed, copies, fresh):
                copy.copyto(target)
                array._fresh_grad = was_fresh
