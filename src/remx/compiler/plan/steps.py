"""What a Plan is made of: buffers, places in them, and the steps that read and write those."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from remx.backends.interface import Kernel
from remx.core.types import TensorType
from remx.graph.ir import Graph
from remx.graph.op import Op


class Buffer:
    """A stretch of memory. Unless it is given a region, the memory plan puts it in the arena."""

    __slots__ = ("conversions", "nbytes", "offset", "reads_left", "region")

    def __init__(self, nbytes: int, region: Any = None, offset: int = 0) -> None:
        self.nbytes = nbytes
        # ARENA, KEPT, an Input, an Output, a Recipe or a Derived; and where in that it starts.
        self.region = region
        self.offset = offset
        # How many reads of the values that lie in it are still to be scheduled.
        self.reads_left = 0
        # Copies in other layouts of the values that lie in it.
        self.conversions: dict[Any, Place] = {}

    def substituted(self, substitute: Callable[[Any], Any]) -> "Buffer":
        fields = self.nbytes, self.region, self.offset
        return self if (new := substitute(fields)) is fields else Buffer(*new)


ARENA, KEPT = "arena", "kept"


@dataclass(frozen=True)
class Input:
    position: int
    is_weight: bool


@dataclass(frozen=True)
class Output:
    position: int


class Place(NamedTuple):
    """Where a value lies. The offset is in bytes."""

    buffer: Buffer
    offset: int
    type: TensorType
    layout: Any  # a Layout; only a kernel's own operands are ever Packed


class Origin(NamedTuple):
    """What a Plan was made from, for reports: the user's graph, and that one just before fusion."""

    source: Graph
    primitives: Graph


class Step(NamedTuple):
    """A kernel's call, or without one the operator's NumPy kernel."""

    node: str
    op: Op
    kernel: Kernel | None
    inputs: tuple[Place, ...]
    outputs: tuple[Place, ...]
    scratch: Buffer | None = None
    # Why backends that were asked first declined it.
    refusals: tuple[str, ...] = ()
    # The inputs again, none of them packed, if the NumPy kernel may have to run instead.
    plain_inputs: tuple[Place, ...] = ()

    @property
    def reads(self) -> tuple[Place, ...]:
        return self.inputs + self.plain_inputs

    @property
    def kernel_name(self) -> str:
        return f"numpy:{self.op.title()}:" if self.kernel is None else self.kernel.name
