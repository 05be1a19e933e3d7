"""Runs a block's graph on its parameters, with no work for each parameter at each call."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mxnet._operators.input_names import watched_input_names
from mxnet.context import Context
from mxnet.gluon.parameter import Parameter
from mxnet.gluon.parameter.changes import changes
from mxnet.ndarray import NDArray
from mxnet.ndarray.handles import with_handle
from mxnet.ndarray.wrapping import wrapper_for
from mxnet.symbol import Symbol
from mxnet.symbol.lowering import lower
from remx.core.cache import LRU
from remx.core.observers import Observer
from remx.diagnostics.monitors import NodeArrays, after_each_node
from remx.graph.op import Mode
from remx.runtime.branches import compile_function
from remx.runtime.compiled import BoundFunction, CompiledFunction
from remx.runtime.state import state

_CONTEXTS = 64


class CompiledGraph:
    """A symbol whose variables are each a block's argument or a parameter. Threads may share it."""

    def __init__(
        self, output: Symbol, argument_names: Sequence[str], params: Mapping[str, Parameter]
    ) -> None:
        self.output = output
        arguments = {name: index for index, name in enumerate(argument_names)}
        names = output.list_inputs()
        for name in names:
            if name not in arguments and name not in params:
                raise AssertionError(
                    f"the graph needs {name!r}, which is neither an input of the block nor a "
                    "parameter of it or of its children"
                )
        self.params = {i: params[n] for i, n in enumerate(names) if n not in arguments}
        # A subclass's `data` may give other values each time, as weight dropout does.
        self._weights = {i: p for i, p in self.params.items() if type(p).data is Parameter.data}
        # What each call supplies, in the graph's order: an argument's index, or such a parameter.
        self._supplied: list[Any] = [
            self.params.get(i) or arguments[n]
            for i, n in enumerate(names)
            if i not in self._weights
        ]
        self._input_count = len(names)
        self._functions: dict[Mode, CompiledFunction] = {}
        self._bound: LRU[tuple[object, BoundFunction]] = LRU(_CONTEXTS)

    def __call__(
        self,
        arguments: Sequence[NDArray],
        ctx: Context,
        hook: Callable[..., Any] | None,
        hook_inputs: bool,
    ) -> list[NDArray]:
        key = (ctx.device_typeid, ctx.device_id, state.mode)
        bound = self._bound.get(key)
        if bound is None or bound[0] is not changes.latest:
            bound = self._bound.put(key, (changes.latest, self._bind(ctx)))
        observer = None if hook is None else _observer(hook, hook_inputs, ctx)
        given = [arguments[x] if type(x) is int else x.data(ctx) for x in self._supplied]
        return bound[1](given, wrapper_for(ctx), state.recording, observer)

    def _bind(self, ctx: Context) -> BoundFunction:
        params = [self._weights.get(position) for position in range(self._input_count)]
        inputs = [None if param is None else param.data(ctx) for param in params]
        return (self._functions.get(state.mode) or self._compile(state.mode)).bind(inputs)

    def _compile(self, mode: Mode) -> CompiledFunction:
        function = compile_function(lower(self.output, mode), weights=self._weights.keys())
        return self._functions.setdefault(mode, function)


def _observer(hook: Callable[..., Any], with_inputs: bool, ctx: Context) -> Observer:
    wrap = wrapper_for(ctx)

    def show(arrays: NodeArrays) -> None:
        node, inputs, outputs = arrays
        op = node.op
        seen = list(zip(watched_input_names(op), inputs)) if with_inputs else []
        seen += zip(op.output_names()[: op.visible_outputs()], outputs)
        for role, array in seen:
            shown = with_handle(wrap(array.tensor, None))
            hook(f"{node.name}_{role}".encode(), op.title().encode(), shown)

    return after_each_node(show)
