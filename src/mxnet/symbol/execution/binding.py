"""Matches arrays to a symbol's variables, or allocates them, to make an Executor."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mxnet.context import Context
from mxnet.ndarray import NDArray
from mxnet.ndarray.dense import grad_request
from mxnet.symbol.attributes import STORAGE_TYPES
from mxnet.symbol.base import SymbolBase
from mxnet.symbol.composition import abridged
from mxnet.symbol.execution.arrays import new_array, reused
from mxnet.symbol.execution.executable import Executable
from mxnet.symbol.execution.executor import Executor
from mxnet.symbol.inference import given_shape
from remx.core.collector import collector_paused
from remx.core.dtypes import as_dtype
from remx.core.errors import MXNetError, MXNetValueError
from remx.core.types import DENSE, PartialType, TensorType
from remx.graph.gradient_storage import infer_gradient_stypes, is_all_dense
from remx.graph.inference import infer_stypes
from remx.graph.ir import Value
from remx.runtime.autograd.tape import GradRequest

Groups = Mapping[str, Context] | None


class Sharing(NamedTuple):
    """Where `simple_bind` looks for arrays before it allocates them."""

    executor: Executor | None
    names: frozenset[str]
    buffer: dict[str, NDArray] | None


@collector_paused()
def bind(
    symbol: SymbolBase,
    ctx: Context,
    args: Any,
    args_grad: Any,
    grad_req: Any,
    aux_states: Any,
    group2ctx: Groups,
    shared_exec: Executor | None,
) -> Executor:
    # `shared_exec` only offers working memory, and all executors take theirs from one pool.
    _check_placement(ctx, group2ctx, shared_exec)
    executable = Executable(symbol)
    interface = executable.interface
    arguments = _matched("args", args, interface.arguments)
    states = _matched("aux_states", [] if aux_states is None else aux_states, interface.states)
    gradients = None
    if args_grad is not None:
        gradients = _matched("args_grad", args_grad, interface.arguments, optional=True)
    requests = _requests(grad_req, interface.arguments)
    places = _output_contexts(symbol, ctx, group2ctx)
    return Executor(executable, ctx, arguments, gradients, requests, states, None, places)


@collector_paused()
def simple_bind(
    symbol: SymbolBase,
    ctx: Context,
    grad_req: Any,
    shapes: Mapping[str, Any],
    dtypes: Mapping[str, Any] | None,
    stypes: Mapping[str, str] | None,
    group2ctx: Groups,
    sharing: Sharing,
) -> Executor:
    _check_placement(ctx, group2ctx, sharing.executor)
    for name, stype in (stypes or {}).items():
        if stype not in STORAGE_TYPES:
            raise MXNetValueError(
                f"the storage of {name} must be in {STORAGE_TYPES}, not {stype!r}"
            )
    executable = Executable(symbol)
    interface = executable.interface
    requests = _requests(grad_req, interface.arguments)
    # Names that the symbol lacks are passed over: programs give a label's shape to a cut network.
    types = interface.complete(
        {
            v: given_shape(v.name, x, interface.np_shape)
            for v, x in interface.by_name(shapes).items()
        },
        {value: as_dtype(dtype) for value, dtype in interface.by_name(dtypes or {}).items()},
        interface.by_name(stypes or {}),
    )
    contexts = {
        value: (group2ctx or {}).get(node.attrs.get("__ctx_group__", ""), ctx)
        for node, value in interface.variables.items()
    }
    allocator = _Allocator(types, contexts, sharing)
    arguments = list(map(allocator.argument, interface.arguments))
    stored = {value: types[value].stype or DENSE for value in interface.variables.values()}
    graph, found = interface.graph, infer_stypes(interface.graph, stored)
    reached = {} if is_all_dense(graph, found) else infer_gradient_stypes(graph, found)
    gradient_types = {
        value: types[value]._replace(stype=reached.get(value, stype))
        for value, stype in stored.items()
    }
    for_gradients = _Allocator(gradient_types, contexts, sharing)
    gradients = [
        None if request == "null" else for_gradients.gradient(value)
        for value, request in zip(interface.arguments, requests)
    ]
    states = list(map(allocator.state, interface.states))
    places = _output_contexts(symbol, ctx, group2ctx)
    return Executor(executable, ctx, arguments, gradients, requests, states, types, places)


def _output_contexts(symbol: SymbolBase, ctx: Context, group2ctx: Groups) -> list[Context] | None:
    """An operator outside every group runs where its first input is."""
    if not group2ctx:
        return None
    places = []
    for node, _ in symbol._heads:
        while node.attrs.get("__ctx_group__") not in group2ctx and node.inputs:
            node = node.inputs[0][0]
        places.append(group2ctx.get(node.attrs.get("__ctx_group__", ""), ctx))
    return places


class _Allocator:
    def __init__(
        self,
        types: Mapping[Value, PartialType],
        contexts: Mapping[Value, Context],
        sharing: Sharing,
    ) -> None:
        self.types, self.contexts, self.sharing = types, contexts, sharing
        # Variables of one name are one array.
        self.made: dict[str, NDArray] = {}

    def argument(self, value: Value) -> NDArray:
        executor, names, buffer = self.sharing
        if value.name not in names:
            return self._new(value, value.name, buffer)
        return self._shared(value, value.name, executor.arg_dict if executor else {})

    def gradient(self, value: Value) -> NDArray:
        executor, names, buffer = self.sharing
        key = f"grad of {value.name}"
        if value.name not in names:
            return self._new(value, key, buffer)
        return self._shared(value, key, executor.grad_dict if executor else {})

    def state(self, value: Value) -> NDArray:
        executor = self.sharing.executor
        return self._shared(value, value.name, executor.aux_dict if executor else {})

    def _shared(self, value: Value, key: str, arrays: Mapping[str, NDArray | None]) -> NDArray:
        array = arrays.get(value.name)
        if array is None:
            return self._new(value, key, None)
        if array.tensor.type[:2] != self.types[value][:2]:
            raise MXNetError(
                f"simple_bind: {key} must be {self.types[value]}, "
                f"but shared_exec has {array.tensor.type}"
            )
        return array

    def _new(self, value: Value, key: str, buffer: dict[str, NDArray] | None) -> NDArray:
        if key not in self.made:
            type_: Any = self.types[value]
            array = reused(buffer.get(key), TensorType(*type_)) if buffer else None
            if array is None:
                array = new_array(type_, self.contexts[value])
                if buffer is not None:
                    buffer[key] = array
            self.made[key] = array
        return self.made[key]


def _check_placement(ctx: Any, group2ctx: Groups, shared_exec: Any) -> None:
    for context in (ctx, *(group2ctx or {}).values()):
        if not isinstance(context, Context):
            raise TypeError(f"a symbol is bound to a Context such as mx.cpu(), not {context!r}")
    if shared_exec is not None and not isinstance(shared_exec, Executor):
        raise TypeError(f"shared_exec must be an Executor, not {type(shared_exec).__name__}")


def _matched(
    what: str, given: Any, variables: Sequence[Value], optional: bool = False
) -> list[Any]:
    """An array for each variable, from a list or a dict."""
    names = [value.name for value in variables]
    if isinstance(given, Mapping):
        missing = [name for name in names if name not in given]
        if missing and not optional:
            raise MXNetValueError(f"bind: {what} lacks {abridged(missing)}")
        arrays = [given.get(name) for name in names]
    elif isinstance(given, list | tuple):
        if len(given) != len(names):
            raise MXNetValueError(
                f"bind: {what} has {len(given)} arrays, but must have {abridged(names)}"
            )
        arrays = list(given)
    else:
        raise TypeError(f"bind: {what} must be a list or a dict, not {type(given).__name__}")
    for name, array in zip(names, arrays):
        if not isinstance(array, NDArray) and not (optional and array is None):
            raise TypeError(
                f"bind: {name} in {what} must be an NDArray, not {type(array).__name__}"
            )
    return arrays


def _requests(grad_req: Any, arguments: Sequence[Value]) -> list[GradRequest]:
    requests: list[Any]
    if isinstance(grad_req, Mapping):
        requests = [grad_req.get(value.name, "null") for value in arguments]
    elif isinstance(grad_req, list | tuple):
        requests = list(grad_req)
        if len(requests) != len(arguments):
            raise MXNetValueError(f"grad_req has {len(requests)} entries, not {len(arguments)}")
    else:
        requests = ["null" if grad_req is None else grad_req] * len(arguments)
    return list(map(grad_request, requests))
