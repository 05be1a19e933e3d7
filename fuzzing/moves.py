"""Ways to grow a graph by elementwise operators, reductions and rearrangements."""

import math
from typing import Any

from fuzzing.sketch import Sketch

_UNARY = "relu relu tanh sigmoid negative abs square erf softsign sin cos sign floor identity"
_WITH_ATTRIBUTES: list[tuple[str, dict[str, Any]]] = [
    ("clip", {"a_min": -0.5, "a_max": 1.5}),
    ("clip", {"a_min": 0, "a_max": 6}),
    ("LeakyReLU", {"slope": 0.1}),
    *(("LeakyReLU", {"act_type": kind}) for kind in ("elu", "selu", "gelu")),
    *(("Activation", {"act_type": kind}) for kind in ("relu", "relu", "softrelu", "tanh")),
    ("smooth_l1", {"scalar": 2.0}),
    ("hard_sigmoid", {}),
    *((f"_{name}_scalar", {"scalar": 2.0}) for name in ("plus", "mul", "div", "rminus", "power")),
    ("_maximum_scalar", {"scalar": 0.5}),
    ("_greater_scalar", {"scalar": 0.0}),
    ("BlockGrad", {}),
]
_BINARY = ("add", "add", "add", "sub", "mul", "mul", "maximum", "minimum")
_REDUCTIONS = ("sum", "sum", "mean", "mean", "max", "max", "min", "nansum", "norm", "prod")


def unary(s: Sketch, x: str) -> str:
    if s.chance(0.5):
        return s.apply(s.one_of(*_UNARY.split()), x)
    operator, attributes = s.one_of(*_WITH_ATTRIBUTES)
    return s.apply(operator, x, **attributes)


def on_a_domain(s: Sketch, x: str) -> str:
    """Functions that need bounded or positive arguments."""
    if s.chance(0.3):
        operator = s.one_of("exp", "exp", "expm1", "sinh", "cosh", "tan", "arctan", "arcsinh")
        return s.apply(operator, s.apply("softsign", x))
    positive = s.apply("_plus_scalar", s.apply("abs", x), scalar=0.5)
    if s.chance(0.3):
        return s.apply("broadcast_div", s.alike(x), positive)
    if s.chance(0.15):
        return s.apply("broadcast_mod", s.apply("softsign", s.alike(x)), positive)
    if s.chance(0.15):
        return s.apply("_power_scalar", positive, scalar=s.one_of(-0.75, 1.5))
    return s.apply(
        s.one_of("log", "log2", "sqrt", "rsqrt", "cbrt", "log1p", "reciprocal"), positive
    )


def binary(s: Sketch, x: str) -> str:
    shape = s.shape(x)
    partners = [
        y
        for y in s.live
        if all(a == b or 1 in (a, b) for a, b in zip(shape[::-1], s.shape(y)[::-1]))
    ]
    if partners and s.chance(0.6):
        y = s.one_of(*partners)
    elif s.chance(0.4):
        y = s.input(shape, "data")
    else:
        own = [s.one_of(1, n) for n in shape]
        y = s.input(tuple(own[s.one_of(0, 0, len(own) - 1) :]))
        y = unary(s, y) if s.chance(0.3) else y
    return s.apply(f"broadcast_{s.one_of(*_BINARY)}", *s.rng.sample([x, y], 2))


def reduce(s: Sketch, x: str) -> str:
    operator, keepdims = s.one_of(*_REDUCTIONS), s.chance(0.6)
    axes = tuple(sorted({s.axis(x) for _ in range(s.rng.randint(1, 3))}))
    s.require(operator != "prod" or math.prod(s.shape(x)[axis] for axis in axes) <= 4)
    result = s.apply(
        operator, x, axis=None if s.chance(0.1) and operator != "prod" else axes, keepdims=keepdims
    )
    if keepdims and s.chance(0.5):
        s.live.append(result)
        return s.apply("broadcast_sub", x, result)
    return result


def transpose(s: Sketch, x: str) -> str:
    rank = len(s.shape(x))
    return s.apply("transpose", x, axes=tuple(s.rng.sample(range(rank), rank)))


def reshape(s: Sketch, x: str) -> str:
    """With MXNet's codes for sizes, so that the graph takes other shapes too."""
    axis = s.axis(x)
    factor = s.one_of(*[n for n in range(1, 9) if s.shape(x)[axis] % n == 0])
    codes = s.one_of((-3, -2), (-4, factor, -1, -2), (-4, -1, factor, -2), (-1,))
    return s.apply("reshape", x, shape=(0,) * axis + codes)


def window(s: Sketch, x: str) -> str:
    whole = (None, None, 1)
    parts = [
        (1, None, 1),
        (None, -1, 1),
        (1, -1, 1),
        (None, None, 2),
        (None, None, -1),
        (-2, None, -2),
    ]
    windows = [s.one_of(*parts) if n > 2 and s.chance(0.5) else whole for n in s.shape(x)]
    s.require(bool(windows))
    begin, end, step = zip(*windows)
    return s.apply("slice", x, begin=begin, end=end, step=step)


def concat(s: Sketch, x: str) -> str:
    axis = s.one_of(s.axis(x), 1) % len(s.shape(x))

    def rest(y: str) -> tuple[Any, ...]:
        return len(s.shape(y)), s.shape(y)[:axis], s.shape(y)[axis + 1 :]

    partners = [y for y in s.live if rest(y) == rest(x)] + [unary(s, x)]
    parts = [x, *s.rng.choices(partners, k=s.one_of(0, 1, 1, 2))]
    return s.apply("concat", *s.rng.sample(parts, len(parts)), dim=axis, num_args=len(parts))


def split(s: Sketch, x: str) -> str:
    *others, last = s.apply_all("split", x, axis=s.axis(x), num_outputs=s.one_of(2, 3))
    s.live += others
    return last


def rearrange(s: Sketch, x: str) -> str:
    axis, shape = s.axis(x), s.shape(x)
    margins = (0, 0, 0, 0, *[s.one_of(0, 1, 2) for _ in shape[2:] * 2])
    operator, count, attributes = s.one_of(
        ("flip", 1, {"axis": axis}),
        ("repeat", 1, {"repeats": 2, "axis": axis}),
        ("tile", 1, {"reps": (2,)}),
        ("expand_dims", 1, {"axis": axis}),
        ("stack", 2, {"axis": axis, "num_args": 2}),
        ("add_n", 3, {"num_args": 3}),
        ("where", 3, {}),
        ("ones_like", 1, {}),
        ("cumsum", 1, {"axis": axis}),
        ("broadcast_to", 1, {"shape": tuple(s.one_of(3, 16) if n == 1 else 0 for n in shape)}),
        ("Pad", 1, {"mode": s.one_of("constant", "edge", "reflect"), "pad_width": margins}),
        ("depth_to_space", 1, {"block_size": 2}),
    )
    return s.apply(operator, *[s.alike(x) for _ in range(count - 1)], x, **attributes)


def gather(s: Sketch, x: str) -> str:
    axis = s.axis(x)
    indices = s.input((s.one_of(1, 5),), "data", kind="indices", scale=s.shape(x)[axis])
    return s.apply("take", x, indices, axis=axis)


def rank(s: Sketch, x: str) -> str:
    """Of whole numbers, so that no order is in doubt."""
    shape, axis = s.one_of((3, 7), (2, 210), (33, 4)), s.one_of(0, 1)
    numbers = s.input(shape, "data", kind="indices", scale=s.one_of(3, 700), as_values=True)
    if s.chance(0.5):
        found = s.apply("sort", numbers, axis=axis, is_ascend=s.chance(0.5))
    else:
        found = s.apply("topk", numbers, axis=axis, k=2, ret_typ="value")
    return s.apply("broadcast_mul", found, s.input((1,)))


def count(s: Sketch, x: str) -> str:
    """Of whole numbers, many of which lie on an edge."""
    numbers = s.input((s.one_of(5, 33), 7), "data", kind="indices", scale=13, as_values=True)
    counts = s.apply("_histogram", numbers, bin_cnt=s.one_of(1, 5), range=(1.0, 11.0))
    return s.apply("broadcast_mul", s.apply("Cast", counts, dtype="float32"), s.input((1,)))


def sample(s: Sketch, x: str) -> str:
    """At quarters, which every dtype holds exactly."""
    s.require(len(s.shape(x)) == 4)
    shape = (s.shape(x)[0], 2, s.one_of(1, 3), s.one_of(2, 9))
    steps = s.input(shape, "data", kind="indices", scale=13, as_values=True)
    grid = s.apply("_minus_scalar", s.apply("_mul_scalar", steps, scalar=0.25), scalar=1.5)
    return s.apply("BilinearSampler", x, grid)


def mask(s: Sketch, x: str) -> str:
    """Operators that leave out some elements, by lengths or by indices."""
    shape = s.shape(x)
    s.require(len(shape) > 1)
    operator = s.one_of("softmax", "softmax", "pick", "SequenceMask", "SequenceLast")
    if operator.startswith("Sequence"):
        lengths = s.input(shape[1:2], "data", kind="indices", scale=shape[0])
        lengths = s.apply("_plus_scalar", lengths, scalar=1.0)
        return s.apply(operator, x, lengths, use_sequence_length=True)
    places = s.input(shape[:-1], "data", kind="indices", scale=shape[-1])
    if operator == "pick":
        return s.apply(operator, x, places, axis=-1)
    return s.apply(operator, x, s.apply("Cast", places, dtype="int32"), axis=-1, use_length=True)


def align(s: Sketch, x: str) -> str:
    s.require(len(s.shape(x)) == 3 and not s.is_sparse())
    # So the labels are in the alphabet at every size.
    scores = s.apply("concat", x, unary(s, x), x, dim=2, num_args=3)
    labels = s.input((s.shape(x)[1], s.one_of(1, 3, 9)), "data", kind="indices", scale=3)
    return s.apply("CTCLoss", scores, labels)


def suppress(s: Sketch, x: str) -> str:
    """On whole numbers, whose overlaps are too simple to lie close to the threshold."""
    boxes = s.input((s.one_of(1, 3), s.one_of(2, 45), 6), "data", kind="indices", scale=5)
    options = {"id_index": s.one_of(-1, 0), "topk": s.one_of(-1, 20), "in_format": "center"}
    kept = s.apply("_contrib_box_nms", boxes, overlap_thresh=0.2713, **options)
    return s.apply("broadcast_mul", kept, s.input((6,)))


def pool_regions(s: Sketch, x: str) -> str:
    """On whole numbers, so that no maximum is in doubt."""
    shape = (s.one_of(1, 2), s.one_of(1, 19, 32), s.one_of(1, 6), 7)
    maps = s.input(shape, "data", kind="indices", scale=9)
    rois = s.input((s.one_of(1, 6), 5), "data", kind="indices", scale=s.one_of(2, 8))
    pooled = s.apply("ROIPooling", maps, rois, pooled_size=(2, 3), spatial_scale=1.0)
    return s.apply("broadcast_mul", pooled, s.input((3,)))


def solve(s: Sketch, x: str) -> str:
    shape, flags = s.shape(x), {name: s.chance(0.5) for name in ("lower", "transpose", "rightside")}
    s.require(len(shape) > 1 and not s.is_sparse())
    side = shape[-1 if flags["rightside"] else -2]
    s.require(side <= 20)
    factors = s.input((*shape[:-2], side, side), "data", kind="indices", scale=3)
    return s.apply("linalg_trsm", s.apply("_plus_scalar", factors, scalar=4.0), x, **flags)


def control_flow(s: Sketch, x: str) -> str:
    shape, operator = s.shape(x), s.one_of("scan", "iterate", "branch")
    if operator == "branch":
        return s.apply(operator, s.input((1,), "data", kind="indices", scale=2), x)
    if operator == "iterate":
        return s.apply(operator, x, s.input(shape), times=s.one_of(1, 2, 3))
    # `foreach` takes items by index, which a row_sparse array refuses, as in MXNet.
    s.require(len(shape) > 1 and shape[0] <= 4 and not s.is_sparse())
    return s.apply(operator, x, s.input(shape[1:], "data"), s.input(shape[1:]))


def custom(s: Sketch, x: str) -> str:
    s.require(not s.is_sparse())  # which this operator refuses
    return s.apply("custom", x, s.alike(x) if s.chance(0.5) else s.input(s.shape(x)))


def assign(s: Sketch, x: str) -> str:
    s.require(bool(s.shape(x)) and not s.is_sparse())
    y = s.alike(x) if s.chance(0.5) else s.input(s.shape(x))
    how = s.one_of("row", "reshape", "out", "base", "twice", "whole")
    return s.apply("assign", x, y, how=how, buffered=s.chance(0.75))


def to_sparse(s: Sketch, x: str) -> str:
    s.require(len(s.shape(x)) == 2 and not s.prefers_numpy)
    return s.apply("stored", s.apply("relu", x), stype=s.one_of("csr", "row_sparse"))


def through_another_dtype(s: Sketch, x: str) -> str:
    cast = s.apply("Cast", x, dtype=s.one_of("float64", "float16", "bfloat16"))
    return s.apply("Cast", unary(s, cast) if s.chance(0.5) else cast, dtype="float32")
