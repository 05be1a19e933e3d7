"""The cost model: the sizes of blocks and the thresholds, derived from the Target.

They are estimates and not timings, and none depends on which cores the process may use, so every run
on one machine adds its numbers in the same order. The fractions were tuned with the default caches.
"""

import math

from remx.backends.target import target
from remx.core.layout import SHORT_ROW

# Waking the pool takes about as long as this many simple operations on vectors' elements.
WORTH_SHARING = 1 << 15
# Below this many multiplications in a step, waiting for other threads costs more than they save.
WORTH_A_BARRIER = 1 << 17
# In multiply-adds: the cost of reading a weight from memory, and of Winograd's transform of a value.
READ_COST, TRANSFORM_COST = 20, 7
# In cycles: reading a number from the outer caches, copying it to another layout, and a plan's step.
MOVING_CYCLES, TRANSPOSING_CYCLES, STEP_CYCLES = 0.15, 0.6, 500
# Copying a number to a block that stays in cache.
STAGING_CYCLES = 0.15
# Lines this far apart share few of the cache's sets, and the processor does not foresee them.
FAR_BYTES = 1024
# With more blocks of queries than this, attention is repaid for a copy of its keys and values.
WORTH_COMPACTING = 4
# A pooling window of at least this height may be quicker with the image on its side.
TALL_WINDOW = 12
# As shares of a dense product's time: finding the zeros, and a load for every multiplication.
_SKIPPING_BASE, _SKIPPING_SLOPE = 0.125, 1.25


def threads_worth(work: int) -> int:
    """Each further thread adds the same delay to a kernel's start, so the best number grows as the
    root of the work."""
    return math.isqrt(32 * work // WORTH_SHARING) if work >= WORTH_SHARING else 1


def _last_level() -> int:
    """A larger cache than this serves many cores, and other programs."""
    return min(target().l3, 32 << 20)


def resident_bytes() -> int:
    """How large an array may be to stay in a core's share of the last-level cache."""
    return _last_level() * 5 // 32


def streamed_bytes() -> int:
    """A larger result would leave the caches before it is read, so it may as well bypass them."""
    return _last_level() // 4


def recomputed_bytes(kept: int, flops: int) -> int:
    """How much of what a forward pass would keep may be computed again instead. That takes about a
    hundredth of a training step's time, so it is spent only on what exceeds a large amount."""
    return max(min(flops // 256, kept - 8 * _last_level()), 0)


def memory_surcharge(nbytes: float) -> float:
    """How many times quicker a method must be, if it keeps a weight in so many more bytes."""
    return 1.1 if nbytes > streamed_bytes() else 1


def is_worth_repacking(plain: int, packed: int) -> bool:
    """Whether a weight's packed form is so large that a call would rather make it than have it kept."""
    return packed > max(4 * plain, _last_level())


def repacked_bytes(flops: int) -> int:
    """How much a call may pack in about a fortieth of its time."""
    return flops // 384


def divides_rows(data: int, weights: int, itemsize: int) -> bool:
    """Whether threads should divide a product's rows rather than its columns, given its operands'
    sizes. Rows that stay on one core from layer to layer are worth reading small weights twice."""
    return data * (8 if weights * itemsize <= target().l2 // 2 else 1) >= weights


def chunk_bytes() -> int:
    """How much of a product's left operand stays in the second-level cache, beside a panel."""
    return target().l2 // 4


def slice_depth() -> int:
    """How many steps of a panel of 64 columns stay in the second-level cache, beside a chunk."""
    return min(max(target().l2 * 3 // 16 // (4 * 64), 256), 1024)


def column_strip() -> int:
    """How many columns' totals, in double precision, stay in the first-level cache."""
    return 1024


def attention_slice_depth() -> int:
    """How many keys' weights for 64 queries stay in the first-level cache, beside their values."""
    return min(max(target().l1 * 2 // 3 // (4 * 64), 64), 256)


def fewest_queries() -> int:
    """From which attention in one kernel beats its parts. Its vectors lie across the queries."""
    return target().width


def fewest_recomputed_keys() -> int:
    """From which attention's gradient computes the weights again, rather than have them kept."""
    return 384


def is_worth_skipping(run: int, columns: int) -> bool:
    """Whether a product of these sizes could gain by skipping zeros. Only x86 was measured."""
    return target().width >= 8 and run >= 32 and columns >= 4 * target().width


def skipping_block(columns: int) -> int:
    """How many steps of so many columns stay in the first-level cache. A word has a bit for each."""
    return min(max(target().l1 * 3 // 4 // (4 * columns) // 16 * 16, 16), 64)


def skipping_cost(density: float) -> float:
    """Of a product that skips zeros where that pays, as a share of a dense one's."""
    return min(_SKIPPING_SLOPE * density + _SKIPPING_BASE, 1)


def densest_skipped(vectors: int, filled: float) -> float:
    """The share of nonzero numbers up to which a row of so many vectors, that much of which is in
    use, is quicker than dense tiles. A short row waits for its sums."""
    return (filled - _SKIPPING_BASE) / max(_SKIPPING_SLOPE, 8 / vectors)


def gradient_slice_steps() -> int:
    """How many pixels of a weight gradient's tile, 80 numbers each, fit in the first-level cache."""
    return min(max(target().l1 * 3 // 4 // (4 * 80) // 16 * 16, 64), 256)


def winograd_block_tiles(weight_bytes: int) -> int:
    """Small blocks stay in cache, but every block reads all the weights."""
    if weight_bytes <= target().l2 * 75 // 128:
        return 12
    return 24 if weight_bytes <= resident_bytes() else 48


def rereading(nbytes: int) -> float:
    """How many times longer a loop takes if it reads so many bytes over and over."""
    return 1.5 if nbytes > target().l1 else 1


def reordering_cycles(size: int, nbytes: int) -> float:
    """Of changing a whole array's layout. A large one makes two more trips to the outer caches."""
    return size * TRANSPOSING_CYCLES * (1.6 if nbytes > 2 * target().l2 else 1)


def transposing_cycles(height: int, width: int) -> float:
    height, width = (n if n <= SHORT_ROW else n + -n % target().width for n in (height, width))
    return height * width * TRANSPOSING_CYCLES
