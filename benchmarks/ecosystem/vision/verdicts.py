"""Whether two frameworks' outputs agree, and whether that shows anything."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

AGREES, DIFFERS, INCONCLUSIVE, UNAVAILABLE = "agrees", "differs", "inconclusive", "not on MXNet"

_TOLERANCE = 1e-3  # of the output's largest value
_SHARE_OF_EFFECT = 0.02  # of what another input changes


def _in_their_order(ours: list[Any], theirs: list[Any], types: list[str]) -> list[Any]:
    """Detections are sorted by score, and those whose scores all but tie may change places."""
    count = len(theirs[0]) if theirs else 0
    if len(types) == 1 and types[0].endswith(", 6]"):
        count //= 6
    elif [len(values) for values in theirs[1:]] != [count, 4 * count]:
        return ours
    found, expected = ([np.reshape(x, (count, -1)) for x in side] for side in (ours, theirs))
    rows, wanted = np.hstack(found), np.hstack(expected)
    if not (np.isfinite(rows).all() and np.isfinite(wanted).all()):
        return ours
    order = linear_sum_assignment(cdist(wanted, rows, "cityblock"))[1]
    # Only a near tie excuses a move: the scores must also agree as they stand.
    score = 1 if len(theirs) == 3 else 5
    if not np.allclose(rows[:, score], wanted[:, score], atol=_TOLERANCE):
        return ours
    return [part[order].ravel() for part in found]


def judge(theirs: dict[str, Any], ours: dict[str, Any]) -> tuple[str, str]:
    """A verdict and its reason. Errors must be small beside both the output and the input's effect."""
    if "error" in ours:
        return DIFFERS, ours["error"]
    if ours["parameters"] != theirs["parameters"]:
        return DIFFERS, "the parameters' names or shapes are not MXNet's"
    if ours["types"] != theirs["types"]:
        return DIFFERS, f"gives {ours['types']}, not {theirs['types']}"
    worst, telling = 0.0, False
    values = _in_their_order(ours["values"], theirs["values"], theirs["types"])
    for index, lists in enumerate(zip(values, theirs["values"], theirs["other"])):
        found, expected, other = map(np.array, lists)
        if not np.isfinite(expected).all():
            return INCONCLUSIVE, f"MXNet's output {index} is not finite"
        size = abs(expected).max(initial=1e-30)
        error = abs(found - expected).max(initial=0) / size
        if not error <= _TOLERANCE:
            return DIFFERS, f"output {index} is off by {error:.1e} of its largest value"
        effect = abs(other - expected).max(initial=0) / size if len(other) == len(expected) else 1
        effect = np.nan_to_num(effect, nan=1)
        telling |= effect > 1e-4 and error <= _SHARE_OF_EFFECT * effect
        worst = max(worst, error)
    if not telling:
        return INCONCLUSIVE, "the outputs hardly depend on the input"
    return AGREES, f"within {worst:.0e}"
