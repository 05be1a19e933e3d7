"""Which registered operator appears in which module, and under which name."""

import functools
from collections.abc import Callable
from typing import Any

import remx.ops  # noqa: F401  (registers the operators)
from remx.graph.op import Op, registry

# Makes the function for an operator, given the name that it is published under.
Make = Callable[[str, type[Op]], Callable[..., Any]]

_PREFIXES = {f"_{space}_": space for space in ("contrib", "image", "linalg", "random", "sparse")}
# MXNet also offers these in `sparse`. Without a sparse kernel they work on dense copies.
_ALSO_IN_SPARSE = """
    ElementWiseSum Embedding FullyConnected LinearRegressionOutput LogisticRegressionOutput
    MAERegressionOutput abs adam_update add_n arccos arccosh arcsin arcsinh arctan arctanh
    broadcast_add broadcast_div broadcast_minus broadcast_mul broadcast_plus broadcast_sub
    cast_storage cbrt ceil clip concat cos cosh degrees dot elemwise_add elemwise_div elemwise_mul
    elemwise_sub exp expm1 fix floor ftrl_update gamma gammaln log log10 log1p log2 make_loss mean
    negative norm radians relu rint round rsqrt sgd_mom_update sgd_update sigmoid sign sin sinh
    slice sqrt square stop_gradient sum tan tanh trunc where zeros_like
"""


@functools.lru_cache(2048)
def _homes(name: str) -> dict[str, str]:
    """An operator's name in each namespace that has it."""
    for prefix, space in _PREFIXES.items():
        if name.startswith(prefix):
            short = name.removeprefix(prefix)
            # `random` has front ends of these names, which choose between two operators.
            if space == "random" and not short.endswith("_like"):
                return {"_internal": name}
            return {space: short}
    return {"_internal" if name.startswith("_") else "op": name}


def operator_named(namespace: str, name: str) -> type[Op] | None:
    """In "op", "_internal", "contrib", "image", "linalg", "random" or "sparse"."""
    if name.startswith("__"):  # Python's own questions load no further operators
        return None
    for full in (name, f"_{namespace}_{name}"):
        if _homes(full).get(namespace) == name and full in registry:
            return None if registry[full].internal else registry[full]
    return registry.get(name) if namespace == "sparse" and name in _ALSO_IN_SPARSE.split() else None


def operators_in(namespace: str) -> dict[str, type[Op]]:
    names = (_homes(full).get(namespace, full) for full in registry)
    return {name: found for name in names if (found := operator_named(namespace, name))}


def publish(
    module: dict[str, Any], namespace: str, make: Make
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` that give a module, by its `globals()`, a namespace.

    Functions are made when first used, and the module's own names win. `__all__` is computed too:
    a list of that name that the module has by now is extended with the operators.
    """
    own = module.pop("__all__", [])
    operators = functools.cache(lambda: operators_in(namespace))

    def find(name: str) -> Any:
        if name == "__all__":
            return sorted({*own, *operators()})
        if (definition := operator_named(namespace, name)) is None:
            raise AttributeError(f"remx does not have {module['__name__']}.{name}")
        function = make(name, definition)
        function.__module__ = module["__name__"]
        return module.setdefault(name, function)

    return find, lambda: sorted({*module, *operators()})
