"""Finds the public function of a NumPy operator."""

from typing import Any

from mxnet._numpy.families import functions_of

_GROUPS = {
    "_np__linalg_": "linalg",
    "_np__random_": "random",
    "_np_": "functions",
    "_npx_": "extension",
}


def _get_builtin_op(op_name: str) -> Any:
    """The function of `mx.np` or `mx.npx` for a name such as "_np_sum"; None for other kinds."""
    for prefix, group in _GROUPS.items():
        if op_name.startswith(prefix):
            name = op_name.removeprefix(prefix)
            if name not in functions_of(group):
                raise ValueError(f"the operator {op_name} has no function of its own")
            return functions_of(group)[name]
    return None
