"""Quantizes a Symbol with its parameters."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from mxnet import symbol
from mxnet.context import Context, cpu
from mxnet.contrib.quantization import calibration, graph
from mxnet.ndarray.handles import with_handle
from mxnet.ndarray.wrapping import placement_for
from mxnet.symbol import Symbol
from remx.transforms.quantization import Choices

Params = Mapping[str, Any]
Model = tuple[Symbol, dict[str, Any], Params]
BACKEND = "MKLDNN_QUANTIZE"
CPU = cpu()


def listed(names: Sequence[str] | None, what: str) -> list[str]:
    if isinstance(names, str) or not all(isinstance(name, str) for name in names or ()):
        raise ValueError(f"{what} must be a list of strings, not {names!r}")
    return list(names or ())


def quantize_graph(
    sym: Symbol,
    arg_params: Params,
    aux_params: Params,
    ctx: Context = CPU,
    excluded_sym_names: Sequence[str] | None = None,
    excluded_op_names: Sequence[str] | None = None,
    calib_mode: str | None = "entropy",
    quantized_dtype: str = "int8",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    LayerOutputCollector: Any = None,
    logger: Any = None,
) -> tuple[Symbol, dict[str, Any], Params, Any]:
    """The quantized model before calibration, and a collector for `calib_graph`.

    Make `collector.collect` the monitor callback of the float model, with `monitor_all`, and run it.
    With calib_mode="customize" it is LayerOutputCollector, which must fill a `min_max_dict`.
    Outputs that share a name share a range, which covers them all.
    """
    placement_for(ctx)
    excluded = listed(excluded_sym_names, "excluded_sym_names")
    operators = listed(excluded_op_names, "excluded_op_names")
    choices = Choices(quantized_dtype, quantize_mode, quantize_granularity, excluded, operators)
    qsym = graph.quantized_symbol(sym, choices, arg_params.keys())
    watched = graph.outputs_to_calibrate(qsym)
    collectors = {
        "entropy": calibration.HistogramCollector(include_layer=watched, logger=logger),
        "naive": calibration.ExtremesCollector(quantized_dtype, watched, logger),
        "customize": LayerOutputCollector,
        "none": None,
    }
    if (calib_mode or "none") not in collectors:
        raise ValueError(f"calib_mode must be one of {', '.join(collectors)}, not {calib_mode!r}")
    if (calib_mode == "customize") != (LayerOutputCollector is not None):
        raise ValueError("calib_mode='customize' and LayerOutputCollector go together")
    if logger is not None:
        logger.info("%d outputs are to be quantized, with calib_mode=%s", len(watched), calib_mode)
    collector = collectors[calib_mode or "none"]
    return qsym, graph.quantized_parameters(qsym, arg_params), aux_params, collector


def calib_graph(
    qsym: Symbol,
    arg_params: Params,
    aux_params: Params,
    collector: Any,
    calib_mode: str = "entropy",
    quantized_dtype: str = "int8",
    logger: Any = logging,
) -> Model:
    """The model from `quantize_graph`, with the ranges that its collector has found."""
    if calib_mode == "entropy":
        ranges = calibration.clipped_ranges(collector.hist_dict, quantized_dtype, logger=logger)
    elif calib_mode in ("naive", "customize"):
        ranges = collector.min_max_dict
    else:
        raise ValueError(f"calib_mode must be entropy, naive or customize, not {calib_mode!r}")
    qsym = graph.calibrated_symbol(qsym, ranges)
    return qsym, graph.quantized_parameters(qsym, arg_params), aux_params


def calibrate(
    sym: Symbol, model: Sequence[Any], params: Params, batches: Any, mode: str, dtype: str
) -> Model:
    """Runs the float graph, and calibrates what `quantize_graph` made of it."""
    qsym, arguments, states, collector = model
    names = graph.outputs_to_calibrate(qsym)
    for name, array in calibration.watched_outputs(sym, params, names, batches):
        collector.collect(name.encode(), with_handle(array))
    return calib_graph(qsym, arguments, states, collector, mode, dtype, logger=None)


def quantize_model(
    sym: Symbol | str,
    arg_params: Params,
    aux_params: Params,
    data_names: Sequence[str] = ("data",),
    label_names: Sequence[str] | None = ("softmax_label",),
    ctx: Context = CPU,
    excluded_sym_names: Sequence[str] | None = None,
    excluded_op_names: Sequence[str] | None = None,
    calib_mode: str | None = "entropy",
    calib_data: Any = None,
    num_calib_examples: int | None = None,
    quantized_dtype: str = "int8",
    quantize_mode: str = "smart",
    quantize_granularity: str = "tensor-wise",
    logger: Any = None,
) -> Model:
    """The int8 form of a model, layer by layer. `quantize_model_mkldnn` gives a quicker one.

    calib_mode "naive" takes each value's range on `calib_data`, "entropy" clips rare extremes, and
    "none" finds the ranges at every call. quantized_dtype "auto" uses uint8 where nothing is
    negative. quantize_mode "smart" quantizes a layer that is not a product only if its inputs
    already are. "channel-wise" gives each row of a fused dense layer's weight its own step.
    """
    sym = symbol.load(sym) if isinstance(sym, str | os.PathLike) else sym
    sym, excluded = graph.with_distinct_names(sym, listed(excluded_sym_names, "excluded_sym_names"))
    model = quantize_graph(
        *(sym, arg_params, aux_params, ctx, excluded, excluded_op_names),
        calib_mode=calib_mode,
        quantized_dtype=quantized_dtype,
        quantize_mode=quantize_mode,
        quantize_granularity=quantize_granularity,
        logger=logger,
    )
    if calib_mode is None or calib_mode == "none":
        return model[:3]
    if calib_data is None:
        raise ValueError(f"calib_mode={calib_mode!r} needs calib_data")
    batches = calibration.named_batches(
        calib_data, data_names, label_names or (), num_calib_examples
    )
    return calibrate(sym, model, {**arg_params, **aux_params}, batches, calib_mode, quantized_dtype)


def quantize_model_mkldnn(
    sym: Symbol,
    arg_params: Params,
    aux_params: Params,
    data_names: Sequence[str] = ("data",),
    label_names: Sequence[str] | None = ("softmax_label",),
    ctx: Context = CPU,
    excluded_sym_names: Sequence[str] | None = None,
    excluded_op_names: Sequence[str] | None = None,
    calib_mode: str | None = "entropy",
    calib_data: Any = None,
    num_calib_examples: int | None = None,
    quantized_dtype: str = "int8",
    quantize_mode: str = "smart",
    quantize_granularity: str = "tensor-wise",
    logger: Any = None,
) -> Model:
    """Like `quantize_model`, but each convolution or dense layer is one node with its BatchNorm,
    residual and activation, and each filter has its own step."""
    qsym, arguments, states = quantize_model(
        sym.get_backend_symbol(BACKEND),
        *(arg_params, aux_params, data_names, label_names, ctx),
        *(excluded_sym_names, excluded_op_names, calib_mode, calib_data, num_calib_examples),
        *(quantized_dtype, quantize_mode, quantize_granularity, logger),
    )
    return qsym.get_backend_symbol(BACKEND), arguments, states
