"""Automatic differentiation: record a computation, then go backward through it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from mxnet._operators.calls import ArgumentError
from mxnet.ndarray.dense import NDArray, grad_request
from mxnet.ndarray.recording import Scope, checked_arrays, checked_heads
from mxnet.ndarray.recording import backward as backward
from mxnet.ndarray.recording import set_recording as set_recording
from mxnet.ndarray.recording import set_training as set_training
from remx.core.errors import MXNetError
from remx.graph.differentiate import Gradients
from remx.runtime.autograd import backward as tape_walk
from remx.runtime.autograd.aliasing import forget_released_writes
from remx.runtime.autograd.tape import TapeNode, live_entry, mark_leaf
from remx.runtime.copy_on_write import as_held, hold
from remx.runtime.state import state

if TYPE_CHECKING:
    from mxnet.symbol import Symbol

Arrays = NDArray | Sequence[NDArray]


def is_recording() -> bool:
    """Whether this thread's operators are being recorded."""
    return state.recording


def is_training() -> bool:
    """Whether operators such as Dropout and BatchNorm behave as in training."""
    return state.mode.training


def record(train_mode: bool = True) -> Scope:
    """A scope whose operators are recorded, so that their results can be differentiated."""
    return Scope(True, train_mode)


def pause(train_mode: bool = False) -> Scope:
    """A scope in which nothing is recorded."""
    return Scope(False, train_mode)


def train_mode() -> Scope:
    """A scope in which operators behave as in training. Recording is unaffected."""
    return Scope(None, True)


def predict_mode() -> Scope:
    """A scope in which operators behave as in prediction. Recording is unaffected."""
    return Scope(None, False)


def mark_variables(
    variables: Arrays, gradients: Arrays, grad_reqs: str | Sequence[str] = "write"
) -> None:
    """Have backward passes "write" or "add" each variable's gradient to an array, or not ("null")."""
    marked = checked_arrays(variables, "variables")
    buffers = checked_arrays(gradients, "gradients", len(marked))
    given = [grad_reqs] * len(marked) if isinstance(grad_reqs, str) else grad_reqs
    requests = list(map(grad_request, given))
    if len(requests) != len(marked):
        raise ArgumentError(f"{len(marked)} variables cannot have {len(requests)} grad_reqs")
    for variable, buffer, request in zip(marked, buffers, requests):
        if request != "null" and variable.shape != buffer.shape:
            raise MXNetError(
                f"a variable of shape {variable.shape} got a gradient of {buffer.shape}"
            )
    for variable, buffer, request in zip(marked, buffers, requests):
        mark_leaf(variable, buffer, request)


def grad(
    heads: Arrays,
    variables: Arrays,
    head_grads: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> list[NDArray]:
    """A list of each variable's gradient, as new arrays; no `grad` attribute changes.

    With `create_graph` they are recorded in turn, for higher orders, and the graph is retained.
    """
    wanted = checked_arrays(variables, "variables")
    retain = create_graph if retain_graph is None else retain_graph
    with Scope(create_graph, train_mode):
        found = tape_walk.gradients(*checked_heads(heads, head_grads), wanted, retain, create_graph)
    forget_released_writes()
    return [x._placement.wrap_result(g.tensor, g.tape_entry) for x, g in zip(wanted, found)]


def get_symbol(x: NDArray) -> "Symbol":
    """The recorded steps from the marked variables to `x`, until a backward pass releases them.

    Every other array that they read is a variable too. The names are var0, var1 and so on.
    """
    from mxnet.symbol.recorded import symbol_of  # programs of arrays alone never load symbols

    (array,) = checked_arrays([x], "the results to trace")
    return symbol_of(live_entry(array))


class Function:
    """A computation with a gradient of your own: subclass it, and define `forward` and `backward`.

    An instance keeps what one call saved, so it can be called only once.
    """

    _used = False
    saved_tensors: tuple[Any, ...] = ()

    def save_for_backward(self, *args: Any) -> None:
        """Keep values in `saved_tensors`."""
        self.saved_tensors = args

    def forward(self, *inputs: Any) -> Any:
        """An NDArray, or a tuple of them. Nothing that it does is recorded."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def backward(self, *output_grads: Any) -> Any:
        """The gradient of each input, given that of each output."""
        raise NotImplementedError(f"{type(self).__name__} must define backward")

    def __call__(self, *inputs: Any) -> Any:
        if self._used:
            raise ArgumentError(f"this {type(self).__name__} was called before; make another")
        self._used = True
        with Scope(False, None):
            returned = self.forward(*inputs)
        parents = [live_entry(x) if isinstance(x, NDArray) else None for x in inputs]
        if not state.recording or not any(parents):
            return returned
        outputs = checked_arrays(returned, f"the results of {type(self).__name__}.forward")
        node = _FunctionNode(self, parents, inputs, outputs)
        # New arrays, as an output may be an input, or be saved by the function that the node holds.
        results = [x._placement.wrap(x.tensor, (node, i)) for i, x in enumerate(outputs)]
        node.aliases = [(x, i) for i, x in enumerate(outputs) if live_entry(x) is None]
        if isinstance(returned, NDArray):
            return results[0]
        return results if isinstance(returned, list) else tuple(results)


class _FunctionNode(TapeNode):
    def __init__(
        self, function: Function, parents: list[Any], inputs: Sequence[Any], outputs: list[NDArray]
    ) -> None:
        super().__init__(parents, len(outputs))
        self.function: Any = function
        self.input_types = [x.tensor.type if isinstance(x, NDArray) else None for x in inputs]
        self.outputs = [(x.tensor.type, x._placement.wrap) for x in outputs]
        # The arrays that `forward` returned, and may have saved, with their positions.
        self.aliases: list[tuple[NDArray, int]] = []
        # Other arrays among the function's attributes may be state that it shares on purpose.
        own = set(map(id, (*inputs, *outputs)))
        saved = [*function.saved_tensors, *(x for x in vars(function).values() if id(x) in own)]
        self.saved = [(x, x.tensor) for x in saved if isinstance(x, NDArray)]
        self.holds = hold(tensor for _, tensor in self.saved)

    @contextmanager
    def _saved_as_they_were(self) -> Iterator[None]:
        """Has the function find copies of the old values in place of overwritten arrays."""
        old = as_held((tensor for _, tensor in self.saved), self.holds)
        twins = {
            id(x): x._placement.wrap(tensor, x.tape_entry).copy()
            for (x, _), tensor in zip(self.saved, old)
            if tensor is not x.tensor
        }
        attributes = vars(self.function)
        before = {name: value for name, value in attributes.items() if id(value) in twins}
        attributes.update({name: twins[id(value)] for name, value in before.items()})
        if twins:
            before["saved_tensors"] = saved = self.function.saved_tensors
            self.function.saved_tensors = tuple(twins.get(id(x), x) for x in saved)
        try:
            yield
        finally:
            attributes.update(before)

    def backward(self, F: Any, heads: Gradients, wanted: Sequence[bool]) -> Gradients:
        given = []
        for head, (type_, wrap) in zip(heads, self.outputs):
            # A copy, as the user's code may write to it while other nodes still need it.
            own = (F.constant(0, *type_[:2]) if head is None else F._copy(head)).payload
            given.append(wrap(own.tensor, own.tape_entry))
        # For a higher order, a saved output must lead back to the inputs.
        for array, position in self.aliases if F.recording else ():
            array.tape_entry = (self, position)
        try:
            with self._saved_as_they_were():
                returned = self.function.backward(*given)
        finally:
            for array, _ in self.aliases:
                array.tape_entry = None
        what = f"the results of {type(self.function).__name__}.backward"
        found = checked_arrays(returned, what, len(wanted), optional=True)
        gradients: Gradients = [None] * len(found)
        for position, (array, type_) in enumerate(zip(found, self.input_types)):
            if wanted[position] and array is not None and type_ is not None:
                if array.shape != type_.shape:
                    raise MXNetError(f"{what} must have shape {type_.shape}, not {array.shape}")
                gradients[position] = F.operand(array.tensor, live_entry(array)).astype(type_.dtype)
        return gradients

    def release(self) -> None:
        super().release()
        self.function, self.aliases, self.saved = None, [], []
