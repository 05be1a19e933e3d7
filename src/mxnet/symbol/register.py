"""Makes the function that adds an operator to a graph."""

import warnings
from collections.abc import Callable
from typing import Any

from mxnet._operators.calls import CallForm
from mxnet._operators.methods import add_methods
from mxnet.symbol.core import Symbol, only_output
from mxnet.symbol.creation import new_operator
from remx.graph.op import Op


def make_function(name: str, definition: type[Op]) -> Callable[..., Symbol]:
    """The function published as `name`, which is also how its nodes' automatic names start."""
    form, hint = CallForm(definition, Symbol, ("name", "attr", "out")), name.lower()

    def function(*args: Any, **kwargs: Any) -> Symbol:
        given, settings, options = form.split(args, kwargs)
        if options.pop("out", None) is not None:
            warnings.warn(f"{name}: out has no effect on a Symbol; use the result", stacklevel=2)
        inputs = {role: only_output(symbol, name) for role, symbol in given.items()}
        positional, named = (list(inputs.values()), {}) if definition.variadic else ([], inputs)
        node = new_operator(definition, hint, positional, named, settings, **options)
        return next(iter(given.values()), Symbol)._like(node.outputs())

    return form.describe(function, name)


add_methods(Symbol, make_function)
