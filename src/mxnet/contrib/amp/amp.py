"""Mixed-precision training, and the names under which MXNet offers all of mixed precision."""

import contextlib
from collections.abc import Iterator
from typing import Any

from mxnet.context import num_gpus
from mxnet.contrib.amp import lists
from mxnet.contrib.amp.conversion import (
    convert_bucketing_module,
    convert_hybrid_block,
    convert_model,
    convert_symbol,
)
from mxnet.contrib.amp.lists import symbol_bf16
from mxnet.contrib.amp.policies import Conditions, Names, narrow_dtype, policy_for
from remx.core.dtypes import float16
from remx.core.errors import MXNetError
from remx.graph import autocast

__all__ = [
    "convert_bucketing_module",
    "convert_hybrid_block",
    "convert_model",
    "convert_symbol",
    "init",
    "init_trainer",
    "list_conditional_fp32_ops",
    "list_fp32_ops",
    "list_loss_output_functions",
    "list_lp16_fp32_ops",
    "list_lp16_ops",
    "list_lp16_use_fp32_params",
    "list_widest_type_cast",
    "lists",
    "scale_loss",
    "unscale",
]

# GluonCV's trainers look at this to see whether mixed precision is on.
_amp_initialized = False


def init(
    target_dtype: Any = "float16",
    target_precision_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    fp32_ops: Names = None,
) -> None:
    """From now on, run convolutions and dense layers in bfloat16. Call it before running a network.

    Parameters, their gradients and the results of hybridized blocks and executors stay float32.
    "float16" is for pretended GPUs, and keeps everything in float32, which is faster on a CPU.
    """
    global _amp_initialized
    for_gpus = narrow_dtype(target_dtype) == float16
    if for_gpus and not num_gpus():
        raise MXNetError(
            "float16 training needs a GPU; on a CPU, call amp.init('bfloat16'), or set REMX_GPUS=1 "
            "to train in float32 on a pretended one"
        )
    policy = policy_for(target_dtype, target_precision_ops, fp32_ops, conditional_fp32_ops)
    autocast.current.policy, _amp_initialized = None if for_gpus else policy, True


def init_trainer(optimizer_or_trainer: Any) -> None:
    """Make a Trainer skip each step whose gradients are not all finite."""
    from mxnet.gluon import Trainer

    if not _amp_initialized:
        raise AssertionError("call amp.init('bfloat16') before init_trainer")
    if not isinstance(optimizer_or_trainer, Trainer):
        raise TypeError(f"init_trainer takes a Trainer, not {type(optimizer_or_trainer).__name__}")
    optimizer_or_trainer._skips_overflow = True


def _require_prepared(trainer: Any) -> None:
    if not getattr(trainer, "_skips_overflow", False):
        raise AssertionError("call amp.init_trainer on the Trainer first")


@contextlib.contextmanager
def scale_loss(loss: Any, optimizer_or_trainer: Any) -> Iterator[Any]:
    """The loss to differentiate. bfloat16 has the range of float32, so its scale is 1."""
    _require_prepared(optimizer_or_trainer)
    yield list(loss) if isinstance(loss, tuple) else loss


def unscale(optimizer_or_trainer: Any) -> None:
    """Make the gradients those of the loss as it was before `scale_loss`, which with a scale of 1
    they already are."""
    _require_prepared(optimizer_or_trainer)


def _listing(entries: Any, summary: str) -> Any:
    def listed(target_dtype: Any) -> Any:
        narrow_dtype(target_dtype)
        return entries

    listed.__doc__ = summary
    return listed


list_lp16_ops = _listing(symbol_bf16.BF16_FUNCS, "The operators that run in 16 bits.")
list_fp32_ops = _listing(symbol_bf16.FP32_FUNCS, "The operators that run in float32.")
list_lp16_fp32_ops = _listing(symbol_bf16.BF16_FP32_FUNCS, "The operators that run in either.")
list_conditional_fp32_ops = _listing(
    symbol_bf16.CONDITIONAL_FP32_FUNCS, "The operators whose attributes may call for float32."
)
list_widest_type_cast = _listing(
    symbol_bf16.WIDEST_TYPE_CASTS, "The operators that run in their widest input's dtype."
)
list_loss_output_functions = _listing(symbol_bf16.LOSS_OUTPUT_FUNCTIONS, "The loss heads.")
list_lp16_use_fp32_params = _listing(
    symbol_bf16.BF16_USE_FP32_PARAMS, "The inputs that stay float32 beside 16-bit data."
)
