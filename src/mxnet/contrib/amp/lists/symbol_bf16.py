"""Each operator is in exactly one of five lists. One that is not named here is in FP32_FUNCS."""

import remx.ops  # noqa: F401  (registers the operators)
from remx.graph.op import find_op, registry


def _with_aliases(names: str) -> list[str]:
    return [alias for name in names.split() for alias in find_op(name).names]


# Their inputs are converted to bfloat16.
BF16_FUNCS = _with_aliases(
    """Convolution Deconvolution FullyConnected batch_dot
    _contrib_interleaved_matmul_selfatt_qk _contrib_interleaved_matmul_selfatt_valatt
    _contrib_interleaved_matmul_encdec_qk _contrib_interleaved_matmul_encdec_valatt"""
)

# If their inputs differ, all are converted to float32.
WIDEST_TYPE_CASTS = _with_aliases(
    """elemwise_add elemwise_sub broadcast_add broadcast_sub add_n Concat stack
    _npi_add _npi_subtract"""
)

# They run in float32 if an attribute has one of these values.
CONDITIONAL_FP32_FUNCS = [
    ("Activation", "act_type", ["sigmoid", "tanh", "softrelu", "softsign"]),
    ("LeakyReLU", "act_type", ["elu", "selu", "prelu", "gelu"]),
    ("Pooling", "pool_type", ["sum", "lp"]),
]

# They run in float32 if 16 bits would round one of these attributes, as they do 1 - 1e-4 to 1.
EXACT_ATTRIBUTES = {"clip": ["a_min", "a_max"], "Pad": ["constant_value"]}

# Nothing here saturates or takes a scalar. Near 1, bfloat16 has steps of 0.004, so a narrow sigmoid
# or tanh would reach its limit early, and give an infinite logarithm and a gradient of 0.
_NAMED = _with_aliases(
    """BatchNorm _contrib_BatchNormWithReLU Pad relu clip abs
    transpose SwapAxis slice slice_axis SliceChannel Cast amp_cast amp_multicast"""
)
_CONDITIONAL = _with_aliases(" ".join(row[0] for row in CONDITIONAL_FP32_FUNCS))
_OTHERWISE = {*BF16_FUNCS, *WIDEST_TYPE_CASTS, *_CONDITIONAL}
_PUBLIC = {name: kind for name, kind in registry.items() if not kind.internal}

# They run in whichever precision they are given.
BF16_FP32_FUNCS = [
    name
    for name, kind in _PUBLIC.items()
    if name in _NAMED or kind.view is True or not kind.inputs or name.endswith("_update")
]

# Their inputs are converted to float32.
FP32_FUNCS = sorted(_PUBLIC.keys() - _OTHERWISE - set(BF16_FP32_FUNCS))

LOSS_OUTPUT_FUNCTIONS = [name for name, kind in _PUBLIC.items() if kind.loss_head is True]

# The inputs that stay float32 beside bfloat16 data.
BF16_USE_FP32_PARAMS = {
    name.removeprefix("_contrib_"): ["", *find_op(name).inputs[1:]]
    for name in ("BatchNorm", "_contrib_BatchNormWithReLU")
}
