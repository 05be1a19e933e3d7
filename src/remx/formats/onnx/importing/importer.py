"""Walks an ONNX graph, and gathers all that keeps it from being imported."""

import contextlib
import math
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

from remx.core.dtypes import is_floating
from remx.core.errors import MXNetError
from remx.formats.models.symbol_json import DEEPEST_NESTING
from remx.formats.onnx import Inexpressible, library
from remx.formats.onnx.importing import codes, control_flow, schemas
from remx.formats.onnx.importing.converters import Step, converters
from remx.formats.onnx.importing.programs import Application
from remx.formats.onnx.importing.protos import array_of, attribute_value
from remx.formats.onnx.importing.recorder import Recorder
from remx.formats.onnx.importing.traced import MOST_SIZES, Deferred, Traced, is_open

# By name: a tensor, a function that reads a stored one, or LOST.
Scope = ChainMap[str, Any]
# What a refused node would have given.
LOST: Any = object()

_MEASURING = ("Shape", "Size")

# Given shapes, these give no more than a few shapes' worth, even where ranks are unknown.
_NOT_GROWING = {
    *("Cast", "Concat", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose"),
    *("Unsqueeze", "Abs", "Add", "Ceil", "Div", "Floor", "Max", "Min", "Mod", "Mul", "Neg", "Sqrt"),
    *("Sub", "And", "Equal", "Greater", "Less", "Not", "Or", "ReduceProd", "Where", *_MEASURING),
}
# Each reader of a size repeats the nodes behind it, so after so many it becomes data.
_LONGEST_DERIVATION = 128


def _identity(x: Traced | None) -> Hashable:
    """Exporters repeat a small constant for each reader. A vector of floats may be trained."""
    if x is None or not (x.is_constant and x.is_small) or (x.ndim and is_floating(x.dtype)):
        return id(x)
    return x.dtype, x.shape, x.value.tobytes()


class Importer:
    def __init__(self, model: Any, folder: Path) -> None:
        graph = model.graph
        stored = [x.output[0] for x in graph.node if x.op_type == "Constant" and x.output]
        self.G = Recorder([*stored, *(x.name for x in (*graph.input, *graph.initializer))])
        # For each thing that is refused and the cause, the nodes at which it was met.
        self.refusals: dict[tuple[str, str], list[str]] = {}
        self._folder, self._opset = folder, schemas.standard_opset(model)
        self._functions = {(x.domain, x.name, x.overload): x for x in model.functions}
        self._lengths: dict[int, tuple[Application, int]] = {}
        self._depth, self._coded_factors = 0, codes.coded_factors(graph)
        # The nodes so far of the graph that is being read, each with its results.
        self._seen: dict[Hashable, tuple[Application, list[Traced]]] = {}
        # The model's node whose function body is being read.
        self._caller: tuple[str, str] | None = None

    def results(self, graph: Any, scope: Scope, inputs: Sequence[Any] = ()) -> list[Any]:
        """The graph's outputs. `inputs` stand for a subgraph's own."""
        scope = scope.new_child({x.name: self._reader(x) for x in graph.initializer})
        scope.update(zip([x.name for x in graph.input], inputs))
        for sparse in graph.sparse_initializer:
            self.refuse(f"the weight {sparse.values.name!r}", "it is sparse")
            scope[sparse.values.name] = LOST
        outer, self._seen = self._seen, {}
        try:
            self._walk(graph.node, scope)
        finally:
            self._seen = outer
        return [self._found(scope, x.name, "the graph's outputs") for x in graph.output]

    def refuse(self, what: str, cause: object, node: str | None = None) -> None:
        self.refusals.setdefault((what, str(cause)), []).extend([] if node is None else [node])

    def _reader(self, tensor: Any) -> Callable[[], Any]:
        read: list[Any] = []

        def stored() -> Any:
            if not read:
                try:
                    read.append(self.G.array(array_of(tensor, self._folder)))
                    read[0].name = tensor.name
                    read[0].is_factor = tensor.name in self._coded_factors
                except Inexpressible as error:
                    self.refuse("a weight", error, tensor.name)
                    read.append(LOST)
            return read[0]

        return stored

    def _found(self, scope: Scope, name: str, reader: str) -> Any:
        if name not in scope:
            raise MXNetError(f"cannot import {reader}: nothing before gives {name!r}")
        return scope[name]() if callable(scope[name]) else scope[name]

    @contextlib.contextmanager
    def _nested(self) -> Iterator[None]:
        if self._depth > DEEPEST_NESTING:
            raise MXNetError(f"graphs and functions are nested more than {DEEPEST_NESTING} deep")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def _walk(self, nodes: Sequence[Any], scope: Scope) -> None:
        with self._nested():
            for node in nodes:
                scope.update(zip(node.output, self._attempt(node, scope)))

    def _attempt(self, node: Any, scope: Scope) -> list[Any]:
        first = next(iter(node.output), "")
        if self._caller is None:
            self.G.scope = first
        kind, name = self._caller or (node.op_type, node.name or first)
        where = f"{kind} at node {name!r}"
        inputs = [self._found(scope, x, where) if x else None for x in node.input]
        try:
            return self._node(node, inputs, scope, (kind, name)) or [LOST] * len(node.output)
        except Inexpressible as error:
            part = f"it is written with {node.op_type}, and " * (kind != node.op_type)
            self.refuse(kind, f"{part}{error}", name)
            return [LOST] * len(node.output)
        except (MXNetError, ValueError, IndexError, ZeroDivisionError) as error:
            if str(error).startswith("cannot import"):  # a node in its subgraph
                raise
            raise MXNetError(f"cannot import {where}: {error}") from error

    def _node(self, node: Any, inputs: list[Any], scope: Scope, title: Any) -> list[Any] | None:
        """None if it reads what is lost."""
        if own := self._functions.get((node.domain, node.op_type, node.overload)):
            return self._call(
                library().FunctionProto.FromString(own.SerializeToString()), node, inputs
            )
        schema, is_lost = schemas.schema_of(node, self._opset), any(x is LOST for x in inputs)
        if node.op_type == "CastLike" and not is_lost:  # only the dtype of the second is read
            to = schemas.element_type(inputs.pop().dtype)
            node = library().helper.make_node("Cast", node.input[:1], node.output, to=to)
        if node.op_type in converters():
            attributes = {x.name: attribute_value(x, self._folder) for x in node.attribute}
            given = [i + 1 for i, name in enumerate(node.output) if name]
            count = len(node.output) if node.op_type == "Split" else max(given, default=1)
            step = Step(node.op_type, self._opset, attributes, count)
            if node.op_type in control_flow.KINDS:
                return control_flow.imported(self, step, inputs, scope, LOST)
            converters()[step.kind].bound(step, None, *inputs)
            return None if is_lost else self._once(node, Application(step, inputs))
        if not schemas.has_body(schema):
            raise Inexpressible("remx has no equivalent of it")
        if is_lost:
            return None
        caller, self._caller = self._caller, title
        try:
            return self._call(
                schemas.function_body(schema, node, self._opset, inputs), node, inputs
            )
        finally:
            self._caller = caller

    def _call(self, function: Any, node: Any, inputs: list[Any]) -> list[Any]:
        given = {x.name: x for x in (*function.attribute_proto, *node.attribute)}
        schemas.with_attributes(function.node, given)
        scope: Scope = ChainMap(dict.fromkeys(function.input) | dict(zip(function.input, inputs)))
        opset, self._opset = self._opset, schemas.standard_opset(function, self._opset)
        try:
            self._walk(function.node, scope)
        finally:
            self._opset = opset
        pairs = zip(function.output, node.output)
        return [outer and self._found(scope, inner, function.name) for inner, outer in pairs]

    def _once(self, node: Any, application: Application) -> list[Traced]:
        """Equal nodes share their results. Each NonZero that is spared joins two compiled parts."""
        step, inputs = application
        if step.kind == "Constant" or converters()[step.kind].alone:
            return self._converted(node, application)
        attributes = tuple(x.SerializeToString() for x in node.attribute)
        key = step.kind, step.opset, step.output_count, attributes, *map(_identity, inputs)
        if key not in self._seen:
            self._seen[key] = application, self._converted(node, application)
        return self._seen[key][1]

    def _converted(self, node: Any, application: Application) -> list[Traced]:
        G, (step, inputs) = self.G, application
        converter, present = converters()[step.kind], [x for x in inputs if x is not None]
        results = None
        if step.kind == "Identity" or all(x.shape is not None for x in present):
            with contextlib.suppress(Deferred):
                results = converter(G, step, inputs)
        if results and all(x.is_constant or x in present for x in results):
            if step.kind == "Constant" and self._caller is None and self._depth == 1:
                results[0].name = node.output[0]
            return results
        if results is None:
            types = schemas.result_types(node, step.opset, inputs, step.output_count)
        else:
            types = [(x.shape, x.dtype) for x in results]
        if self._is_on_shapes(application, [shape for shape, _ in types]):
            derived = [G.tensor(*type_) for type_ in types]
            for index, x in enumerate(derived):
                x.value = results[index].value if results else None
                x.derivation = None if x.is_constant else (application, index)
            return derived
        if results is None or any(x.payload is None and not x.is_constant for x in results):
            return G.deferred(application, types)
        return results

    def _is_on_shapes(self, application: Application, shapes: Sequence[Any]) -> bool:
        """Whether the results are few numbers that follow from shapes alone."""
        step, present = application.step, [x for x in application.inputs if x is not None]
        if converters()[step.kind].alone:
            return False
        if step.kind not in _MEASURING and not all(x.is_small for x in present):
            return False
        is_fixed = not any(x is None or is_open(x) or not all(n >= 0 for n in x) for x in shapes)
        if not (
            sum(map(math.prod, shapes)) <= MOST_SIZES if is_fixed else step.kind in _NOT_GROWING
        ):
            return False
        behind = [self._lengths[id(x.derivation[0])][1] for x in present if x.derivation]
        self._lengths[id(application)] = application, (length := 1 + max(behind, default=0))
        return length <= _LONGEST_DERIVATION
