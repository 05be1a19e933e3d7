"""Fluent methods: `x.sum(axis=1)` is `sum(x, axis=1)`."""

from typing import Any

from mxnet._operators.namespaces import Make
from remx.graph.op import registry

_METHODS = """
    abs arccos arccosh arcsin arcsinh arctan arctanh argmax argmax_channel argmin argsort
    broadcast_axes broadcast_like broadcast_to cbrt ceil clip cos cosh degrees depth_to_space diag
    exp expand_dims expm1 fix flatten flip floor log log10 log1p log2 log_softmax max mean min
    nanprod nansum norm one_hot ones_like pad pick prod radians rcbrt reciprocal relu repeat reshape
    reshape_like rint round rsqrt shape_array sigmoid sign sin sinh size_array slice slice_axis
    slice_like softmax softmin sort space_to_depth split sqrt square squeeze sum swapaxes take tan
    tanh tile topk transpose trunc zeros_like
"""


class _MadeOnFirstUse:
    """Replaces itself with the operator's function, whose first input is then `self`."""

    def __init__(self, cls: type, name: str, make: Make) -> None:
        self.cls, self.name, self.make = cls, name, make

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        function = self.make(self.name, registry[self.name])
        setattr(self.cls, self.name, function)
        return function.__get__(instance, owner)


def add_methods(cls: type, make: Make) -> None:
    """Give NDArray or Symbol each fluent method that it does not define itself."""
    for name in _METHODS.split():
        if name in registry and not hasattr(cls, name):
            setattr(cls, name, _MadeOnFirstUse(cls, name, make))
