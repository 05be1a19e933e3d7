"""Chooses the weights that are packed again at every call, into the arena, to save memory."""

from remx.backends import costs
from remx.backends.interface import Layout
from remx.core.cache import cached_property
from remx.core.sizes.symbols import typical
from remx.core.types import TensorType
from remx.graph.ir import Graph
from remx.ops.primitives.flops import typical_flops


class Repacking:
    """It takes forms many times a weight's size, for which a large call has both room and time."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._spent = graph, 0

    @cached_property
    def _room(self) -> int:
        products = (node for node in self._graph.nodes if node.op.heavy)
        return max((typical(node.outputs[0].type.nbytes) for node in products), default=0)

    @cached_property
    def _budget(self) -> int:
        return costs.repacked_bytes(typical_flops(self._graph))

    def takes(self, type_: TensorType, layout: Layout) -> bool:
        nbytes = 0 if isinstance(layout, tuple) else layout.nbytes
        if not costs.is_worth_repacking(type_.nbytes, nbytes):
            return False
        fits = nbytes <= min(self._room, self._budget - self._spent)
        self._spent += nbytes * fits
        return fits
