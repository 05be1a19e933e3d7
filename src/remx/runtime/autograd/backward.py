"""Walks the tape backwards."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from remx.core.errors import MXNetError
from remx.core.observers import observed, observers
from remx.core.quiet import quietly
from remx.core.sparse import SparseTensor
from remx.core.tensor import Storage, Tensor, is_worth_threads
from remx.core.types import CSR, DENSE, ROW_SPARSE, TensorType
from remx.graph.backward_walk import pass_back, walk_backward
from remx.graph.differentiate import Gradients, add_gradients, has_sparse, usable_heads
from remx.graph.emitter import Operand
from remx.graph.evaluate import owned
from remx.runtime.array import Array, store
from remx.runtime.autograd.hooks import HookRunner, gradient_hooks
from remx.runtime.autograd.liveness import cutting_off_unread
from remx.runtime.autograd.tape import ConstantGradient, Entry, Leaf, OpNode, TapeNode, live_entry
from remx.runtime.eager.calls import is_small
from remx.runtime.eager.dispatch import EagerEmitter, Temporary
from remx.runtime.eager.uniform import Uniform
from remx.runtime.engine import ImmediateEngine, engine
from remx.runtime.events import TapeBackward

# A list has row_sparse terms, which are added at the end: each sum would copy all earlier rows.
_Total = Operand | list[Operand]
_has_numpy_pullback, _parents = attrgetter("has_numpy_pullback"), attrgetter("parents")


def backward(
    heads: Sequence[Array],
    head_gradients: Sequence[Array | None],
    retain_graph: bool = False,
    create_graph: bool = False,
) -> None:
    """Write or add the heads' gradient to every leaf that they depend on. None stands for ones."""
    F, nodes = EagerEmitter(create_graph), _history(heads)
    leaves = [node for node in nodes if isinstance(node, Leaf) and node.request != "null"]
    if not leaves:
        raise MXNetError("backward: nothing that the result depends on asks for a gradient")
    hooks = HookRunner(nodes, leaves) if gradient_hooks else None
    targets: dict[Entry, TensorType] = {
        (leaf, 0): leaf.gradient.tensor.type for leaf in leaves if leaf.gradient is not None
    }
    found = _propagate(F, nodes, heads, head_gradients, targets, retain_graph, hooks)
    # One value can be the gradient of several leaves, and then only the last may take its memory.
    uses = Counter(found.values()) if len(found) > 1 else None
    for leaf in leaves:
        assert leaf.gradient is not None
        gradient, type_ = found.get((leaf, 0)), leaf.gradient.tensor.type
        if leaf.request == "add" and gradient is not None:
            gradient = add_gradients(F.operand(leaf.gradient.tensor), gradient.astype(type_.dtype))
        elif leaf.request == "write" and gradient is None:
            gradient = _zeros(F, type_)
        if gradient is not None:
            is_last = uses is None or uses[gradient] <= 1
            if uses and isinstance(engine, ImmediateEngine):  # a queued copy might come too late
                uses[gradient] -= 1
            _deliver(F, leaf.gradient, gradient, is_last)
        leaf.fresh = True
    if hooks is not None:
        hooks.finish()


def _deliver(F: EagerEmitter, target: Array, gradient: Operand, is_last: bool) -> None:
    """A large gradient that cannot be given away is copied by a kernel, on all threads."""
    source, tensor = gradient.payload, target.tensor
    give = is_last and isinstance(source, Temporary)
    if type(source) is Uniform:
        store(target, source.filled(), give=True)
    elif give or F.recording or tensor.type != gradient.type or not is_worth_threads(tensor.type):
        store(target, source.tensor, give)
    elif tensor.storage.pinned:
        store(target, source.tensor)
    else:
        store(target, F._copy(gradient).payload.tensor, give=True)


def gradients(
    heads: Sequence[Array],
    head_gradients: Sequence[Array | None],
    variables: Sequence[Array],
    retain_graph: bool = False,
    create_graph: bool = False,
) -> list[Array]:
    """The heads' gradient with respect to each variable, as new arrays. No leaf is written to."""
    F, nodes = EagerEmitter(create_graph), _history(heads)
    reached, entries = set(nodes), []
    for position, variable in enumerate(variables):
        entry = live_entry(variable)
        if entry is None:
            raise MXNetError(
                f"grad: variable {position} was not recorded; call attach_grad() first"
            )
        if entry[0] not in reached:
            raise MXNetError(f"grad: the result does not depend on variable {position}")
        entries.append(entry)
    targets = {entry: x.tensor.type for entry, x in zip(entries, variables)}
    found = _propagate(F, nodes, heads, head_gradients, targets, retain_graph)
    results = []
    for x, gradient in zip(variables, map(found.get, entries)):
        result = F.constant(0, *x.tensor.type[:2]) if gradient is None else F._copy(gradient)
        if create_graph and result.payload.tape_entry is None:
            # The next order must also clear the gradients of the leaves that were cut off.
            leaves = [(node, 0) for node in nodes if gradient is None and isinstance(node, Leaf)]
            parents = [*map(live_entry, variables), *leaves]
            result.payload.tape_entry = (ConstantGradient(parents, 1), 0)
        results.append(result.payload)
    return results


def _zeros(F: EagerEmitter, type_: TensorType) -> Operand:
    if type_.stype == DENSE:
        return F.constant(0, type_.shape, type_.dtype)
    return F.operand(SparseTensor.zeros(type_))


def _history(heads: Sequence[Array]) -> list[TapeNode]:
    """The nodes that the heads depend on, in the order in which they ran."""
    reached: set[TapeNode] = set()
    for head in heads:
        entry = live_entry(head)
        if entry is None:
            raise MXNetError(
                "cannot differentiate an array that is not in a recorded graph: compute it under "
                "autograd.record(), and to go backward twice pass retain_graph=True the first time"
            )
        reached.add(entry[0])
    nodes = list(reached)
    for child in nodes:  # the list grows
        for parent in child.parents:
            if parent is not None and (node := parent[0]) not in reached:
                if node.released:
                    raise MXNetError(
                        "part of this graph was released by an earlier backward pass; "
                        "pass retain_graph=True to that one"
                    )
                reached.add(node)
                nodes.append(node)
    return sorted(nodes, key=attrgetter("number"))


def _propagate(
    F: EagerEmitter,
    nodes: Sequence[TapeNode],
    heads: Sequence[Array],
    head_gradients: Sequence[Array | None],
    targets: Mapping[Entry, TensorType],
    retain_graph: bool,
    hooks: HookRunner | None = None,
) -> dict[Entry, Operand]:
    """The targets' gradients; one that is missing is zero."""
    starts = [_head_gradient(F, *pair) for pair in zip(heads, head_gradients, strict=True)]
    seeds: list[Any] = [(head.tape_entry, start) for head, start in zip(heads, starts)]
    is_dense = not has_sparse(starts) and all(type_.stype == DENSE for type_ in targets.values())
    if is_dense and not F.recording and all(map(_has_numpy_pullback, nodes)):
        found = _walk_on_numpy(F, nodes, seeds, targets)
    else:
        found = _walk_on_operators(F, nodes, seeds, targets, retain_graph, hooks)
    for node in nodes:
        if retain_graph:
            _drop_table_hold(node)
        else:
            node.release()
    return found


def _walk_on_operators(
    F: EagerEmitter,
    nodes: Sequence[TapeNode],
    seeds: Sequence[tuple[Entry, Operand]],
    targets: Mapping[Entry, TensorType],
    retain_graph: bool,
    hooks: HookRunner | None,
) -> dict[Entry, Operand]:
    totals: dict[Entry, _Total] = {}
    is_direct = isinstance(engine, ImmediateEngine) and not (F.recording or observers)

    def pullback(node: TapeNode, arrived: list[Any], wanted: list[bool]) -> Iterator[Any]:
        if hooks is not None:
            hooks.before(node, totals)
        heads: Gradients = list(map(_summed, arrived))
        if has_sparse(heads) and isinstance(node, OpNode):
            heads = usable_heads(node.op, node.call.input_types, heads)
        if is_direct and node.has_numpy_pullback and type(node) is OpNode and _is_dense(heads[0]):
            yield from _step_on_numpy(F, node, heads[0], wanted)
        elif node.needs_no_head or heads.count(None) < len(heads):
            node.is_last_pass = not retain_graph
            run = observed(TapeBackward(node), node.backward) if observers else node.backward
            yield from enumerate(run(F, heads, wanted))
        # The walk has added those to the totals by now.
        if hooks is not None:
            hooks.after(node, totals)
        if not retain_graph:
            node.release()  # so that earlier layers can use its memory

    wired = [(node, node.parents, [(node, i) for i in range(node.output_count)]) for node in nodes]
    cutting = cutting_off_unread(pullback, nodes, seeds)
    walk_backward(wired, seeds, targets, cutting, _accumulated, totals)
    return {entry: _summed(total) for entry, total in totals.items()}


def _is_dense(head: Operand | None) -> bool:
    return head is not None and head.type.stype == DENSE


def _step_on_numpy(
    F: EagerEmitter, node: OpNode, head: Any, wanted: list[bool]
) -> Iterator[tuple[int, Operand]]:
    """For a small operator on a tape that has large ones too."""
    arrived = head.payload.tensor.read()
    for position, result in quietly(node.backward_on_numpy, [arrived], wanted):
        type_ = node.call.input_types[position]
        # As on a tape of small operators alone, it may be a view of anything.
        yield (
            position,
            head if result is arrived else _temporary(F, owned(result, type_, [result]), type_),
        )


def _temporary(F: EagerEmitter, array: np.ndarray, type_: TensorType) -> Operand:
    return Operand(F, Temporary(Tensor(Storage(array), type_)), type_)


def _accumulated(total: _Total, term: Any) -> _Total:
    terms = total if isinstance(total, list) else [total]
    if terms[0].type.stype == term.type.stype == ROW_SPARSE:
        terms.append(term)
        return terms
    return add_gradients(_summed(total), term)


def _summed(total: Any) -> Any:
    return total[0].F.add_n(*total) if isinstance(total, list) else total


def _walk_on_numpy(
    F: EagerEmitter,
    nodes: Sequence[TapeNode],
    seeds: Sequence[tuple[Entry, Operand]],
    targets: Mapping[Entry, TensorType],
) -> dict[Entry, Operand]:
    """For a tape of small operators: one piece of work, in which gradients are NumPy arrays.

    Making a tensor and pushing work for each step would take several times as long as the arithmetic.
    """
    reads = [start.payload.tensor for _, start in seeds]
    pullback = cutting_off_unread(OpNode.backward_on_numpy, nodes, seeds)
    steps: list[Any] = list(itertools.compress(nodes, map(any, map(_parents, nodes))))
    # If the targets are just the tape's origins, every parent wants a gradient.
    is_whole = len(steps) + len(targets) == len(nodes) and not any(n.parents for n, _ in targets)
    if is_whole:
        steps.reverse()
    parents = list(map(_parents, steps))
    outputs = zip(zip(steps, itertools.repeat(0)))  # one entry for each node
    if not isinstance(engine, ImmediateEngine):
        steps = [node.snapshot() for node in steps]
        reads += {x for node in steps for x in node.values if type(x) is Tensor}
    walk: Any = pass_back if is_whole else walk_backward
    wired = zip(steps, parents, outputs, parents) if is_whole else zip(steps, parents, outputs)
    results = {entry: Tensor(Storage(None), type_) for entry, type_ in targets.items()}

    def work() -> None:
        starts = [(entry, start.payload.tensor.read()) for entry, start in seeds]
        found = walk(wired, starts, targets, pullback, _numpy_sum)
        for entry, tensor in results.items():
            total = found[entry] if entry in found else np.zeros(*tensor.type[:2])
            # A gradient may be a view of anything that it passed through.
            tensor.storage.buffer = owned(total, tensor.type, [total])

    engine.push(lambda: quietly(work), reads, list(results.values()))
    return {entry: Operand(F, Temporary(tensor), tensor.type) for entry, tensor in results.items()}


def _numpy_sum(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(first + second)


def _drop_table_hold(node: TapeNode) -> None:
    """A lookup's gradient does not read its table, which the next update then need not copy."""
    if isinstance(node, OpNode) and hasattr(node.op, "row_gradients") and node.parents[0] is None:
        tables = node.op.row_gradients(*[type_.stype for type_ in node.call.input_types])
        node.holds = [None if i in tables else own for i, own in enumerate(node.holds)]


def _head_gradient(F: EagerEmitter, head: Array, given: Array | None) -> Operand:
    shape, dtype, _ = head.tensor.type
    if given is None:
        type_ = TensorType(shape, dtype)
        if not is_small(type_):
            return Operand(F, Uniform(1, type_), type_)
        ones = np.empty(shape, dtype)
        ones.fill(1)
        return _temporary(F, ones, type_)
    if math.prod(given.tensor.type.shape) != math.prod(shape):
        raise MXNetError(
            f"backward: a result of {head.tensor.type} got the gradient {given.tensor.type}"
        )
    gradient = F.operand(given.tensor, live_entry(given)).astype(dtype)
    if gradient.shape != shape:
        gradient = gradient.reshape(shape)
    # Products with a csr matrix skip its zeros, and would hide a derivative that is not finite.
    return F.cast_storage(gradient, stype=DENSE) if gradient.type.stype == CSR else gradient
