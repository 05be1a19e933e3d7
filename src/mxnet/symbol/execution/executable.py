"""What an Executor runs: a symbol's compiled functions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mxnet.ndarray import NDArray
from mxnet.symbol.base import SymbolBase
from mxnet.symbol.inference import Interface
from mxnet.symbol.lowering import lower
from remx.core.cache import LRU, cached_property
from remx.core.sizes.guarded import AnyShapes, formula, trace_of
from remx.core.sizes.symbols import symbols_in
from remx.core.sizes.trace import Sizes
from remx.core.types import PartialType, Shape, TensorType, is_known
from remx.graph.differentiate import trace_pullback
from remx.graph.ir import Value
from remx.graph.op import Mode
from remx.graph.program import Program
from remx.runtime.compiled import CompiledFunction
from remx.runtime.state import state

Types = dict[Value, PartialType]


def _is_dynamic(program: Program) -> bool:
    return any(node.op.dynamic for node in program.graph.nodes)


class Executable:
    """A symbol as it was when bound. It holds no arrays, so reshaped executors share it."""

    def __init__(self, symbol: SymbolBase) -> None:
        self.symbol = symbol.__copy__()
        self.interface = Interface(self.symbol, state.mode.np_shape)
        program = self.interface.program
        self.is_dynamic = _is_dynamic(program)
        # Running the prediction again gives the same values and has no further effect.
        self.repeatable = not (program.seeds or program.updates or self.is_dynamic)
        # The positions of the inputs that are only labels of losses. Programs set them after they
        # have seen the outputs, since MXNet reads them in the backward pass.
        graph = program.graph
        self.labels = {
            position
            for position, value in enumerate(graph.inputs)
            if value not in self.interface.states
            and all(n.op.loss_head and n.inputs[0] is not value for n in graph.consumers[value])
        }
        self._functions: dict[bool, CompiledFunction] = {}
        self._inferences: LRU[AnyShapes[Callable[[Sizes], Types]]] = LRU(8)

    @cached_property
    def argument_names(self) -> list[str]:
        return [value.name for value in self.interface.arguments]

    @cached_property
    def state_names(self) -> list[str]:
        return [value.name for value in self.interface.states]

    def types_for(self, given: Mapping[Value, Shape | None], old: Sequence[TensorType]) -> Types:
        """The inputs' and outputs' types, with some shapes given and the dtypes of the `old` inputs."""
        interface, values = self.interface, tuple(given)
        kinds = [type_[1:] for type_ in old]

        def infer(shapes: list[Any]) -> Callable[[Sizes], Types]:
            others = (dict(zip(interface.variables.values(), part)) for part in zip(*kinds))
            types = interface.complete(dict(zip(values, shapes)), *others)
            varying = {value: type_ for value, type_ in types.items() if symbols_in(type_.shape)}
            found = formula(trace_of(shapes), list(varying.values()))
            return lambda sizes: types | dict(zip(varying, found(sizes)))

        shapes: list[Any] = list(given.values())
        # Users' own shape rules must get numbers.
        if self.is_dynamic or not all(map(is_known, shapes)):
            return infer(shapes)(())
        key = values, *map(len, shapes), *kinds
        if (inference := self._inferences.get(key)) is None:
            inference, bound = AnyShapes(infer), dict(zip(interface.variables.values(), old))
            pairs = [
                enumerate(zip(shape, bound[value].shape)) for value, shape in zip(values, shapes)
            ]
            inference.guess(
                shapes, {(i, axis) for i, x in enumerate(pairs) for axis, (a, b) in x if a != b}
            )
            self._inferences.put(key, inference)
        types_at, sizes = inference.find(shapes)
        return types_at(sizes)

    def function(self, training: bool) -> CompiledFunction:
        if training not in self._functions:
            interface = self.interface
            mode = Mode(training, interface.np_shape)
            differs = training and any(hasattr(n.op, "training") for n in interface.graph.nodes)
            program = lower(self.symbol, mode) if differs else interface.program
            self.is_dynamic |= _is_dynamic(program)  # SyncBatchNorm is, in training only
            self._functions[training] = CompiledFunction(program, range(len(interface.variables)))
        return self._functions[training]

    def ignores_gradient(self, position: int, inputs: Sequence[NDArray], result: NDArray) -> bool:
        """Whether an output is a loss, or a value such as an index that passes no gradient back."""
        interface = self.interface
        output = interface.outputs[position]
        node = interface.graph.producers.get(output)
        if node is None:
            return False
        if node.op.loss_head or result.tensor.type.dtype.kind in "iub":
            return True
        bound = list(zip(interface.variables.values(), inputs))
        shapes = interface.shapes({value: array.tensor.type.shape for value, array in bound})
        dtypes = interface.dtypes({value: array.tensor.type.dtype for value, array in bound})
        types: list[Any] = [(shapes[value], dtypes[value]) for value in node.inputs]
        if node.op.dynamic or not all(is_known(x[0]) and x[1] is not None for x in types):
            return False
        arrived = [value is output for value in node.outputs]
        pullback = trace_pullback(
            node.op, [TensorType(*x) for x in types], [True] * len(types), arrived
        )
        return len(types) + len(arrived) + arrived.index(True) not in pullback.operands
