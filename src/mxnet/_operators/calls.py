"""How an operator is called from Python: its signature, and what each argument means."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any

from mxnet.base import _Null
from remx.core.errors import MXNetTypeError
from remx.core.notices import warn_once
from remx.graph.op import REQUIRED, Op


class ArgumentError(MXNetTypeError, AssertionError):
    """An argument of the wrong kind. MXNet programs catch it as any of the three."""


class CallForm:
    """The parameters of one operator: its inputs, then its attributes, then `options`.

    `kind` is NDArray or Symbol. `options` are the front end's own parameters, such as "name".
    """

    def __init__(self, definition: type[Op], kind: type, options: Sequence[str]) -> None:
        self.definition, self.kind, self.options = definition, kind, tuple(options)
        self.attributes = definition.attributes()
        self.inputs = () if definition.variadic else definition.inputs
        self.parameters = (*self.inputs, *self.attributes, *self.options)

    def split(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        """A call's inputs by name and in order, its attributes, and its options.

        Whatever is absent, or given as "not given", is left out. Attribute values are not parsed,
        and unknown keywords count as attributes, for `Op.parse` to judge.
        """
        counter = self.definition.variadic
        if counter:
            given = dict(kwargs)
            inputs = {f"arg{i}": x for i, x in enumerate(x for x in args if x is not None)}
            named = [name for name, value in given.items() if self._is_input(name, value)]
            inputs.update((name, given.pop(name)) for name in sorted(named, key=self._rank))
            # The updates of many weights count the weights, not the inputs.
            given.setdefault(counter, getattr(self.definition, "count_for", int)(len(inputs)))
        else:
            given = self._by_name(args, kwargs)
            inputs = {n: x for n in self.inputs if (x := given.pop(n, None)) is not None}
        for name, value in inputs.items():
            if not isinstance(value, self.kind):
                raise ArgumentError(
                    f"{self.definition.title()}: the input {name} must have the type "
                    f"{self.kind.__name__}, not {type(value).__name__}"
                )
        for name in [n for n, x in given.items() if self._is_input(n, x)]:
            if name not in self.attributes:
                complaint = f"{self.definition.title()} has no input {name}"
                if self.inputs:  # it may be one of them, misspelt
                    raise ArgumentError(f"{complaint}; it takes {', '.join(self.parameters)}")
                warn_once(f"{complaint}, so it has no effect")
                del given[name]
        options = {n: x for n in self.options if (x := given.pop(n, None)) is not None}
        attributes = {
            name: str(value) if name == "ctx" else value
            for name, value in given.items()
            if value is not _Null and not (value is None and name in ("ctx", "dtype"))
        }
        return inputs, attributes, options

    def _is_input(self, name: str, value: Any) -> bool:
        return isinstance(value, self.kind) and name not in self.options

    def _rank(self, name: str) -> int:
        """Orders the inputs that a variadic operator gets by keyword."""
        declared = self.definition.inputs
        if name in declared:
            return declared.index(name)
        return int(name[3:]) if name.startswith("arg") and name[3:].isdigit() else len(declared)

    def _by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        given = dict(zip(self.parameters, args))
        given.update(kwargs)
        if len(given) < len(args) + len(kwargs):
            twice = [name for name in self.parameters[: len(args)] if name in kwargs]
            fault = f"got two values for {twice[0]}" if twice else "got too many arguments"
            raise MXNetTypeError(
                f"{self.definition.title()} {fault}; it takes {', '.join(self.parameters)}"
            )
        return given

    def describe(self, function: Callable[..., Any], name: str) -> Callable[..., Any]:
        """Give the function that calls the operator its name, signature and docstring."""
        function.__name__ = function.__qualname__ = name
        function.__doc__ = self._docstring()
        # The type stubs are generated from `_form`.
        vars(function).update(__signature__=self._signature(), _form=self)
        return function

    def _signature(self) -> inspect.Signature:
        variadic = self.definition.variadic
        style = Parameter.KEYWORD_ONLY if variadic else Parameter.POSITIONAL_OR_KEYWORD
        parameters = [Parameter("data", Parameter.VAR_POSITIONAL)] if variadic else []
        parameters += [
            Parameter(name, style, default=_Null if name in self.attributes else None)
            for name in self.parameters
        ]
        return inspect.Signature([*parameters, Parameter("kwargs", Parameter.VAR_KEYWORD)])

    def _docstring(self) -> str:
        lines = [f"{name} : {self.kind.__name__}" for name in self.inputs or ()]
        if self.definition.variadic:
            lines.append(f"*data : {self.kind.__name__}")
        for name, attribute in self.attributes.items():
            if name != self.definition.variadic:
                default = attribute.default
                note = "required" if default is REQUIRED else f"default {default!r}"
                lines.append(f"{name} : {attribute.expects}, {note}")
        summary = inspect.getdoc(self.definition) or ""
        return "\n".join([summary, "", "Parameters", "-" * 10, *lines])
