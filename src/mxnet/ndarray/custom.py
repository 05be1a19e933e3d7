"""The `Custom` operator, whose rules and computation are a registered CustomOpProp's."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from mxnet._operators.custom import registered, sorted_arguments
from mxnet._operators.numpy_fallbacks import stand_in
from mxnet.context import current_context
from mxnet.ndarray.dense import NDArray
from mxnet.ndarray.recording import Scope
from mxnet.ndarray.utils import zeros
from mxnet.ndarray.wrapping import delivered, placement_for, wrapper_for
from mxnet.util import _as_chosen, is_np_array
from remx.core.dtypes import DType, as_dtype, float32
from remx.core.errors import MXNetError
from remx.core.observers import observed
from remx.core.types import DENSE, UNKNOWN, Implied, Shape, Shapes, TensorType, is_known
from remx.graph.differentiate import Gradients
from remx.graph.gradient_storage import gradient_stypes
from remx.graph.op import Mode
from remx.graph.rules import output_types
from remx.runtime.array import Array
from remx.runtime.autograd.tape import TapeNode, live_entry
from remx.runtime.copy_on_write import as_held, hold
from remx.runtime.events import CustomCall
from remx.runtime.procedure import Procedure, recall, with_memory
from remx.runtime.state import state

_PREDICTING = Mode()


@contextmanager
def _users_code(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise MXNetError(f"{what} raised {type(error).__name__}: {error}") from error


class Custom(Procedure):
    """Runs the Python operator that is registered as `op_type`."""

    names = ("Custom",)
    op_type: str
    prop: Any
    training: bool = False

    __hash__, __eq__ = object.__hash__, object.__eq__

    @classmethod
    def parse(cls, given: Mapping[str, Any], mode: Mode = _PREDICTING) -> Any:
        options = {key: str(value) for key, value in given.items()}
        if "op_type" not in options:
            raise MXNetError("Custom needs op_type, the name under which it was registered")
        name = options.pop("op_type")
        if built_in := stand_in(name, options, mode):
            return built_in
        kind = registered(name)
        with _users_code(f"Custom({name}): {kind.__name__}()"):
            prop = kind(**options)
        fields = {"op_type": name, "prop": prop, "training": mode.training}
        return cls(np_shape=mode.np_shape, **fields)  # type: ignore[call-arg]

    def in_mode(self, mode: Mode) -> "Custom":
        """Training and prediction share the user's CustomOpProp."""
        return self.replace(training=mode.training, np_shape=mode.np_shape)

    def __repr__(self) -> str:
        return f"Custom({self.op_type})"

    @property
    def auxiliary(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.prop.list_auxiliary_states())

    @property
    def own_dtype(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.input_names()

    @property
    def loss_head(self) -> bool:  # type: ignore[override]
        return not getattr(self.prop, "need_top_grad_", True)

    @property
    def argument_count(self) -> int:
        return len(self.prop.list_arguments())

    def input_names(self) -> tuple[str, ...]:
        return (*self.prop.list_arguments(), *self.auxiliary)

    def output_names(self) -> tuple[str, ...]:
        return tuple(self.prop.list_outputs())

    def _ask(self, rule: str, given: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """A rule's answer for the arguments and states, and for the outputs."""
        with _users_code(f"{self}: {rule}"):
            arguments, outputs, *rest = getattr(self.prop, rule)(list(given[: self.argument_count]))
        inputs = [*arguments, *(rest[0] if rest else ())]
        if len(arguments) != self.argument_count or len(outputs) != len(self.output_names()):
            raise MXNetError(f"{rule} must answer for each argument and for each output")
        return inputs, list(outputs)

    def _ask_shapes(self, shapes: Shapes) -> list[list[Shape | None]]:
        unknown = -1 if self.np_shape else 0
        given = [[unknown if d is UNKNOWN else d for d in shape or ()] for shape in shapes]

        def read(shape: Any) -> Shape | None:
            if shape is None or not (len(shape) or self.np_shape):
                return None
            return tuple(UNKNOWN if dim == unknown else int(dim) for dim in shape)

        return [list(map(read, answer)) for answer in self._ask("infer_shape", given)]

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        try:
            found = self._ask_shapes(inputs)[0]
        except MXNetError:
            if all(map(is_known, inputs[: self.argument_count])):
                raise
            return {}  # users' rules seldom allow for what is not known yet
        pairs = zip(self.input_names(), found, inputs)
        return {name: shape for name, shape, given in pairs if shape or given is not None}

    def shapes(self, *inputs: Shape) -> Any:
        return self._ask_shapes(inputs)[1] if all(map(is_known, inputs)) else None

    def dtypes(self, shared: None, *inputs: DType | None) -> Any:  # type: ignore[override]
        if inputs and inputs[0] is None:
            return None
        first = inputs[0] if inputs else float32
        given = [(first if dtype is None else dtype).type for dtype in inputs]  # type: ignore[union-attr]
        return list(map(as_dtype, self._ask("infer_type", given)[1]))

    def stypes(self, *inputs: str) -> list[str]:
        return self._ask("infer_storage_type", inputs)[1]

    def stypes_of_gradients(self, heads: Sequence[str], inputs: Sequence[str]) -> list[str]:
        """One for each argument."""
        arguments, states = inputs[: self.argument_count], inputs[self.argument_count :]
        groups = heads, arguments, self.stypes(*inputs), arguments, states
        with _users_code(f"{self}: infer_storage_type_backward"):
            return list(self.prop.infer_storage_type_backward(*map(list, groups))[3])

    def _create(self, types: Sequence[TensorType]) -> Any:
        arguments = types[: self.argument_count]
        shapes, dtypes = [list(t.shape) for t in arguments], [t.dtype.type for t in arguments]
        with _users_code(f"{self}: create_operator"), Scope(False, False):
            return self.prop.create_operator(current_context(), shapes, dtypes)

    def run(self, inputs: Sequence[Array], recording: bool, node: str) -> list[Array]:
        types = tuple(array.tensor.type for array in inputs)
        results = output_types(self, types)
        instance = recall((node, self.op_type), types, lambda: self._create(types))
        call = _Call(self, instance, [live_entry(x) for x in inputs[: self.argument_count]])
        forward = observed(CustomCall(self.op_type), call.forward)
        # What the user's code calls is no part of the executor.
        outputs = with_memory(None, lambda: forward(inputs, results))
        recorded = recording and any(call.parents)
        if recorded:
            call.keep()
        return [Array(x.tensor, (call, i) if recorded else None) for i, x in enumerate(outputs)]


@gradient_stypes.register(Custom)
def _as_declared(op: Custom, heads: Sequence[str], inputs: Sequence[str]) -> list[str]:
    try:
        found = op.stypes_of_gradients(heads, inputs)
    except MXNetError:  # which matters only to a backward pass, and comes again there
        found = []
    return [*found, *[DENSE] * len(inputs)][: len(inputs)]


def _zeros(type_: TensorType) -> Any:
    if not isinstance(type_, TensorType):
        raise MXNetError(f"a custom operator's rules leave the type {type_} incomplete")
    return _as_chosen(zeros(type_.shape, dtype=type_.dtype, stype=type_.stype))


class _Call(TapeNode):
    """One forward call, and the user's operator object for its backward call."""

    def __init__(self, op: Custom, instance: Any, parents: list[Any]) -> None:
        super().__init__(parents, len(op.output_names()))
        self.op, self.instance, self.needs_no_head = op, instance, op.loss_head
        self.ctx = current_context()

    def forward(self, inputs: Sequence[Array], results: Sequence[TensorType]) -> list[Any]:
        op, wrap = self.op, wrapper_for(self.ctx, is_np_array())
        arrays = [wrap(array.tensor, None) for array in inputs]
        self.data, self.states = arrays[: op.argument_count], arrays[op.argument_count :]
        with Scope(False, op.training):
            self.outputs = list(map(_zeros, results))
            with _users_code(f"{op}: forward"):
                self.instance.forward(
                    is_train=op.training,
                    req=["write"] * len(results),
                    in_data=list(self.data),
                    out_data=list(self.outputs),
                    aux=list(self.states),
                )
                for output in self.outputs:
                    output.wait_to_read()
        for array, auxiliary in zip(inputs[op.argument_count :], self.states):
            array.tensor = auxiliary.tensor
        return self.outputs

    def keep(self) -> None:
        """Holds the arguments and outputs. Auxiliary states are shared with later calls."""
        self.values = [array.tensor for array in (*self.data, *self.outputs)]
        self.holds = hold(self.values)

    def backward(self, F: Any, heads: Gradients, wanted: Sequence[bool]) -> Gradients:
        if F.recording:
            raise MXNetError(f"{self.op} cannot be differentiated twice")
        event = CustomCall(self.op.op_type, is_gradient=True)
        return observed(event, self._run_backward)(F, heads, wanted)

    def _run_backward(self, F: Any, heads: Gradients, wanted: Sequence[bool]) -> Gradients:
        wrap = wrapper_for(self.ctx, is_np_array())
        with self.ctx, Scope(False, self.op.training):
            # The operator may have kept these very arrays, and may write to them.
            held = as_held(self.values, self.holds)
            for array, now, old in zip((*self.data, *self.outputs), self.values, held):
                array.tensor = now if old is now else wrap(old, None).copy().tensor
            given = [
                _zeros(output.tensor.type._replace(stype=DENSE))
                if head is None
                else wrap(head.payload.tensor, None).copy()
                for head, output in zip(heads, self.outputs)
            ]
            stypes = self.op.stypes_of_gradients(
                [x.stype for x in given], [x.stype for x in (*self.data, *self.states)]
            )
            with _users_code(f"{self.op}: backward"):
                found = [_zeros(x.tensor.type._replace(stype=s)) for x, s in zip(self.data, stypes)]
                self.instance.backward(
                    req=["write" if flag else "null" for flag in wanted],
                    out_grad=given,
                    in_data=list(self.data),
                    out_data=list(self.outputs),
                    in_grad=list(found),
                    aux=list(self.states),
                )
        return [F.operand(x.tensor) if flag else None for x, flag in zip(found, wanted)]

    def release(self) -> None:
        super().release()
        self.instance = None
        self.data = self.outputs = self.states = []


def on_arrays(*args: Any, out: Any = None, name: str | None = None, **kwargs: Any) -> Any:
    """Runs the Python operator that `mx.operator.register` knows as `op_type`.

    Arrays are its arguments and then its auxiliary states. Other keywords reach its CustomOpProp
    as strings.
    """
    named, options = sorted_arguments(NDArray, kwargs)
    op = Custom.parse(options, state.mode)
    roles = op.input_names()
    inputs = [*args, *(named.pop(role) for role in roles[len(args) :] if role in named)]
    if named or len(inputs) != len(roles) or not all(isinstance(x, NDArray) for x in inputs):
        raise MXNetError(f"{op} takes the arrays {', '.join(roles) or '(none)'}")
    placement = inputs[0]._placement if inputs else placement_for(None)
    with placement.ctx:
        outputs = op.run(inputs, state.recording, "")
    results = [placement.wrap(x.tensor, x.tape_entry) for x in outputs]
    return delivered(results, out)
