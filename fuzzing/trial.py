"""Runs a model's programs in every way, in this process, and judges them."""

import random
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import mxnet as mx
from fuzzing.actions import Values, data_of, edited, initial
from fuzzing.coverage import Coverage
from fuzzing.data import draw
from fuzzing.drawing import draw_graph
from fuzzing.graphs import Graph
from fuzzing.judging import Judge
from fuzzing.oracle import Oracle
from fuzzing.programs import Edit, Model, Program, draw_models
from fuzzing.ways import WAYS
from remx.core.settings import settings

_PRODUCTS = ("Convolution", "FullyConnected", "dot", "batch_dot", "linalg_gemm2")


class Failure(NamedTuple):
    # Up to and including the program that failed.
    model: Model
    way: str
    # "wrong value", "crash", "hang", or the name of an exception.
    kind: str
    message: str
    assertion: str = ""


def graph_of(seed: int, number: int, most_elements: int) -> Graph:
    return draw_graph(random.Random(f"graph {seed} {number}"), most_elements)


def models_of(
    seed: int, number: int, programs: int, most_elements: int, winograd: bool
) -> list[Model]:
    rng, graph = random.Random(f"programs {seed} {number}"), graph_of(seed, number, most_elements)
    # Winograd spreads NaN over a tile.
    has_tiles = winograd and any(
        step.operator.endswith("onvolution") and step.attributes["kernel"] == (3, 3)
        for step in graph.steps
    )
    has_codes = any("quantize" in step.operator for step in graph.steps)
    return draw_models(rng, graph, programs, may_be_special=not (has_tiles or has_codes))


def heads_of(program: Program, oracle: Oracle) -> list[Values]:
    types = [oracle.types[name] for name in program.graph.outputs if program.backward]
    return [
        Values(program.seed + 40 + i, type_.shape, "normal", 1.0, type_.dtype.name)
        for i, type_ in enumerate(types)
    ]


def _may_drop_nan(program: Program, way: str) -> bool:
    """The documented exception: without LLVM, compiled inference fuses oneDNN's relu and clip."""
    is_inference = not program.backward or not program.training
    has_product = any(step.operator in _PRODUCTS for step in program.graph.steps)
    has_gate = any(
        step.operator in ("relu", "clip", "LeakyReLU") or "relu" in step.attributes.values()
        for step in program.graph.steps
    )
    return not settings.llvm and way != "eager" and is_inference and has_product and has_gate


class Trial:
    def __init__(self, model: Model, ways: Sequence[str], coverage: Coverage) -> None:
        self.model, self.coverage, graph = model, coverage, model[0].graph
        self.ways = [WAYS[name] for name in ways if WAYS[name].takes(graph)]
        self.inputs = {x.name: x for x in graph.having("weight", "statistic")}
        self.state = {name: initial(x).numpy() for name, x in self.inputs.items()}
        self.namespaces: dict[str, dict[str, Any]] = {
            way.name: {"mx": mx, "np": np, "draw": draw} for way in self.ways
        }
        self._oracles: dict[tuple[int, bool], Oracle] = {}

    def run(self, announce: Callable[[int, str], None] = lambda *_: None) -> Failure | None:
        """`announce` is told each program's number and way, in case it does not return."""
        with mx.np_shape(self.model[0].graph.np_shape), np.errstate(all="ignore"):
            for number, program in enumerate(self.model):
                oracle = self._oracle(program.graph, program.training)
                heads = heads_of(program, oracle)
                judge = self._judge(program, oracle, heads)
                for way in self.ways:
                    announce(number, way.name)
                    lines = [] if number else way.start(program.graph)
                    lines += way.run(program, self.model[number - 1] if number else None, heads)
                    if fault := self._attempt(program, way.name, lines, judge):
                        return Failure(self.model[: number + 1], way.name, *fault)
                self.coverage.count_program(program, oracle, judge)
                if judge.excused.intersection(oracle.updated):
                    break  # The ways' statistics have rightly parted from the oracle's.
                for name in oracle.updated:
                    self.state[name] = judge.expected[name].astype(self.state[name].dtype)
                self._edit(program.repairs())
        return None

    def _oracle(self, graph: Graph, training: bool) -> Oracle:
        key = id(graph), training
        if key not in self._oracles:
            self._oracles[key] = Oracle(graph, training)
        return self._oracles[key]

    def _edit(self, edits: Sequence[Edit]) -> None:
        for edit in edits:
            self.state[edit.name] = edited(edit, self.inputs[edit.name], self.state[edit.name])

    def _judge(self, program: Program, oracle: Oracle, heads: Sequence[Values]) -> Judge:
        self._edit(program.edits)
        inputs = self.state | {name: x.numpy() for name, x in data_of(program).items()}
        arrays = [inputs[x.name] for x in program.graph.inputs]
        results = oracle.results(arrays, program.seed, [head.numpy() for head in heads])
        return Judge(program, oracle, inputs, results)

    def _attempt(
        self, program: Program, way: str, lines: list[str], judge: Judge
    ) -> tuple[str, ...]:
        namespace = self.namespaces[way]
        try:
            with self.coverage.watching(way):
                exec("\n".join(lines), namespace)
        except Exception as error:
            cause = "".join(traceback.format_exception(error.__cause__ or error, limit=-4))
            return type(error).__name__, f"{error}\n{cause}"
        if program.kind == "special" and _may_drop_nan(program, way):
            return ()
        mismatch = judge.mismatch(namespace["results"])
        return () if mismatch is None else ("wrong value", *mismatch)


def check_graph(
    seed: int, number: int, programs: int, ways: Sequence[str] = tuple(WAYS)
) -> Counter[str]:
    """For tests: runs one graph's programs under the present settings. Gives what was covered."""
    coverage = Coverage()
    for model in models_of(seed, number, programs, 1500, settings.winograd and settings.llvm):
        failure = Trial(model, ways, coverage).run()
        assert failure is None, "\n".join([*failure[1:], *model[0].graph.source()])
    return coverage.counts
