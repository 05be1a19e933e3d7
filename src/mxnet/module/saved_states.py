"""Pairs saved optimizer states with a module's parameters, however the saving module keyed them.

A key is a name, or `position * replicas + replica` for a number of replicas that is not recorded.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from mxnet import ndarray as nd
from mxnet.ndarray import NDArray
from mxnet.optimizer import Optimizer, Updater
from mxnet.optimizer.states import arrays_in
from remx.core.errors import MXNetError

# Each parameter's state on every replica. A position stands for a parameter that another bucket has.
Paired = dict[Any, list[Any]]

_MOST_REPLICAS = 256


def by_name(
    updater: Updater, weights: Mapping[str, NDArray], trained: Sequence[str], width: int
) -> Paired:
    """An updater's states, grouped by parameter. `weights` are in the order of their positions."""
    states, names = updater.states, list(weights)
    if all(isinstance(key, str) for key in states):
        if states and weights.keys().isdisjoint(states):
            raise MXNetError(f"its states are for other parameters, such as {min(states)!r}")
        likeliest_first = [[{name: [state] for name, state in states.items()}]]
    elif all(type(key) is int and key >= 0 for key in states):
        likeliest_first = _readings(states, names, set(trained), width)
    else:
        raise MXNetError("its keys are neither all names nor all positions")
    faults: list[str] = []
    for readings in likeliest_first:
        found = [_fault(reading, weights, updater.optimizer) for reading in readings]
        fitting = [reading for reading, fault in zip(readings, found) if fault is None]
        if len(fitting) > 1 and any(True for _ in arrays_in(list(states.values()))):
            raise MXNetError(
                "it was saved with other fixed parameters and perhaps another number of devices, "
                "so its states could belong to several; load it with the fixed_param_names it had"
            )
        if fitting:
            return fitting[0]
        faults += filter(None, found)
    faults.append(f"its {len(states)} states cannot be those of {len(names)} parameters")
    raise MXNetError(faults[0])


def _readings(
    states: Mapping[Any, Any], names: list[str], trained: set[str], own: int
) -> list[list[Paired]]:
    """The groupings in which each parameter has a state on every replica, in tiers of likelihood."""
    found: dict[int, Paired] = {}
    for width in {own, *range(1, min(len(states), _MOST_REPLICAS) + 1)}:
        if len(states) % width:
            continue
        positions = sorted({key // width for key in states})
        if len(positions) * width == len(states):
            found[width] = {
                names[p] if p < len(names) else p: [states[p * width + i] for i in range(width)]
                for p in positions
            }
    return [
        [reading for reading in found.values() if reading.keys() == trained],
        [reading for reading in found.values() if reading.keys() == set(names)],
        [found[own]] if own in found and found[own].keys() >= trained else [],
        [reading for reading in found.values() if reading.keys() <= set(names)],
    ]


def _fault(reading: Paired, weights: Mapping[str, NDArray], optimizer: Optimizer) -> str | None:
    if type(optimizer).__module__ != Optimizer.__module__:
        return None  # a user's optimizer may keep anything
    for name in [name for name in weights if name in reading]:
        weight = weights[name]
        fresh = optimizer.create_state_multi_precision(name, nd.zeros((1, 1), dtype=weight.dtype))
        needed = len(list(arrays_in(fresh)))
        for state in reading[name]:
            shapes = [array.shape for array in arrays_in(state)]
            if set(shapes) - {weight.shape}:
                return (
                    f"the state in the place of {name!r} has the shape {shapes[0]}, "
                    f"not {weight.shape}; it was saved for another network, or by a Trainer"
                )
            if needed and shapes and len(shapes) != needed:
                return (
                    f"it has {len(shapes)} arrays for {name!r}, but {type(optimizer).__name__} "
                    f"keeps {needed}; it was saved by another optimizer"
                )
    return None


def for_replicas(found: Paired, positions: Mapping[str, int], width: int) -> dict[Any, Any]:
    """The states under the keys of a module with this many replicas."""
    keyed: dict[int, Any] = {}
    for name, replicas in found.items():
        position = positions.get(name, name)
        if isinstance(position, int):
            if len(replicas) != width:
                replicas = [copy.deepcopy(replicas[0]) for _ in range(width)]
            keyed.update(enumerate(replicas, position * width))
    return keyed
