"""Turns users' lists of operators into a policy."""

import functools
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from mxnet.contrib.amp.lists import symbol_bf16 as defaults
from remx.core.dtypes import DType, as_dtype, float16, is_bfloat16
from remx.graph.autocast import Policy
from remx.graph.op import Op, registry
from remx.runtime.capabilities import multiplies_bfloat16

Names = Sequence[str] | None
Conditions = Sequence[tuple[str, str, Sequence[str]]] | None


def narrow_dtype(target_dtype: Any) -> DType:
    dtype = as_dtype(target_dtype)
    if dtype != float16 and not is_bfloat16(dtype):
        raise AssertionError(f"target_dtype must be bfloat16 or float16, not {target_dtype!r}")
    return dtype


def _kinds(names: Sequence[str]) -> set[type[Op]]:
    if isinstance(names, str) or any(name not in registry for name in names):
        unknown = names if isinstance(names, str) else [x for x in names if x not in registry]
        raise AssertionError(f"expected a list of operators' names, but got {unknown!r}")
    return {registry[name] for name in names}


@functools.cache
def _warn_once_if_slow() -> None:
    if not multiplies_bfloat16():
        consequence = "so mixed precision gives right results but is no faster than float32"
        warnings.warn(f"remx has no bfloat16 instructions here, {consequence}", stacklevel=4)


def policy_for(target_dtype: Any, narrow: Names, wide: Names, conditions: Conditions) -> Policy:
    """A list that is given replaces the default one, and wins over the other defaults."""
    dtype = narrow_dtype(target_dtype)
    conditional = _kinds([row[0] for row in conditions or ()])
    given = [_kinds(narrow or ()), _kinds(wide or ()), conditional]
    if twice := {kind.title() for i, own in enumerate(given) for kind in own & given[i - 1]}:
        raise AssertionError(f"{', '.join(sorted(twice))} cannot be in two of the lists")
    claimed = set().union(*given)
    rows = defaults.CONDITIONAL_FP32_FUNCS if conditions is None else conditions
    wide_if = defaultdict(list)
    for name, key, values in rows:
        attribute = registry[name].attributes().get(key)
        if attribute is None:
            raise AssertionError(f"{name} has no attribute {key}")
        wide_if[registry[name]].append((key, list(map(attribute.parse, values))))
    if is_bfloat16(dtype):
        _warn_once_if_slow()
    return Policy(
        dtype,
        _kinds(defaults.BF16_FUNCS) - given[1] if narrow is None else given[0],
        _kinds(defaults.FP32_FUNCS) - claimed if wide is None else given[1],
        dict(wide_if),
        {registry[name]: keys for name, keys in defaults.EXACT_ATTRIBUTES.items()},
    )
