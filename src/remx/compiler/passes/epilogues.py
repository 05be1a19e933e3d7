"""Attaches the elementwise operators after a product to it, to run while its result is in registers."""

from collections.abc import Mapping, Sequence

from remx.backends import costs
from remx.backends.selection import is_loadable
from remx.compiler.passes.loops import CanLoop, Compiles, loop_test
from remx.core.dtypes import float32, float64
from remx.core.sizes.symbols import matches, typical
from remx.core.types import Shape, TensorType
from remx.graph.builder import GraphBuilder
from remx.graph.emitter import Operand
from remx.graph.ir import Graph, Node, Value, subgraph
from remx.graph.rewrite import checked
from remx.ops.primitives.elementwise import Elementwise
from remx.ops.primitives.fused import Loop, WithEpilogue
from remx.ops.primitives.matmul import Product
from remx.ops.tensor.reduce import Reduction

_LONGEST_CHAIN = 12


def fuse_epilogues(graph: Graph, compiles: Compiles) -> Graph:
    chains: dict[int, list[Node]] = {}
    taken: set[int] = set()
    can_loop, tails = loop_test(compiles), _tails_of_products(graph)
    order = {id(node): position for position, node in enumerate(graph.nodes)}
    # Of two products that meet in a sum, the later takes it, and the earlier is its residual.
    for node in reversed(graph.nodes):
        if node.op.takes_epilogue and not _makes_one_map(node):
            chain = _chain_after(graph, node, can_loop, taken, tails, order)
            if (
                chain
                and (node.outputs[0].type.dtype in (float32, float64) or _is_narrow(node))
                and all(is_loadable(v.type) for v in node.inputs)
            ):
                taken.update(map(id, chain))
                chains[id(chain[-1])] = [node, *chain]
                taken.add(id(node))
    # A fused node defines the value that its chain did, so no other node has to be copied.
    F = GraphBuilder()
    for node in graph.nodes:
        if id(node) in chains:
            _fuse(F, chains[id(node)])
            op, inputs, _, name, _ = F.nodes[-1]
            F.nodes[-1] = Node(op, inputs, node.outputs, name)
        elif id(node) not in taken:
            F.nodes.append(node)
    return checked(Graph(graph.inputs, F.nodes, graph.outputs)) if chains else graph


def _makes_one_map(node: Node) -> bool:
    """Of many channels, as a layer that ends in a mask does. Its epilogue would fill one lane."""
    if not node.op.prefers_channels_last:
        return False
    channels, filters = (typical(x[0].type.shape[1]) for x in (node.inputs, node.outputs))
    return filters == 1 and channels >= 16


def _is_narrow(node: Node) -> bool:
    return isinstance(node.op, Product) and node.op.narrow


def _chain_after(
    graph: Graph,
    product: Node,
    can_loop: CanLoop,
    taken: set[int],
    tails: set[Value],
    order: Mapping[int, int],
) -> list[Node]:
    """Nodes that follow from the product, of whose values only the last is used elsewhere. They may
    fork and meet again, as in x * sigmoid(x). Reshapes are looked through."""
    chain: list[Node] = []
    value, space, length = product.outputs[0], product.outputs[0].type.shape, 0
    own, readers = {value}, list(graph.consumers[value])
    while readers and len(chain) < _LONGEST_CHAIN and value not in graph.output_set:
        node = readers.pop()
        if readers:
            readers.append(node)
            node = min(readers, key=lambda reader: order[id(reader)])
            readers = [reader for reader in readers if reader is not node]
        if id(node) in taken or len(node.outputs) > 1:
            break
        if node.op.view:
            fits = node.inputs[0] is value and not readers
        else:
            fits = (
                isinstance(node.op, Elementwise)
                and can_loop(node)
                and node.outputs[0].type.shape == value.type.shape
                and not _adds_a_stream(graph, chain, node, own)
            )
            for other in node.inputs:
                if fits and other not in own:
                    is_spared = _joins_a_loop(graph, other, value, tails)
                    fits = not is_spared and _follows_reshape(other, value, space)
        if not fits:
            break
        chain.append(node)
        length = length if readers or node.op.view else len(chain)
        own.add(value := node.outputs[0])
        readers += graph.consumers[value]
    return chain[:length]


def _joins_a_loop(graph: Graph, operand: Value, value: Value, tails: set[Value]) -> bool:
    """Such an operand would be stored just for the epilogue, while a loop keeps it in registers."""
    producer = graph.producers.get(operand) if graph.only_consumer(operand) else None
    if operand in tails or producer is None:
        return False
    return isinstance(producer.op, Elementwise) and matches(operand.type.shape, value.type.shape)


def _adds_a_stream(graph: Graph, chain: Sequence[Node], node: Node, own: set[Value]) -> bool:
    """A product keeps up with one large operand from memory. A second is better read by the loop
    that reduces the result anyway."""
    result = node.outputs[0]
    if not chain or (nbytes := typical(result.type.nbytes)) <= costs.streamed_bytes():
        return False

    def streams(node: Node) -> bool:
        return any(v not in own and typical(v.type.nbytes) == nbytes for v in node.inputs)

    is_reduced = any(isinstance(reader.op, Reduction) for reader in graph.consumers[result])
    return is_reduced and streams(node) and any(map(streams, chain))


def _tails_of_products(graph: Graph) -> set[Value]:
    """Their results, and what elementwise operators make of those, which become their epilogues."""
    tails: set[Value] = set()
    for node in graph.nodes:
        if node.op.takes_epilogue:
            tails.update(node.outputs)
        elif isinstance(node.op, Elementwise) and not tails.isdisjoint(node.inputs):
            shape = node.outputs[0].type.shape
            source = next((value for value in node.inputs if value.type.shape == shape), None)
            if source in tails and graph.only_consumer(source):
                tails.update(node.outputs)
    return tails


def _follows_reshape(operand: Value, value: Value, space: Shape) -> bool:
    shape = value.type.shape
    if matches(shape, space) or matches(shape, operand.type.shape) or operand.type.size == 1:
        return True
    return _is_row(operand.type.shape, space) and matches(shape[-1:], space[-1:])


def _is_row(shape: Shape, space: Shape) -> bool:
    """Such as a bias, which is added after a product's rows have got their axes back."""
    return matches(shape, (*[1] * (len(shape) - 1), space[-1]))


def _fuse(F: GraphBuilder, nodes: Sequence[Node]) -> None:
    whole = subgraph(nodes, {nodes[-1].outputs[0]}.__contains__)
    key = whole.wiring, *[node.op.scalars for node in nodes]
    F.node_name = nodes[0].name
    F.repeating(key, list(map(F.operand, whole.inputs)), _with_epilogue, F, nodes)


def _with_epilogue(F: GraphBuilder, nodes: Sequence[Node]) -> list[Operand]:
    """Every type is known from the nodes, so no rule is asked again."""
    product, *chain = nodes
    type_ = product.outputs[0].type
    extras: list[Operand] = []
    tail, tail_inputs, previous = [], [Value(type_)], product.outputs[0]
    result = tail_inputs[0]
    made = {previous: result}
    for node in chain:
        if not node.op.view:
            operands, values = [], list(node.inputs)
            if isinstance(node.op, Elementwise) and node.op.commutes:
                values.sort(key=made.__contains__)  # so that both spellings of a sum share a kernel
            for value in values:
                if value not in made:
                    extra = F.operand(value)
                    if not matches(previous.type.shape, type_.shape):
                        is_whole = matches(value.type.shape, previous.type.shape)
                        row = type_.shape[-1:] if _is_row(extra.shape, type_.shape) else ()
                        extra = extra.reshape(type_.shape if is_whole else row)
                    extras.append(extra)
                    tail_inputs.append(Value(extra.type))
                operands.append(made.get(value, tail_inputs[-1]))
            result = Value(TensorType(type_.shape, node.outputs[0].type.dtype))
            tail.append(Node(node.op, tuple(operands), (result,)))
        made[previous := node.outputs[0]] = result
    loop = Loop(body=Graph(tail_inputs, tail, [result]), space=type_.shape)
    inputs = list(map(F.operand, product.inputs)) + extras
    inner, count = tuple([Value(operand.type) for operand in inputs]), len(product.inputs)
    first = Node(product.op, inner[:count], (Value(type_),))
    second = Node(loop, first.outputs + inner[count:], (Value(result.type),))
    op = WithEpilogue(body=checked(Graph(inner, [first, second], second.outputs)))
    return [F.add_node(op, inputs, [result.type])[0].reshape(previous.type.shape)]
