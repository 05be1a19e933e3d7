"""Chooses the kernel for a convolution or a matrix product."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from remx.backends import costs
from remx.backends.interface import LONGEST_SUM, DeclinedError, Kernel, Slot
from remx.backends.llvm.language.values import WIDTH
from remx.backends.llvm.products import (
    depthwise,
    direct_gradient,
    im2col,
    im2col_gradient,
    linewise_gradient,
    planar,
    pooled_gradient,
    regional,
    scattering,
    sliding,
    thin,
    winograd,
    winograd_gradient,
)
from remx.backends.llvm.products.arithmetic import INT16, Arithmetic, arithmetic_for
from remx.backends.llvm.products.arrangements import Groups
from remx.backends.llvm.products.epilogue import Epilogue
from remx.backends.llvm.products.gaps import closing_gaps
from remx.backends.llvm.products.gemm import gemm
from remx.backends.llvm.products.packing import Panels, offsets_of
from remx.backends.llvm.products.phases import Phases, phases_of
from remx.backends.llvm.products.regions import axes_of
from remx.backends.llvm.products.rows import FEW_CHANNELS, Rows, takes_border, window_rows
from remx.backends.llvm.products.small_codes import may_be_small
from remx.backends.llvm.products.stacking import planes_to_stack
from remx.backends.llvm.products.tiles import tile_shape
from remx.backends.llvm.products.winograd_codes import MOST_CODED_CHANNELS
from remx.core.dtypes import DType, float32, float64, int8, int16, is_bfloat16, uint8
from remx.core.layout import row_major
from remx.core.settings import settings
from remx.core.sizes.symbols import table, typical
from remx.core.types import Shape, TensorType
from remx.ops.primitives.convolution import ConvTranspose, WeightGradient
from remx.ops.primitives.fused import product_of
from remx.ops.primitives.matmul import MatMul
from remx.ops.primitives.windows import Windows

# A larger table of windows takes too long to make, and too much memory.
_LARGE_TABLE = 1 << 21
# The most numbers that Winograd may copy for its stack, and how many more than its operands have.
_LARGEST_STACK, _SMALL_STACK = 1 << 26, 1 << 23
# With more stacked channels, a weight gradient's transformed tiles leave the cache.
_DEEPEST_STACK = 256
# Fewer channels of a pixel take as long to copy as these.
_SHORTEST_COPY = 24
# With so many taps, even few channels repay their transforms.
_LONG_FILTER = 25
# With more zeros than this share, a gradient is taken to come from max pooling.
_MOSTLY_ZEROS = 0.7
# The share of a strided weight gradient's time that is not spent on the guard's doubts.
_UNDOUBTED = 0.85


def _check_offsets(*slots: Slot) -> None:
    """Tables hold 32-bit offsets."""
    for slot in slots:
        reach = sum(abs(stride) * length for stride, length in zip(slot.strides, slot.type.shape))
        if reach + slot.type.size >= 1 << 30:
            raise DeclinedError("an operand is too large for 32-bit offsets")


def takes_narrow(op: Any, inputs: Sequence[TensorType]) -> bool:
    """Whether a product's kernel reads its data in these dtypes, rather than a float32 copy."""
    data, arithmetic = inputs[0], arithmetic_for(inputs[0].dtype)
    if data.dtype in (int8, uint8) and not isinstance(op, MatMul) and op.groups > 1:
        return depthwise.fits(op.windows, op.groups, inputs[1].shape)  # which needs no instruction
    if arithmetic is None:
        return False
    if isinstance(op, MatMul):
        return data.shape[-1] % arithmetic.per_word == 0
    is_gradient = isinstance(op, WeightGradient)
    channels = inputs[is_gradient].shape[1]
    if op.groups > 1:
        weight = (data.shape[1], channels // op.groups) if is_gradient else inputs[1].shape
        return depthwise.fits(op.windows, op.groups, weight)
    if is_gradient:
        return channels > FEW_CHANNELS
    if isinstance(op, ConvTranspose) and not _reverses_well(op.windows):
        return False
    windows = op.windows.reversed() if isinstance(op, ConvTranspose) else op.windows
    return channels % arithmetic.per_word == 0 or takes_border(windows, channels)


def _reverses_well(windows: Windows) -> bool:
    """Whether its transpose can be a plain convolution that is not mostly padding."""
    return max(windows.strides) == 1 and _real_share(windows.reversed()) > 0.25


def _real_share(windows: Windows) -> float:
    """How much of the windows is not padding."""
    return math.prod(x.census().taps / x.kernel for x in axes_of(typical(windows), False))


def _is_cramped(windows: Windows) -> bool:
    """Whether the image is so small that much of the windows may be padding."""
    return any(size < 2 * (kernel - 1) for size, kernel in zip(windows.sizes, windows.kernel))


def _has_large_table(windows: Windows) -> bool:
    return (
        math.prod(windows.kernel) > 1 and math.prod(windows.counts + windows.kernel) > _LARGE_TABLE
    )


def _arithmetic(data: Slot) -> Arithmetic:
    arithmetic = arithmetic_for(data.type.dtype)
    if arithmetic is None:
        raise DeclinedError(f"this processor has no products of {data.type.dtype}")
    return arithmetic


def _is_narrow(data: Slot) -> bool:
    return data.type.dtype not in (float32, float64)


def _may_round(dtype: DType) -> bool:
    """Winograd's transforms lose a few digits, and those who choose float64 want them all."""
    return dtype == float32 or is_bfloat16(dtype)


def _winograd_size(
    windows: Windows, data: Slot, filters: int, is_weight: bool, share: float = 1
) -> int:
    """`share` is how much of the windows the alternative would sum."""
    fitted = winograd.as_lines(windows) or (winograd.fits_squares(windows) and windows)
    is_coded = data.type.dtype in (int8, uint8, int16) and windows.kernel == (3, 3)
    is_coded = is_coded and arithmetic_for(int16) is not None
    is_coded = is_coded and data.type.shape[1] <= MOST_CODED_CHANNELS
    if not settings.winograd or not fitted or not (is_coded or _may_round(data.type.dtype)):
        return 0
    windows = typical(fitted)
    batch, channels, *counts = typical((*data.type.shape[:2], *windows.counts))
    if planes := planes_to_stack(windows):
        channels *= planes
        stacked = batch * channels * counts[0] * typical(math.prod(windows.sizes[1:]))
        if stacked > _LARGEST_STACK or typical(data.type.shape[1]) < WIDTH:
            return 0
        share *= 1 - costs.TRANSFORM_COST / max(typical(filters), 16) / 2
    result, per_word = (batch, typical(filters), *counts), _arithmetic(data).per_word
    speed = INT16.per_word if is_coded else 1
    if min(channels, result[1]) < 16:
        return 0
    shares = winograd.time_shares(result, windows, channels, is_weight, share / per_word, speed)
    return min([(1, 0), *((share, size) for size, share in shares.items())])[1]


def _ways_to_split(windows: Windows, transposed: bool) -> list[Phases]:
    """None for filters that Winograd's method takes whole."""
    is_whole = winograd.as_lines(windows) or winograd.fits_squares(windows)
    return [] if is_whole else phases_of(windows, transposed)


def _phased_method(
    windows: Windows,
    ways: Sequence[Phases],
    data: Slot,
    filters: int,
    is_weight: bool,
    share: float,
) -> tuple[int, Phases] | None:
    """The size, and the best of these ways to split the filter, if that beats direct convolution."""
    if not ways or not settings.winograd or data.type.dtype != float32:
        return None
    windows, (batch, channels, filters) = typical((windows, (*data.type.shape[:2], filters)))
    options = [
        (time, size, phases)
        for phases in ways
        for size, time in _phased_shares(
            windows, phases, (batch, channels, filters), is_weight, share
        ).items()
    ]
    return min(options)[1:] if options and min(options)[0] < 1 else None


def _phased_shares(
    windows: Windows, phases: Phases, sizes: Shape, is_weight: bool, share: float
) -> dict[int, float]:
    own, (batch, channels, filters) = phases.windows(windows), sizes
    is_long = math.prod(phases.kernel) >= _LONG_FILTER and not phases.transposed
    if min(channels, filters) < 6 * costs.TRANSFORM_COST and not (is_long and filters >= 16):
        return {}
    if phases.transposed:
        # The guard refuses a tile in which all the taps that a window is sure of are padding.
        if phases.is_ragged and phases.places(windows.before)[:, 1:].max() > 1:
            return {}
        share *= math.prod(windows.counts) / math.prod(own.counts)
    # The guard trusts only the phases that have all their taps, and needs many terms from those.
    elif channels * phases.complete < 2 * math.prod(phases.sides):
        return {}
    copying = costs.TRANSFORM_COST * max(_SHORTEST_COPY / channels, 1)
    operands = batch * (channels * math.prod(windows.sizes) + filters * math.prod(windows.counts))
    channels *= phases.stacked
    stacked = batch * channels * math.prod(own.sizes)
    if channels > LONGEST_SUM or stacked > min(operands + _SMALL_STACK, _LARGEST_STACK):
        return {}
    share *= math.prod(phases.kernel) / (phases.number * math.prod(phases.sides))
    share -= copying / max(filters, 16) / math.prod(phases.sides)
    return winograd.time_shares((batch, filters, *own.counts), own, channels, is_weight, share)


def convolution(op: Any, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    _check_offsets(*inputs[:2])
    product, epilogue = product_of(op), Epilogue(op, inputs, outputs[0], axis=1)
    flipped, lower = isinstance(product, ConvTranspose), partial(_by_channels, epilogue, outputs[0])
    is_uniform = set(epilogue.form.dtypes) in ({float32}, {float64})
    if is_uniform and not epilogue.form.varies and (not flipped or _reverses_well(product.windows)):
        windows = product.windows.reversed() if flipped else product.windows
        if planar.fits(windows, product.groups, inputs[0], outputs[0]):
            kernel = planar.convolve(product, flipped, epilogue.body, inputs, outputs[0].type.shape)
            return _for_finite_weights(kernel) if flipped else kernel
    if is_uniform and not any(by_row for by_row, _ in epilogue.form.varies):
        image, maps = (outputs[0], inputs[0]) if flipped else (inputs[0], outputs[0])
        if problem := _as_im2col(product, image, maps, "transposed" if flipped else "convolution"):
            return im2col.convolve(problem, flipped, inputs[1], epilogue)
    return lower(product, inputs) if flipped else closing_gaps(lower, product, inputs, 0)


def _as_im2col(op: Any, image: Slot, maps: Slot, kind: str) -> im2col.Problem | None:
    """None unless that should beat the methods for channels-last, with their conversions."""
    result, saved = {"convolution": maps, "transposed": image}.get(kind), 0.0
    for slot in (image, maps):
        converting = 3 * costs.reordering_cycles(*typical((slot.type.size, slot.type.nbytes)))
        if slot.strides != row_major(slot.type.shape):  # a result's next reader may not mind
            saved -= converting / 2 if slot is result else converting
        elif slot.strides[1] > 1 and slot.type.shape[1] > 1:
            saved += converting
    # Groups have no table of windows to fall back on, and their regions may be single pixels.
    is_wide = kind == "convolution" and 1 < op.groups <= typical(maps.type.shape[1]) // WIDTH
    is_wide = is_wide and typical(math.prod(op.windows.kernel)) > 27
    if (saved <= 0 and not is_wide) or not op.windows.kernel:
        return None
    shapes, dtype = (image.type.shape, maps.type.shape), maps.type.dtype
    problem = im2col.Problem(op.windows, op.groups, *shapes, dtype)
    if (ours := problem.cost(kind)) == math.inf:
        return None
    if result is None:
        linewise = linewise_gradient.Problem(op.windows, op.groups, maps, image)
        each = min(linewise.cost, direct_gradient.cost(op.windows, linewise.groups, dtype))
        theirs = each * typical(maps.type.size // maps.type.shape[1])
    else:
        data = maps if result is image else image
        other = regional.Problem(op.windows, op.groups, result is image, data, result.type.shape[1])
        theirs = other.cost * typical(other.pixels)
    overlap = math.prod(op.windows.kernel) > math.prod(op.windows.strides)
    may_transform = overlap and op.groups == 1 and min(typical(problem.groups[1:])) >= 16
    return problem if ours < theirs * (0.4 if may_transform else 0.9) + saved else None


def _by_channels(epilogue: Epilogue, output: Slot, product: Any, inputs: Sequence[Slot]) -> Kernel:
    """The methods whose vectors lie across the channels."""
    (data, weight), result = inputs[:2], output.type.shape
    flipped, is_narrow = isinstance(product, ConvTranspose), _is_narrow(data)
    # With stride 1, a transposed convolution is a plain one with the flipped filter.
    is_plain = not (flipped and max(product.windows.strides) > 1)
    windows = product.windows.reversed() if flipped and is_plain else product.windows
    # Beyond 3x3 terms, the depthwise kernel runs out of registers.
    is_small = math.prod(windows.kernel) <= 9 * (math.prod(windows.strides) if flipped else 1)
    if depthwise.fits(windows, product.groups, weight.type.shape) and (is_small or is_narrow):
        kernel = depthwise.convolve(product, flipped, data, weight, result, epilogue)
        return _for_finite_weights(kernel) if flipped else kernel
    is_dense = product.groups == 1 and is_plain
    may_skip = is_dense and _may_skip_zeros(data, data.type.shape[1], result[1])
    sparse_share = costs.skipping_cost(1 - data.zero_share) if may_skip else 1
    skips_zeros = sparse_share < 1 and sparse_share < _real_share(windows)
    if is_dense:
        is_hollow = max(windows.dilations) > 1 or len(windows.kernel) > 2
        is_hollow = is_hollow or _is_cramped(typical(windows))
        share = _real_share(windows) if is_hollow and not is_narrow else 1
        share = sparse_share if skips_zeros else share
        if size := _winograd_size(windows, data, result[1], weight.is_weight, share):
            kernel = winograd.convolve(size, data, weight, result, windows, flipped, epilogue)
            return _for_finite_weights(kernel) if flipped and planes_to_stack(windows) else kernel
    if product.groups == 1 and (ways := _ways_to_split(windows, not is_plain)):
        share = min(sparse_share, _real_share(windows))
        if method := _phased_method(windows, ways, data, result[1], weight.is_weight, share):
            size, phases = method
            kernel = winograd.convolve(
                size, data, weight, result, windows, flipped, epilogue, phases
            )
            return _for_finite_weights(kernel) if flipped and is_plain else kernel
    is_matrix = is_dense and max(windows.kernel) == 1 and typical(result[1]) >= WIDTH
    if not is_narrow and not is_matrix and (not skips_zeros or _has_large_table(windows)):
        problem = regional.Problem(product.windows, product.groups, flipped, data, result[1])
        slides = is_plain and sliding.fits(windows, product.groups, weight.type)
        if slides and sliding.cost(windows, result[1]) < 0.8 * problem.cost:
            kernel = sliding.convolve(windows, flipped, data, weight, epilogue)
            return _for_finite_weights(kernel) if flipped else kernel
        if flipped:
            layouts = scattering.layouts_for(problem, epilogue, output)
            if 1.1 * scattering.cost(problem, layouts) < problem.cost:
                return scattering.convolve(problem, layouts, epilogue)
        if flipped or not is_dense or problem.beats_table() or _has_large_table(windows):
            kernel = regional.convolve(problem, epilogue)
            return _for_finite_weights(kernel) if not flipped and windows.is_padded else kernel
    arithmetic = _arithmetic(data)
    rows = window_rows(windows, data, arithmetic.per_word)
    tile = tile_shape(rows.length, result[1], arithmetic.dtype)
    axes = int(flipped), 1 - flipped
    skips = _may_skip_zeros(data, rows.run, result[1])
    weights = Panels(weight.type.shape, *axes, tile.columns, flipped, 0, arithmetic, skips)
    kernel = gemm("convolution:direct", rows, weights, result[1], tile, epilogue)
    return _for_finite_weights(kernel) if flipped and windows.is_padded else kernel


def _may_skip_zeros(data: Slot, run: int, columns: int) -> bool:
    has_zeros = data.zero_share > 0 and data.type.dtype == float32
    return has_zeros and costs.is_worth_skipping(*typical((run, columns)))


def _for_finite_weights(kernel: Kernel) -> Kernel:
    """For one that skips a convolution's padding, or adds padding to a transposed one."""
    return dataclasses.replace(kernel, finite_only=[1])


def _skips_maps(op: Any, maps: Slot, weight: Shape, share: float) -> bool:
    """`share` is the time that the alternative takes, beside a direct sum."""
    if maps.zero_share <= _MOSTLY_ZEROS or op.groups > 1 or maps.type.dtype != float32:
        return False
    if not pooled_gradient.fits(op.windows, maps.type.shape[0], weight[1]):
        return False
    windows, weight = typical((op.windows, weight))
    direct = direct_gradient.cost(windows, Groups(1, weight[1], weight[0]), float32)
    return pooled_gradient.cost(windows, weight, 1 - maps.zero_share) < share * direct


def weight_gradient(op: Any, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    _check_offsets(*inputs, *outputs)
    if not _is_narrow(inputs[1]) and (problem := _as_im2col(op, inputs[1], inputs[0], "gradient")):
        return im2col_gradient.weight_gradient(problem)
    return closing_gaps(partial(_weight_gradient, outputs[0].type.shape), op, inputs, 1)


def _weight_gradient(weight: Shape, op: Any, inputs: Sequence[Slot]) -> Kernel:
    maps, data = inputs
    is_narrow = _is_narrow(data)
    is_small = math.prod(weight[2:]) <= 25
    if depthwise.fits(op.windows, op.groups, weight) and (is_small or is_narrow):
        return depthwise.weight_gradient(op.windows, maps, data, weight)
    is_square = op.groups == 1 and winograd.fits_squares(op.windows) and weight[-1] == 3
    size = _winograd_size(op.windows, data, weight[0], is_weight=False) if is_square else 0
    phases = None
    if op.groups == 1 and not is_square:
        most = max(math.prod(op.windows.strides), _DEEPEST_STACK // typical(weight[1]))
        ways = phases_of(op.windows, transposed=False)
        ways = [x for x in ways if x.sides[-2] in (2, 3) and x.number <= most]
        share = _UNDOUBTED * _real_share(op.windows) if ways else 0
        size, phases = _phased_method(op.windows, ways, data, weight[0], False, share) or (0, None)
    if _skips_maps(op, maps, weight, 0.6 if size else 1):
        return pooled_gradient.weight_gradient(op.windows, maps, data, weight)
    if size:
        return winograd_gradient.weight_gradient(size, maps, data, weight, op.windows, phases)
    is_large = _has_large_table(op.windows)
    if not is_narrow and (op.groups > 1 or min(typical(weight[:2])) < 2 * WIDTH or is_large):
        problem = linewise_gradient.Problem(op.windows, op.groups, maps, data)
        direct = direct_gradient.cost(op.windows, problem.groups, data.type.dtype)
        if problem.cost < direct * (8 if is_large else 0.9):
            return linewise_gradient.weight_gradient(problem)
    most = direct_gradient.most_bordered(op.windows, op.groups, data.type.dtype)
    rows = window_rows(op.windows, data, per_word=1, at_any_cost=True, most=most)
    return direct_gradient.weight_gradient(maps, rows, weight, op.groups, _arithmetic(data))


def matmul(op: Any, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    if not _is_narrow(inputs[0]):
        for method in thin.better_than_packing(inputs[0], inputs[1], outputs[0]):
            with contextlib.suppress(DeclinedError):  # an epilogue may not suit the transpose
                return thin.product(op, inputs, outputs[0], method)
    (lhs, rhs), (*batch, count, depth) = inputs[:2], inputs[0].type.shape
    rank, columns = len(batch) + 2, rhs.type.shape[-1]
    _check_offsets(lhs, rhs)
    arithmetic = _arithmetic(lhs)
    per_word = arithmetic.per_word
    in_words = lhs.strides[-1] == 1 and not any(step % per_word for step in lhs.strides[:-1])
    layout = lhs.strides if in_words else row_major(lhs.type.shape)
    starts = table(offsets_of, tuple(batch), tuple(step // per_word for step in layout[:-2]))
    rows = Rows(layout, count, layout[-2] // per_word, depth // per_word)
    rows = rows._replace(matrices=math.prod(batch), starts=starts)
    tile = tile_shape(count, columns, arithmetic.dtype)
    # An operand that is packed at every call is checked at every call, which a guess cannot repay.
    is_repaid = rhs.is_weight or lhs.zero_share >= 0.5
    skips = not batch and is_repaid and _may_skip_zeros(lhs, rows.run, columns)
    weights = Panels(rhs.type.shape, rank - 1, rank - 2, tile.columns, False, 0, arithmetic, skips)
    if not batch and rhs.is_weight and may_be_small(arithmetic, rows.run):
        weights = dataclasses.replace(weights, also_bytes=True)
    epilogue = Epilogue(op, inputs, outputs[0], axis=rank - 1)
    return gemm("matmul:packed", rows, weights, columns, tile, epilogue)
