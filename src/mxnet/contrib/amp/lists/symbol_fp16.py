"""The lists for float16, which are those for bfloat16."""

from mxnet.contrib.amp.lists.symbol_bf16 import BF16_FP32_FUNCS as FP16_FP32_FUNCS
from mxnet.contrib.amp.lists.symbol_bf16 import BF16_FUNCS as FP16_FUNCS
from mxnet.contrib.amp.lists.symbol_bf16 import (
    CONDITIONAL_FP32_FUNCS,
    FP32_FUNCS,
    LOSS_OUTPUT_FUNCTIONS,
    WIDEST_TYPE_CASTS,
)

__all__ = [
    "CONDITIONAL_FP32_FUNCS",
    "FP16_FP32_FUNCS",
    "FP16_FUNCS",
    "FP32_FUNCS",
    "LOSS_OUTPUT_FUNCTIONS",
    "WIDEST_TYPE_CASTS",
]
