"""What a backend is asked, and what it answers."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np

from remx.core.dtypes import DType
from remx.core.layout import Strides
from remx.core.memory import address_of, allocate
from remx.core.types import TensorType
from remx.graph.op import Op
from remx.ops.primitives.direct import DirectKernels

Launch = Callable[[], object]

# The most terms that our kernels add one after another in float32. The error of such a sum grows with
# its length, and at this one it is at most about 3e-5 of the terms.
LONGEST_SUM = 2048


class Slot(NamedTuple):
    """An operand as it lies in memory; for a result, the strides that would suit the caller."""

    type: TensorType
    strides: Strides
    # Nothing reads it afterwards, so a result may take its memory.
    expendable: bool = False
    # A weight: converting it to another layout is paid once, not at every call.
    is_weight: bool = False
    # A guess at how many of its elements are zero, as after a ReLU.
    zero_share: float = 0
    # How many nodes read it, as the steps of an unrolled network do. They share its conversions.
    readers: int = 1


class Packed(Protocol):
    """A layout that only kernels understand. Equal ones hold the same bytes for the same array."""

    # Otherwise it converts only from arrays without gaps.
    takes_any_strides: ClassVar[bool]

    @property
    def nbytes(self) -> int: ...

    def converter(self, type_: TensorType, strides: Strides) -> "Kernel":
        """A kernel that converts to this layout from those strides."""

    def __hash__(self) -> int: ...


@runtime_checkable
class PackedInColumns(Protocol):
    """A packed layout whose converter can multiply each column by a factor on the way."""

    @property
    def column_axis(self) -> int: ...

    @property
    def nbytes(self) -> int: ...

    def scaling_converter(
        self, type_: TensorType, strides: Strides, factors: np.ndarray
    ) -> "Kernel": ...

    def is_exact(self, type_: TensorType) -> bool:
        """Whether `unpack` can give back every bit of such an array."""

    def unpack(self, packed: np.ndarray, target: np.ndarray) -> None: ...


Layout = Strides | Packed


@dataclass
class Kernel:
    """Native code for one node. It reads its arguments from an array of 64-bit words:
    the addresses of the inputs, the outputs and the scratch memory, and then `constants`.
    """

    # "backend:kind:implementation", for reports and tests.
    name: str
    input_layouts: Sequence[Layout]
    output_layouts: Sequence[Layout]
    # Binds the kernel to its words. Each concurrent call has its own; the addresses in them change.
    launcher: Callable[[np.ndarray], Launch]
    scratch: int = 0
    constants: Sequence[int] = ()
    # Outputs that must lie where an expendable input does, by position.
    overwrites: Mapping[int, int] = field(default_factory=dict)
    # The inputs whose NaN and infinity it mishandles. If they hold any, the NumPy kernel runs.
    finite_only: Sequence[int] = ()

    def run_once(self, *operands: np.ndarray) -> None:
        scratch = allocate(self.scratch)
        words = np.array([*map(address_of, (*operands, scratch)), *self.constants], np.int64)
        self.launcher(words)()


# Takes an operator, its inputs and its outputs.
Lowering = Callable[[Any, Sequence[Slot], Sequence[Slot]], Kernel]


class DeclinedError(Exception):
    """A backend has no good kernel for a node, so the next is asked. Users are shown the reason."""


class DataKernels(Protocol):
    """Kernels for the threads that read data. Each stays on its thread, and releases the GIL."""

    def read_many(
        self, descriptor: int, length: int, offsets: Sequence[int]
    ) -> tuple[bytes, list[int]]:
        """`length` bytes from each offset, end to end, and how many of each were read, or -1."""

    def read_decimals(self, text: bytes, separator: int) -> tuple[np.ndarray, np.ndarray] | None:
        """What `formats.files.text_lines.plain_numbers` gives, for a text between two newlines."""

    def render(
        self,
        source: np.ndarray,
        rows: np.ndarray,
        columns: np.ndarray,
        target: np.ndarray,
        recolouring: Sequence[float],
        normalising: Sequence[float],
    ) -> bool:
        """The one pass of `remx.imaging.picture`, or False to decline."""

    def run_program(
        self,
        program: Any,
        numbers: Sequence[float],
        source: np.ndarray,
        target: np.ndarray,
        channels: int,
    ) -> None:
        """One of `remx.imaging.programs`, between images with four bytes to a pixel."""

    def stack(self, images: Sequence[np.ndarray], sizes: np.ndarray) -> Any:
        """`Thumbnails`, as an object that takes each step of `remx.imaging.changes` for
        all at once, or None to decline. `sizes` has theirs before the first step, and after each."""


class Backend(DirectKernels, Protocol):
    """All that the engine knows of a backend. A subclass needs only `describe` and `lower`.

    Graphs are rewritten for the first backend in use, and then each node is offered to all in turn.
    """

    # Compositions that it has kernels for, and so wants not to be written out.
    whole_operators: Set[type[Op]] = frozenset()
    # Its packed weights can be unpacked, so a large one that nothing is folded into is held once.
    unpacks: bool = False

    def describe(self) -> str:
        """A line for `remx doctor`."""

    def lower(self, op: Op, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
        """A kernel for operands that are not empty, or DeclinedError. They are float32, unless
        `takes_dtypes` has accepted others."""

    def features(self) -> Set[str]:
        """What it brings to `mxnet.runtime`: MXNet's build features, and instruction sets."""
        return frozenset()

    def has_kernels_for(self, kind: type[Op]) -> bool:
        """Whether a rewrite can count on it for operators of this kind."""
        return kind in self.whole_operators

    def fuses_in_loop(self, op: Op, dtypes: Sequence[DType]) -> bool:
        """Whether an operator can be part of a Loop. The dtypes are its inputs' and outputs'."""
        return False

    def fuses_in_epilogue(self, op: Op, dtypes: Sequence[DType]) -> bool:
        """Whether an elementwise operator can follow a product, in a WithEpilogue."""
        return False

    def takes_dtypes(self, op: Op, inputs: Sequence[TensorType]) -> bool:
        """Whether the operator's kernel works on these types, which are not float32 throughout."""
        return False

    def copier(self, type_: TensorType, source: Strides, target: Strides) -> Kernel | None:
        """A kernel that copies an array between strided layouts, or None to decline."""
        return None

    def joined(self, *lanes: Sequence[Launch]) -> Sequence[Launch]:
        """The same work, with any runs of its own launches made into fewer calls. Several lanes are
        independent calls of one Plan, which may run side by side."""
        return [launch for lane in lanes for launch in lane]

    def updates(self, op: Op) -> bool:
        """Whether `update_many` and `update_rows` take this step of an optimizer."""
        return False

    def update_many(
        self, op: Op, rows: Sequence[Sequence[np.ndarray]], scalars: Sequence[Sequence[float]]
    ) -> None:
        """Each row holds the row-major inputs of one call. The result replaces the first of them.
        All are of one floating-point dtype."""
        raise DeclinedError(f"no kernel updates with {op.title()}")

    def update_rows(self, op: Op, inputs: Sequence[np.ndarray], rows: np.ndarray) -> None:
        """Like one call of `update_many`, in distinct valid rows. The gradient has only those."""
        raise DeclinedError(f"no kernel updates with {op.title()}")

    def data_kernels(self) -> DataKernels | None:
        return None

    def trim_memory(self) -> None:
        """Finishes making kernels, and gives back the memory that this took."""
        return None

    def peak_gflops(self, steps: int, runs: int) -> float | None:
        """The best rate in some runs of so many steps of multiply-adds, if it can measure that."""
        return None
