"""Post-training quantization to 8-bit integers."""

from mxnet.contrib.quantization.blocks import quantize_net, quantize_net_v2
from mxnet.contrib.quantization.models import (
    calib_graph,
    quantize_graph,
    quantize_model,
    quantize_model_mkldnn,
)
from mxnet.contrib.quantization.private_names import (  # noqa: F401
    _calibrate_quantized_sym,
    _get_optimal_threshold,
    _get_optimal_thresholds,
    _LayerHistogramCollector,
    _LayerOutputMinMaxCollector,
    _quantize_params,
    _quantize_symbol,
    combine_histogram,
)

__all__ = [
    "calib_graph",
    "combine_histogram",
    "quantize_graph",
    "quantize_model",
    "quantize_model_mkldnn",
    "quantize_net",
    "quantize_net_v2",
]
