"""The operator that stands for an ONNX node until its inputs' shapes are known."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.core.cache import cached_property
from remx.core.dtypes import DType, is_floating
from remx.core.errors import MXNetError, located
from remx.core.types import Shape, TensorType, is_known
from remx.formats.onnx.importing.bodies import Body
from remx.formats.onnx.importing.converters import Step, converters
from remx.formats.onnx.importing.emitters import Expander, Runner
from remx.formats.onnx.importing.programs import Line, as_text, parsed
from remx.graph.attributes import Ints
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.graph.rules import TypeChecker, place
from remx.runtime.array import Array, read_ordered
from remx.runtime.autograd.tape import live_entry
from remx.runtime.eager.dispatch import EagerEmitter, Temporary
from remx.runtime.procedure import Procedure, tied_to


class OnnxNode(Procedure):
    """A composition, unless the data decide its shapes or its course: then it runs alone.

    A result whose rank was unknown at import has its true rank in every mode.
    """

    names = ("_onnx",)
    variadic = "num_args"
    num_args: int
    program: str
    # As they were at import.
    input_dtypes: tuple[DType, ...]
    output_dtypes: tuple[DType, ...]
    # Those of rank 0 that have the shape (1,) in the symbol. An input may have either shape.
    scalar_inputs: Ints = ()
    scalar_outputs: Ints = ()
    subgraphs: str = "[]"
    training: bool = False

    own_dtype = property(lambda self: self.input_names())

    def __init__(self, np_shape: bool = True, **values: Any) -> None:
        super().__init__(True, **values)

    @cached_property
    def lines(self) -> list[Line]:
        return parsed(self.program)

    @cached_property
    def bodies(self) -> list[Body]:
        return [Body(json.dumps(x), self.training) for x in json.loads(self.subgraphs)]

    def check(self) -> None:
        count = self.num_args
        try:
            for step, inputs in self.lines:
                converters()[step.kind].bound(step, None, *inputs)
                if not all(i is None or 0 <= i < count for i in inputs):
                    raise ValueError("a node reads what nothing gives")
                count += step.output_count
            counts = self.num_args, self.lines[-1].step.output_count
            if counts != (len(self.input_dtypes), len(self.output_dtypes)):
                raise ValueError("it does not match the dtypes")
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise MXNetError(f"its program cannot be read: {error!r}") from None
        self._is_valid = True

    def __repr__(self) -> str:
        return f"ONNX's {self.lines[-1].step.kind}" if "_is_valid" in vars(self) else self.title()

    def output_names(self) -> tuple[str, ...]:
        count = len(self.output_dtypes)
        return ("output",) if count == 1 else tuple(f"output{i}" for i in range(count))

    @cached_property
    def dynamic(self) -> bool:  # type: ignore[override]
        step, inputs = self.lines[-1]
        converter = converters()[step.kind]
        read = [x for i, x in enumerate(inputs) if i in converter.known_positions and x is not None]
        reads_data = any(position < self.num_args for position in read)
        return converter.alone or reads_data or not all(x.fits_in_plan for x in self.bodies)

    @cached_property
    def auxiliary(self) -> tuple[str, ...]:  # type: ignore[override]
        inputs = self.lines[-1].inputs  # they end with what the bodies capture
        return tuple(f"arg{inputs[i]}" for body in self.bodies for i in body.states())

    def _recast(self, dtypes: Sequence[Any]) -> dict[DType, DType]:
        """A model may have been cast to another floating dtype since it was imported."""
        pairs = zip(self.input_dtypes, dtypes)
        return {a: b for a, b in pairs if b is not None and is_floating(a) and is_floating(b)}

    def dtypes(self, shared: None, *inputs: DType | None) -> Any:  # type: ignore[override]
        recast = self._recast(inputs)
        return [recast.get(dtype, dtype) for dtype in self.output_dtypes]

    def shapes(self, *inputs: Shape) -> Any:
        if self.dynamic or not all(map(is_known, inputs)):
            return None
        F = TypeChecker()
        operands = [Operand(F, None, TensorType(*x)) for x in zip(inputs, self.input_dtypes)]
        return [x.shape for x in self.expand(F, *operands)]

    def expand(self, F: Emitter, *inputs: Operand) -> list[Operand]:
        return self._converted(Expander, F, inputs)

    def run(self, inputs: Sequence[Array], recording: bool, node: str) -> Sequence[Array]:
        if self._is_plain_if and not recording and inputs[0].tensor.type.size == 1:
            return self._run_branch(inputs)
        F = EagerEmitter(recording)
        operands = [F.operand(x.tensor, live_entry(x)) for x in inputs]
        try:
            results = self._converted(Runner, F, operands)
        except MXNetError as error:
            raise located(error, place(self, [x.type for x in operands], node)) from None
        is_new = [isinstance(x.payload, Temporary) or x not in operands for x in results]
        arrays = [(x if new else F._copy(x)).payload for x, new in zip(results, is_new)]
        return tied_to(arrays, inputs) if recording else arrays

    @cached_property
    def _is_plain_if(self) -> bool:
        """Whether a branch takes the inputs after the condition, and gives the results, as they are."""
        step, sources = self.lines[0]
        is_direct = step.kind == "If" and list(sources) == list(range(self.num_args))
        return is_direct and not any(self.scalar_inputs) and not self.scalar_outputs

    @cached_property
    def is_branch(self) -> bool:  # type: ignore[override]
        return self._is_plain_if and all(body.fits_in_plan for body in self.bodies)

    def branch(self, condition: bool) -> Op:
        step, sources = self.lines[0]
        known = Line(Step("Constant", step.opset, {"value": np.array(condition)}), [])
        program = as_text([known, Line(step, [self.num_args, *sources[1:]])])
        # `replace` would also copy what was worked out from the old program.
        values: dict[str, Any] = {name: getattr(self, name) for name in self.attributes()}
        values.update(program=program, bodies=self.bodies)
        return OnnxNode(**values)

    def _run_branch(self, inputs: Sequence[Array]) -> Sequence[Array]:
        """A small model may be one If, and then the converter would take longer than its branch."""
        condition = read_ordered(inputs[0].tensor).item()
        body = self.lines[0].step.attributes["then_branch" if condition else "else_branch"]
        return self.bodies[body].function(inputs[1:], Array, False)

    def _converted(self, kind: type[Expander], F: Emitter, inputs: Sequence[Operand]) -> Any:
        G, recast = kind(F, self.bodies), self._recast([x.dtype for x in inputs])
        values = [
            G.traced(x.reshape(()) if i in self.scalar_inputs else x) for i, x in enumerate(inputs)
        ]
        table = converters()
        for step, sources in self.lines:
            given: list[Any] = [None if i is None else values[i] for i in sources]
            if step is self.lines[-1].step:
                for i, x in enumerate(given):
                    if x is not None and i not in table[step.kind].known_positions:
                        given[i] = x if x.value is None else x.astype(recast.get(x.dtype, x.dtype))
            try:
                values += table[step.kind](G, step, given)
            except (ValueError, IndexError, ZeroDivisionError) as error:
                raise MXNetError(str(error)) from error
        results = enumerate(values[-len(self.output_dtypes) :])
        return [G.operand(x.reshape((1,)) if i in self.scalar_outputs else x) for i, x in results]
