"""The table of converters. A converter's signature says which forms of its operator it takes."""

import importlib
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from remx.core.sizes.symbols import exact
from remx.formats.onnx import Inexpressible
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.traced import Deferred, Traced, is_open
from remx.graph.emitter import as_list

# An input that the converter gets as an array, in which sizes may be symbolic. Older opsets give
# many as attributes. If it depends on the data, the node runs alone.
Known = Annotated[Any, "sizes"]
# The same, with only numbers in it.
Numbers = Annotated[Any, "numbers"]


class Step(NamedTuple):
    """An ONNX node, apart from its inputs."""

    kind: str
    opset: int
    attributes: Mapping[str, Any]
    output_count: int = 1


class Converter:
    """`function(G, *inputs, **attributes)`, where an attribute's Literal lists its values."""

    def __init__(self, function: Callable[..., Any], alone: bool) -> None:
        self._function, self._signature = function, inspect.signature(function)
        # It loops or draws random numbers, so no Plan can hold an `_onnx` node of it.
        self.alone = alone
        parameters = list(self._signature.parameters.values())[1:]
        self._known = {x.name: x.annotation for x in parameters if x.annotation in (Known, Numbers)}
        self.known_positions = [i for i, x in enumerate(parameters) if x.name in self._known]

    def bound(self, step: Step, *arguments: Any) -> inspect.BoundArguments:
        try:
            bound = self._signature.bind(*arguments, **step.attributes)
        except TypeError as error:
            raise Inexpressible(f"remx does not know this form of it ({error})") from None
        for name, value in step.attributes.items():
            kind = getattr(self._signature.parameters.get(name), "annotation", None)
            if typing.get_origin(kind) is Literal and value not in typing.get_args(kind):
                raise Inexpressible(f"remx has no equivalent of {name}={value!r}")
        return bound

    def __call__(self, G: Folder, step: Step, inputs: Sequence[Traced | None]) -> list[Traced]:
        bound = self.bound(step, G, *inputs)
        for name, kind in self._known.items():
            if (given := bound.arguments.get(name)) is not None:
                array = G.contents(given) if isinstance(given, Traced) else np.asarray(given)
                if kind == Numbers and array.dtype == object:
                    if is_open(array.tolist()):
                        raise Deferred
                    array = np.array(exact(array.tolist()), given.dtype)
                bound.arguments[name] = array
        G.opset, G.output_count = step.opset, step.output_count
        G.input_dtypes = [None if x is None else x.dtype for x in inputs]
        results = as_list(self._function(*bound.args, **bound.kwargs))
        if len(results) < step.output_count:
            raise Inexpressible(f"remx has no equivalent of its output {len(results)}")
        return results[: step.output_count]


_converters: dict[str, Converter] = {}


def converts(*kinds: str, alone: bool = False) -> Callable[[Callable[..., Any]], Any]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        _converters.update(dict.fromkeys(kinds, Converter(function, alone)))
        return function

    return register


def converters() -> Mapping[str, Converter]:
    """They are loaded late, since most symbols need none."""
    importlib.import_module("remx.formats.onnx.from_onnx")
    return _converters
