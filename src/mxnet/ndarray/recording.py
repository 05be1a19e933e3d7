"""The part of `mx.autograd` that arrays use themselves: its scope, and the backward pass."""

import functools
from typing import Any

from mxnet._operators.calls import ArgumentError
from mxnet.base import _as_list
from mxnet.ndarray.wrapping import PlacedArray
from remx.graph.op import Mode
from remx.runtime.autograd import backward as tape_walk
from remx.runtime.autograd.aliasing import forget_released_writes
from remx.runtime.state import state

_mode = functools.cache(Mode)


def set_recording(is_recording: bool) -> bool:
    """Turn recording on or off; returns the earlier setting."""
    before, state.recording = state.recording, bool(is_recording)
    return before


def set_training(train_mode: bool) -> bool:
    """Choose between training and predicting; returns the earlier setting."""
    before = state.mode
    if before.training is not train_mode:
        state.mode = _mode(bool(train_mode), before.np_shape)
    return before.training


class Scope:
    """Changes the settings that are not None, and puts them back."""

    def __init__(self, recording: bool | None, training: bool | None) -> None:
        self._recording, self._training = recording, training
        self._earlier: list[bool] = []

    def __enter__(self) -> None:
        if self._recording is not None:
            self._earlier.append(set_recording(self._recording))
        if self._training is not None:
            self._earlier.append(set_training(self._training))

    def __exit__(self, *_: object) -> None:
        if self._training is not None:
            set_training(self._earlier.pop())
        if self._recording is not None:
            set_recording(self._earlier.pop())


def checked_arrays(
    given: Any, what: str, count: int | None = None, optional: bool = False
) -> list[Any]:
    arrays = list(_as_list(given))
    for array in arrays:
        if not (isinstance(array, PlacedArray) or (optional and array is None)):
            raise ArgumentError(f"{what} must be NDArrays, not {type(array).__name__}")
    if count not in (None, len(arrays)):
        raise ArgumentError(f"{what} must be {count} arrays, not {len(arrays)}")
    return arrays


def checked_heads(heads: Any, head_grads: Any) -> tuple[list[Any], list[Any]]:
    arrays = checked_arrays(heads, "heads")
    if head_grads is None:
        return arrays, [None] * len(arrays)
    return arrays, checked_arrays(head_grads, "head_grads", len(arrays), optional=True)


def backward(
    heads: Any, head_grads: Any = None, retain_graph: bool = False, train_mode: bool = True
) -> None:
    """Give every marked variable that the heads depend on its gradient.

    Each head is weighted by its entry in `head_grads`, where None stands for ones. The recorded
    graph is released unless `retain_graph` is set.
    """
    with Scope(False, train_mode):
        tape_walk.backward(*checked_heads(heads, head_grads), retain_graph)
    forget_released_writes()
