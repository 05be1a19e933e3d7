"""Functions that branch on flags among their inputs. Each way through one is compiled as a whole.

Otherwise every branch splits the graph, and for a small model that doubles the time of a call.
"""

from collections.abc import Collection, Sequence
from typing import Any

from remx.core.cache import LRU
from remx.core.observers import Observer
from remx.core.types import DENSE
from remx.graph.ir import Graph, Node
from remx.graph.program import Program
from remx.runtime.array import Array, read
from remx.runtime.compiled import BoundFunction, CompiledFunction
from remx.runtime.eager.dispatch import A, Wrap
from remx.runtime.procedure import Procedure

# Further ways through one function run in segments, and share those.
_MOST_WAYS = 4
_REMEMBERED_FLAGS = 16

# Whether each branch's condition holds.
Way = tuple[bool, ...]


def compile_function(program: Program, weights: Collection[int]) -> CompiledFunction:
    graph = program.graph
    branches = [n for n in graph.nodes if isinstance(n.op, Procedure) and n.op.is_branch]
    if not branches or program.seeds or program.updates:
        return CompiledFunction(program, weights)
    conditions = [node.inputs[0] for node in branches]
    tests = Graph(graph.inputs, graph.nodes, conditions).pruned()
    if any(node.op.dynamic for node in tests.nodes):
        return CompiledFunction(program, weights)
    return _Branching(program, weights, branches, tests)


class _Branching(CompiledFunction):
    def __init__(
        self, program: Program, weights: Collection[int], branches: Sequence[Node], tests: Graph
    ) -> None:
        super().__init__(program, weights)
        self._weights, self._branches = weights, branches
        self._flags = [i for i, value in enumerate(tests.inputs) if value in tests.read_counts]
        tests = Graph([tests.inputs[i] for i in self._flags], tests.nodes, tests.outputs)
        self._tests = CompiledFunction(Program(tests, 0, ()))
        self._ways: LRU[Way] = LRU(_REMEMBERED_FLAGS)
        self.by_way: dict[Way, CompiledFunction] = {}

    def bind(self, inputs: Sequence[Array | None]) -> BoundFunction:
        return _BoundBranching(self, inputs)

    def way_for(self, inputs: Sequence[Array]) -> Way:
        """Empty unless the conditions follow from single numbers."""
        flags = [inputs[position] for position in self._flags]
        key: list[Any] = []
        for flag in flags:
            type_ = flag.tensor.type
            if type_.size != 1 or type_.stype != DENSE:
                return ()
            key += type_, read(flag.tensor).tobytes()
        way = self._ways.get(tuple(key))
        return self._ways.put(tuple(key), self._new_way(flags)) if way is None else way

    def _new_way(self, flags: Sequence[Array]) -> Way:
        conditions = [read(x.tensor) for x in self._tests(flags, Array, False)]
        if any(x.size != 1 for x in conditions):
            return ()
        way = tuple([bool(x.item()) for x in conditions])
        if way not in self.by_way:
            if len(self.by_way) >= _MOST_WAYS:
                return ()
            self.by_way.setdefault(way, CompiledFunction(self._along(way), self._weights))
        return way

    def _along(self, way: Way) -> Program:
        graph, holds = self.program.graph, dict(zip(map(id, self._branches), way))
        nodes: list[Any] = list(graph.nodes)
        for position, node in enumerate(nodes):
            if id(node) in holds:
                nodes[position] = node._replace(op=node.op.branch(holds[id(node)]))
        return self.program._replace(graph=Graph(graph.inputs, nodes, graph.outputs))


class _BoundBranching(BoundFunction):
    _function: _Branching

    def __init__(self, function: _Branching, inputs: Sequence[Array | None]) -> None:
        super().__init__(function, inputs)
        self._by_way: dict[Way, BoundFunction] = {}

    def __call__(
        self,
        arguments: Sequence[Array],
        wrap: Wrap[A],
        recording: bool,
        observer: Observer | None = None,
    ) -> list[A]:
        is_plain = not recording and observer is None
        way = is_plain and self._function.way_for(self._filled(self._inputs, arguments))
        if not way:
            return super().__call__(arguments, wrap, recording, observer)
        if way not in self._by_way:
            self._by_way[way] = self._function.by_way[way].bind(self._inputs)
        return self._by_way[way](arguments, wrap, False)
