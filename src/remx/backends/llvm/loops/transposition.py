"""Copies between layouts whose innermost axes differ."""

import itertools
import math
from contextlib import nullcontext

from remx.backends import costs
from remx.backends.interface import Kernel
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, ceil_div, dot
from remx.backends.llvm.language.lanes import thinned
from remx.backends.llvm.language.values import WIDTH, interleaved, transposed
from remx.core.dtypes import DType
from remx.core.layout import SHORT_ROW, Strides, axis_order
from remx.core.sizes.symbols import symbols_in, typical
from remx.core.types import TensorType


def copy(type_: TensorType, source: Strides, target: Strides) -> Kernel | None:
    axes: list[tuple[int, int, int]] = []  # length, source stride, target stride
    for axis in axis_order(target):
        length, step, stride = type_.shape[axis], source[axis], target[axis]
        if axes and length > 1 and axes[-1][1:] == (step * length, stride * length):
            axes[-1] = (axes[-1][0] * length, step, stride)
        elif length > 1:
            axes.append((length, step, stride))
    along = next((axis for axis in axes[:-1] if axis[1] == 1), None)
    if along is None or axes[-1][2] != 1:
        return None
    across, outer = axes[-1], [axis for axis in axes[:-1] if axis is not along]
    short = across[0] if not symbols_in(across[0]) and across[0] == along[2] <= SHORT_ROW else 0
    few = along[0] if not symbols_in(along[0]) and along[0] == across[1] <= SHORT_ROW else 0
    if not (short or few) and any(type(n) is int and n <= 2 for n in (along[0], across[0])):
        return None  # squares would be nearly empty
    is_far = not (short or few) and 2 * typical(type_.nbytes) > costs.resident_bytes()
    form = len(outer), short, few, is_far, type_.dtype
    arguments = Arguments(
        lengths=[axis[0] for axis in outer],
        source_strides=[axis[1] for axis in outer],
        target_strides=[axis[2] for axis in outer],
        along=(along[0], along[2]),
        across=across[:2],
    )
    code = jit.compiled(("transposition", form), lambda: _write(*form[1:], arguments))
    threads = jit.threads_for(type_.size)
    return jit.kernel("reorder:transposing", code, [source], [target], threads, arguments)


def _write(short: int, few: int, is_far: bool, dtype: DType, arguments: Arguments) -> Builder:
    """The source is adjacent `along` one axis, and the target `across` another.

    `few` and `short` are those axes' lengths if they are short, and otherwise 0.
    If the arrays are too large to be in cache (`is_far`), each block asks for the next.
    """
    k = Builder([dtype, dtype], arguments)
    given = k.read(k.arguments)
    (along, along_stride), (across, across_stride) = given.along, given.across
    # A few squares in each direction, so that whole cache lines and pages are used on both sides.
    block = 64 if not (short or few) else 16 * WIDTH
    lines = range(0, WIDTH * is_far, 64 // dtype.itemsize)
    dims = [*given.lengths, ceil_div(along, block), ceil_div(across, block)]
    for *outer, down, over in k.positions(dims, *k.share(math.prod(dims))):
        source = k.operands[0] + dot(outer, given.source_strides)
        target = k.operands[1] + dot(outer, given.target_strides)
        wraps = over + 1 >= dims[-1]
        onward = wraps.choose(block, 0), wraps.choose(0 - over, 1) * block
        source_ahead, target_ahead = dot(onward, (1, across_stride)), dot(onward, (along_stride, 1))
        for i in k.range(down * block, (down * block + block).min(along), WIDTH):
            lanes = k.first_lanes(along - i)
            if short:
                rows = [(source + r * across_stride + i).load(lanes) for r in range(short)]
                for number, vector in enumerate(interleaved(rows)):
                    left = k.first_lanes((along - i) * short - number * WIDTH)
                    (target + i * short + number * WIDTH).store(vector, left)
                continue
            for j in k.range(over * block, (over * block + block).min(across), WIDTH):
                if few:
                    cells = [j * few + number * WIDTH for number in range(few)]
                    rows = [(source + c).load(k.first_lanes(across * few - c)) for c in cells]
                    for r in range(few):
                        cell = target + r * along_stride + j
                        cell.store(thinned(rows, r), k.first_lanes(across - j))
                    continue
                # Masks slow every load and store, so only the squares at the edges have them.
                for is_whole in k.either((i + WIDTH <= along) & (j + WIDTH <= across)):
                    numbers = [j + r if is_whole else (j + r).min(across - 1) for r in range(WIDTH)]
                    starts = [source + number * across_stride + i for number in numbers]
                    for start, line in itertools.product(starts, lines):
                        (start + source_ahead + line).prefetch(level=2)
                    vectors = transposed([x.load(None if is_whole else lanes) for x in starts])
                    mask = None if is_whole else k.first_lanes(across - j)
                    for r, vector in enumerate(vectors):
                        with nullcontext() if is_whole else k.when(i + r < along):
                            cell = target + (i + r) * along_stride + j
                            cell.store(vector, mask)
                            for line in lines:
                                (cell + target_ahead + line).prefetch(level=2)
    return k
