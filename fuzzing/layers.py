"""Ways to grow a graph by a network's layers."""

import contextlib
import math
from typing import Any

from fuzzing.moves import binary, reduce, unary
from fuzzing.sketch import CHANNELS, Sketch
from remx.core.errors import MXNetError


def softmax(s: Sketch, x: str) -> str:
    options = {"temperature": 2.0} if s.chance(0.2) else {}
    operator = s.one_of("softmax", "softmax", "log_softmax", "softmin")
    return s.apply(operator, x, axis=s.one_of(-1, s.axis(x)), **options)


def prelu(s: Sketch, x: str) -> str:
    s.require(len(s.shape(x)) > 1)
    return s.apply("LeakyReLU", x, s.input(s.shape(x)[1:2]), act_type="prelu")


def channels_last(s: Sketch, x: str) -> str:
    s.require(len(s.shape(x)) == 4)
    options = {"kernel": (s.one_of(1, 2, 3), s.one_of(1, 3)), "pad": (0, 0), "layout": "NHWC"}
    if s.chance(0.4):
        return s.apply("Pooling", x, pool_type=s.one_of("max", "avg"), **options)
    filters = s.one_of(*CHANNELS)
    weight = s.input((filters, *options["kernel"], s.shape(x)[3]), scale=0.2)
    result = s.apply("Convolution", x, weight, num_filter=filters, no_bias=True, **options)
    return _with_epilogue(s, result)


def normalize(s: Sketch, x: str) -> str:
    operator = s.one_of("LayerNorm", "LayerNorm", "InstanceNorm", "GroupNorm", "L2Normalization")
    if operator == "L2Normalization":
        return s.apply(operator, x, eps=0.01, mode=s.one_of("instance", "channel"))
    axis, groups = s.one_of(-1, s.axis(x)), s.one_of(1, 2, 3)
    s.require(operator == "LayerNorm" or len(s.shape(x)) > 2)
    length, options = {
        "LayerNorm": (s.shape(x)[axis], {"axis": axis}),
        "InstanceNorm": (math.prod(s.shape(x)[1:2]), {}),
        "GroupNorm": (groups, {"num_groups": groups}),
    }[operator]
    return s.apply(operator, x, s.input((length,)), s.input((length,)), eps=0.01, **options)


def batch_norm(s: Sketch, x: str) -> str:
    s.require(len(s.shape(x)) > 1)
    axis = s.one_of(1, 1, 1, 1, s.axis(x))
    roles = [("weight", "normal")] * 2 + [("statistic", "normal"), ("statistic", "positive")]
    vectors = [s.input((s.shape(x)[axis],), r, kind=kind, stays_wide=True) for r, kind in roles]
    flags = {name: s.chance(0.2) for name in ("fix_gamma", "use_global_stats")}
    return s.apply("BatchNorm", x, *vectors, axis=axis, eps=0.01, momentum=0.75, **flags)


def dropout(s: Sketch, x: str) -> str:
    # Two could draw their seeds in either order.
    s.require(all(step.operator != "Dropout" for step in s.steps))
    return s.apply("Dropout", x, p=0.3, axes=s.one_of((), (), (s.axis(x),)))


def _windows(s: Sketch, x: str) -> dict[str, Any]:
    s.require(3 <= len(s.shape(x)) <= 5)
    count = len(s.shape(x)) - 2
    if s.chance(0.4):
        return {"kernel": (3,) * count, "stride": (s.one_of(1, 1, 2),) * count, "pad": (1,) * count}
    kernel = tuple(s.rng.randint(1, min(n, s.one_of(1, 3, 3, 5))) for n in s.shape(x)[2:])
    stride = tuple(s.one_of(1, 1, 1, 2, 2, 3) for _ in kernel)
    return {"kernel": kernel, "stride": stride, "pad": tuple(s.one_of(0, n // 2) for n in kernel)}


def pool(s: Sketch, x: str) -> str:
    if s.chance(0.1):
        return s.apply("Pooling", x, pool_type="lp", p_value=2, **_windows(s, x))
    windows = _windows(s, x)
    if s.chance(0.15):  # as tall as the data
        tall = {"kernel": s.shape(x)[2], "stride": 1, "pad": s.shape(x)[2] // 2}
        windows = {name: (tall[name], *values[1:]) for name, values in windows.items()}
    return s.apply(
        "Pooling",
        x,
        pool_type=s.one_of("max", "max", "avg", "avg", "sum"),
        global_pool=s.chance(0.15),
        count_include_pad=s.chance(0.5),
        pooling_convention=s.one_of("valid", "valid", "full"),
        **windows,
    )


def resize(s: Sketch, x: str) -> str:
    operator, attributes = s.one_of(
        ("UpSampling", {"scale": 2, "sample_type": "nearest", "num_args": 1}),
        ("_contrib_BilinearResize2D", {"height": s.one_of(3, 8), "width": s.one_of(1, 5, 11, 19)}),
        ("_contrib_AdaptiveAvgPooling2D", {"output_size": (s.one_of(1, 2, 3),) * 2}),
    )
    return s.apply(operator, x, **attributes)


def _product(s: Sketch, operator: str, x: str, *weights: str, **attributes: Any) -> str:
    """In the graph's dtype, or as mixed precision or quantization would have it."""
    if s.chance(0.08):
        operands = [s.apply("amp_cast", y, dtype="bfloat16") for y in (x, *weights)]
        result = s.apply("amp_cast", s.apply(operator, *operands, **attributes), dtype="float32")
    elif operator != "Deconvolution" and s.chance(0.08):
        name = "conv" if operator == "Convolution" else "fully_connected"
        code = s.one_of("int8", "uint8")
        data = _quantized(s, x, code, -2.9 if code == "int8" else 0.0, 2.9)
        coded = [data, *(_quantized(s, w, "int8", -1.3, 1.3) for w in weights)]
        operands = [codes for codes, *_ in coded] + [end for _, *ends in coded for end in ends]
        results = s.apply_all(f"_contrib_quantized_{name}", *operands, **attributes)
        result = s.apply("_contrib_dequantize", *results)
    else:
        result = s.apply(operator, x, *weights, **attributes)
    return _with_epilogue(s, result)


def _quantized(s: Sketch, x: str, dtype: str, low: float, high: float) -> tuple[str, ...]:
    limits = {"min_calib_range": low, "max_calib_range": high}
    return s.apply_all("_contrib_quantize_v2", x, out_type=dtype, **limits)


def _with_epilogue(s: Sketch, x: str) -> str:
    """What the compiler would like to fuse, at times with another use for a value in it."""
    for move in (batch_norm, binary, unary):
        if s.chance(0.45):
            s.live += [x] * s.chance(0.3)
            with contextlib.suppress(MXNetError):
                x = move(s, x)
    return x


def convolve(s: Sketch, x: str) -> str:
    windows, channels = _windows(s, x), s.shape(x)[1]
    groups = s.one_of(1, 1, 1, 1, channels, channels, math.gcd(channels, 12))
    filters = s.one_of(channels, *CHANNELS[::2]) if groups == 1 else groups * s.one_of(1, 1, 1, 2)
    transposed, no_bias = s.chance(0.15), s.chance(0.5)
    if s.chance(0.2):
        windows["dilate"] = tuple(s.one_of(1, 2, 2) for _ in windows["kernel"])
    first, second = (channels, filters) if transposed else (filters, channels)
    shape = (first, second // groups, *windows["kernel"])
    weights = [s.input(shape, scale=round(math.prod(shape[1:]) ** -0.5, 3))]
    weights += [] if no_bias else [s.input((filters,))]
    attributes = {"num_filter": filters, "num_group": groups, "no_bias": no_bias, **windows}
    return _product(s, "Deconvolution" if transposed else "Convolution", x, *weights, **attributes)


def downsample(s: Sketch, x: str) -> str:
    """A 1x1 convolution whose stride may move up the graph, or an average that may move ahead of it."""
    s.require(3 <= len(s.shape(x)) <= 5)
    pools, rank, filters = s.chance(0.3), len(s.shape(x)) - 2, s.one_of(*CHANNELS[:4])
    x, stride = x if pools else convolve(s, x), (s.one_of(2, 2, 3),) * rank
    weights = [s.input((filters, s.shape(x)[1], *[1] * rank), scale=0.2)]
    weights += [s.input((filters,))] if s.chance(0.5) else []
    options = {"kernel": (1,) * rank, "num_filter": filters, "no_bias": len(weights) == 1}
    if not pools:
        return _product(s, "Convolution", x, *weights, stride=stride, **options)
    window = {"kernel": (2,) * rank, "stride": stride, "pad": (s.one_of(0, 1),) * rank}
    window["count_include_pad"] = s.chance(0.5)
    y = s.apply("Convolution", x, *weights, **options)
    return s.apply("Pooling", y, pool_type="avg", **window)


def _stem_of_lines(s: Sketch) -> str:
    """For Winograd along one axis, long depthwise filters, or a gradient that pooling thins out."""
    kind = s.one_of("winograd", "depthwise", "pooled")
    batch, channels = (2, s.one_of(48, 49)) if kind == "winograd" else (1, s.one_of(16, 16, 17))
    sizes = s.one_of(
        (s.rng.randint(60, 90),), (s.rng.randint(18, 24), 3), (2, s.rng.randint(30, 40))
    )
    taps = s.one_of(5, 8, 13) if kind == "depthwise" else s.one_of(2, 3, 3, 4, 5, 6, 7)
    kernel = tuple(taps if size == max(sizes) else 1 for size in sizes)
    groups, dilation = channels if kind == "depthwise" else 1, s.one_of(1, 1, 2)
    x = s.input((batch, channels, *sizes), "data")
    weight = s.input((channels, channels // groups, *kernel), scale=0.1)
    options = {"kernel": kernel, "num_filter": channels, "num_group": groups, "no_bias": True}
    options["pad"] = tuple(n // 2 * s.one_of(dilation, dilation, 1) for n in kernel)
    options["dilate"] = (dilation,) * len(kernel)
    if kind != "pooled":
        return _product(s, s.one_of("Convolution", "Deconvolution"), x, weight, **options)
    y = s.apply(s.one_of("relu", "tanh"), s.apply("Convolution", x, weight, **options))
    window = tuple(9 if n > 1 else 1 for n in kernel)
    return s.apply("Pooling", y, pool_type="max", kernel=window, stride=window)


def _stem_of_phases(s: Sketch) -> str:
    """For Winograd on the phases of a strided or a long filter."""
    side, stride = s.one_of((4, 2), (4, 2), (5, 2), (6, 2), (6, 3), (4, 1), (6, 1), (8, 1), (7, 2))
    rank, transposed = s.one_of(1, 2, 2), s.chance(0.5)
    least = 7 if rank == 2 else 40
    sizes = [s.rng.randint(least, least + 2) * (1 if transposed else stride) for _ in range(rank)]
    channels, filters = (s.one_of(16, 17) if rank == 2 else s.one_of(48, 49) for _ in range(2))
    if stride == 1:
        sizes = [size + side for size in sizes]
    geometry = {"kernel": side, "stride": stride, "pad": s.one_of(0, 1, 2)}
    options: dict[str, Any] = {name: (value,) * rank for name, value in geometry.items()}
    if rank == 2 and side < 7 and s.chance(0.2):
        sizes, planes = [2, *sizes], {"kernel": 2, "stride": s.one_of(1, 2), "pad": s.one_of(0, 1)}
        options = {name: (planes[name], *values) for name, values in options.items()}
    x, s.most_elements = s.input((1, channels, *sizes), "data"), max(s.most_elements, 20_000)
    ends = (channels, filters) if transposed else (filters, channels)
    weight = s.input((*ends, *options["kernel"]), scale=0.1)
    operator = "Deconvolution" if transposed else "Convolution"
    return _product(s, operator, x, weight, num_filter=filters, no_bias=True, **options)


def stem(s: Sketch) -> str:
    """An input and a convolution that suit Winograd's kernels, or those for wide pictures or filters."""
    if s.chance(0.25):
        return _stem_of_lines(s)
    if s.chance(0.15):
        return _stem_of_phases(s)
    dilation, kind = 1, s.rng.random()
    if kind < 0.65:
        shape = (s.one_of(1, 2), s.one_of(16, 17, 24), s.rng.randint(3, 9), s.rng.randint(3, 8))
        filters, kernel, stride = s.one_of(16, 17, 24), (3, 3), (1, 1)
        transposed, dilation = s.chance(0.3), s.one_of(1, 1, 1, 2)
        if s.chance(0.2):
            shape, kernel, stride = (1, shape[1], 3, *shape[2:]), (s.one_of(1, 3), 3, 3), (1, 1, 1)
        elif s.chance(0.2):
            shape, kernel, dilation = (*shape[:2], shape[2] + 2, shape[3] + 2), (5, 5), 1
    elif kind < 0.8:
        shape = (s.one_of(1, 3), s.one_of(9, 24), s.one_of(1, 4), s.one_of(1, 2, 5))
        filters, kernel = s.one_of(1, 2, 3), (s.one_of(2, 5), s.rng.randint(9, 20))
        stride, transposed = (s.one_of(1, 2), 1), True
    else:
        shape = (s.one_of(1, 2), s.one_of(1, 3, 4), s.one_of(2, 3), s.rng.randint(36, 70))
        filters, kernel = s.one_of(1, 3, 4, 7), (s.one_of(1, 2), s.one_of(1, 3, 5))
        stride, transposed = (1, s.one_of(1, 1, 2)), False
    x, depth = s.input(shape, "data"), shape[1] * math.prod(kernel)
    s.live.append(x)
    channels = (shape[1], filters) if transposed else (filters, shape[1])
    weights = [s.input((*channels, *kernel), scale=round(depth**-0.5, 3))]
    weights += [s.input((filters,))] if s.chance(0.5) else []
    pad = tuple(s.one_of(0, n // 2, n // 2) * dilation for n in kernel)
    options = {"kernel": kernel, "stride": stride, "pad": pad, "no_bias": len(weights) == 1}
    options["dilate"] = (dilation,) * len(kernel)
    operator = "Deconvolution" if transposed else "Convolution"
    return _product(s, operator, x, *weights, num_filter=filters, **options)


def sparse_stem(s: Sketch) -> str:
    """Sparse data, and perhaps a layer whose weight gets a row_sparse gradient."""
    s.prefers_numpy = False
    batch, features, units = s.one_of(2, 3, 8), s.one_of(9, 33, 65), s.one_of(1, 3, 16)
    if s.chance(0.25):
        words = s.input((batch, 3), "data", kind="indices", scale=features)
        table = s.input((features, units), stype="row_sparse")
        sizes = {"input_dim": features, "output_dim": units}
        return s.apply("Embedding", words, table, sparse_grad=True, **sizes)
    stype = s.one_of("csr", "csr", "row_sparse")
    x = s.input((batch, features), "data", kind="sparse", stype=stype)
    if s.chance(0.5):
        x = s.apply(s.one_of("square", "abs", "relu", "negative", "sign"), x)
    if s.chance(0.3):
        other = s.input((batch, features), "data", kind="sparse", stype=s.one_of(stype, "default"))
        x = s.apply(s.one_of("elemwise_add", "elemwise_sub", "elemwise_mul"), x, other)
    elif stype == "csr" and s.chance(0.8):
        s.live.append(x)
        weight = s.input((features, units), stype=s.one_of("row_sparse", "row_sparse", "default"))
        return s.apply("dot", x, weight, transpose_a=False, transpose_b=False)
    return unary(s, x)


def long_sum(s: Sketch) -> str:
    """A layer whose result or gradient adds about 100,000 terms."""
    side, kind = s.rng.randint(280, 330), s.one_of("gather", "filter", "pool", "reduce", "dense")
    if kind == "gather":
        words, table = s.input((side, side), "data", kind="indices", scale=2), s.input((2, 2))
        if s.chance(0.5):
            return s.apply("take", table, words)
        return s.apply("Embedding", words, table, input_dim=2, output_dim=2)
    if kind == "dense":
        return dense(s, s.input(s.one_of((side * side, 2), (2, side * side)), "data"))
    x = s.input((1, 4 if kind == "filter" else 2, side, side), "data")
    if kind == "filter":
        groups = s.one_of(1, 2, 4)
        options = {"kernel": (1, 2), "num_filter": 4, "num_group": groups, "no_bias": True}
        return s.apply("Convolution", x, s.input((4, 4 // groups, 1, 2)), **options)
    if kind == "reduce":
        return s.one_of(reduce, batch_norm, normalize)(s, x)
    if s.chance(0.5):
        return s.apply("_contrib_AdaptiveAvgPooling2D", x, output_size=(1, 1))
    return s.apply("Pooling", x, pool_type="avg", global_pool=True, kernel=(1, 1))


def twice(s: Sketch, x: str) -> str:
    """One layer, called again on what it gave."""
    first = len(s.steps)
    y = s.one_of(convolve, dense, batch_norm, normalize)(s, x)
    layer = s.steps[first]
    s.require(layer.operands[0] == x and len(layer.operands) > 1)
    return s.apply(layer.operator, unary(s, y), *layer.operands[1:], **layer.attributes)


def unroll(s: Sketch, x: str) -> str:
    """One layer for several steps, any of whose results may be read later."""
    s.require(len(s.shape(x)) == 2)
    width = s.shape(x)[1]
    weights = s.input((width, width), scale=round(width**-0.5, 3)), s.input((width,))
    for _ in range(s.one_of(4, 6)):
        s.live.append(x)
        x = s.apply(
            "softsign",
            s.apply("FullyConnected", x, *weights, num_hidden=width, flatten=True, no_bias=False),
        )
    return x


def dense(s: Sketch, x: str) -> str:
    shape, flatten, no_bias = s.shape(x), s.chance(0.4), s.chance(0.3)
    s.require(len(shape) > 1)
    depth = math.prod(shape[1:]) if flatten else shape[-1]
    units = s.one_of(depth, *CHANNELS[::2])
    earlier = [
        y.name for y in s.inputs if y[1:3] == ((units, depth), "weight") and y.stype == "default"
    ]
    weights = earlier[:1] or [s.input((units, depth), scale=round(depth**-0.5, 3))]
    weights += [] if no_bias else [s.input((units,))]
    attributes = {"num_hidden": units, "flatten": flatten, "no_bias": no_bias}
    return _product(s, "FullyConnected", x, *weights, **attributes)


def matrix_product(s: Sketch, x: str) -> str:
    s.require(len(s.shape(x)) > 1)
    operator = {2: "dot", 3: "batch_dot"}.get(len(s.shape(x)), "linalg_gemm2")
    first = s.chance(0.5)
    result = s.apply(operator, x, s.alike(x), transpose_a=first, transpose_b=not first)
    return _with_epilogue(s, result)


def _head(s: Sketch, *shape: int) -> str:
    """Data, at times as a part of wider rows."""
    if s.chance(0.6):
        return s.input(shape, "data")
    wide = s.input((*shape[:-1], 3 * shape[-1]), "data")
    return s.apply("slice_axis", wide, axis=-1, begin=shape[-1], end=2 * shape[-1])


def attend(s: Sketch, x: str) -> str:
    """Attention with x as the queries, and any of the ways to mask its scores."""
    s.require(2 <= len(s.shape(x)) <= 4)
    *batch, _, depth = s.shape(x)
    operator = {0: "dot", 1: "batch_dot"}.get(len(batch), "linalg_gemm2")
    keys = s.alike(x) if s.chance(0.4) else _head(s, *batch, s.one_of(*CHANNELS), depth)
    count, flipped = s.shape(keys)[-2], s.chance(0.3)
    y = s.apply(operator, x, keys, transpose_a=False, transpose_b=True)
    y = s.apply("_mul_scalar", y, scalar=round(depth**-0.5, 3)) if s.chance(0.8) else y
    if splits := len(batch) == 1 and s.chance(0.3):
        y = s.apply("Reshape", y, shape=(-4, -1, math.gcd(batch[0], 6), 0, 0))
    if s.chance(0.5):
        bias = s.input(tuple(s.one_of(1, n) for n in s.shape(y)), s.one_of("data", "weight"))
        if flipped and not s.is_sparse():  # as with data, the oracle needs sparse graphs finite
            bias = s.apply("log", s.apply("relu", bias))
        y = s.apply("broadcast_add", y, bias)
    if s.chance(0.25):
        lengths = s.input(s.shape(y)[:-1], "data", kind="indices", scale=count)
        y = s.apply("softmax", y, s.apply("Cast", lengths, dtype="int32"), axis=-1, use_length=True)
    else:
        y = s.apply(s.one_of("softmax", "softmax", "softmax", "log_softmax"), y, axis=-1)
    y = s.one_of(binary, dropout)(s, y) if s.chance(0.2) else y
    y = s.apply("Reshape", y, shape=(-3, 0, 0)) if splits else y
    sides = (count, s.one_of(*CHANNELS))[:: -1 if flipped else 1]
    values = keys if not flipped and s.chance(0.5) else _head(s, *batch, *sides)
    return s.apply(operator, y, values, transpose_a=False, transpose_b=flipped)


def keep_rows(s: Sketch, x: str) -> str:
    """A slice after products, which may move ahead of them."""
    x = dense(s, attend(s, x) if s.chance(0.3) else x)
    x = s.one_of(softmax, unary, binary, dense)(s, x)
    begin, end = s.one_of((0, 1), (-1, None), (1, 3))
    return s.apply("slice_axis", x, axis=s.one_of(0, -2), begin=begin, end=end)


def recur(s: Sketch, x: str) -> str:
    s.require(len(s.shape(x)) == 3 and s.shape(x)[0] <= 6)
    mode, gates = s.one_of(("lstm", 4), ("gru", 3), ("rnn_tanh", 1), ("rnn_relu", 1))
    (_, batch, depth), size, directions = s.shape(x), s.one_of(3, 16, 17), s.one_of(1, 2)
    count = directions * gates * size * (depth + size + 2)
    parameters = s.input((count,), scale=round((depth + size) ** -0.5, 3))
    states = [s.input((directions, batch, size), "data") for _ in range(1 + (mode == "lstm"))]
    options = {"state_size": size, "num_layers": 1, "bidirectional": directions == 2}
    return s.apply("RNN", x, parameters, *states, mode=mode, **options)
