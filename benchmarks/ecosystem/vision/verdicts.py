"""Whether two frameworks' outputs agree, and whether that shows anything."""

from typing import Any

import numpy as np

AGREES, DIFFERS, INCONCLUSIVE, UNAVAILABLE = "agrees", "differs", "inconclusive", "not on MXNet"

_TOLERANCE = 1e-3  # of the output's largest value
_SHARE_OF_EFFECT = 0.02  # of what another input changes


def judge(theirs: dict[str, Any], ours: dict[str, Any]) -> tuple[str, str]:
    """A verdict and its reason. Errors must be small beside both the output and the input's effect."""
    if "error" in ours:
        return DIFFERS, ours["error"]
    if ours["parameters"] != theirs["parameters"]:
        return DIFFERS, "the parameters' names or shapes are not MXNet's"
    if ours["types"] != theirs["types"]:
        return DIFFERS, f"gives {ours['types']}, not {theirs['types']}"
    worst, telling = 0.0, False
    for index, lists in enumerate(zip(ours["values"], theirs["values"], theirs["other"])):
        found, expected, other = map(np.array, lists)
        if not np.isfinite(expected).all():
            return INCONCLUSIVE, f"MXNet's output {index} is not finite"
        size = abs(expected).max(initial=1e-30)
        error = abs(found - expected).max(initial=0) / size
        if not error <= _TOLERANCE:
            return DIFFERS, f"output {index} is off by {error:.1e} of its largest value"
        effect = abs(other - expected).max(initial=0) / size if len(other) == len(expected) else 1
        telling |= effect > 1e-4 and error <= _SHARE_OF_EFFECT * effect
        worst = max(worst, error)
    if not telling:
        return INCONCLUSIVE, "the outputs hardly depend on the input"
    return AGREES, f"within {worst:.0e}"
