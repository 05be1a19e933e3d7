"""Quantizes a Gluon network."""

import itertools
from collections.abc import Sequence
from typing import Any

from mxnet import ndarray as nd
from mxnet.context import Context
from mxnet.contrib.quantization import calibration, graph, models
from mxnet.contrib.quantization.models import BACKEND, CPU, listed
from mxnet.gluon.block import HybridBlock, SymbolBlock
from mxnet.gluon.block.conversion import as_block, traced
from mxnet.io import DataBatch


def _examples(data_shapes: Any, first_batch: Any) -> list[nd.NDArray]:
    """Inputs to trace the network with."""
    if data_shapes is not None:
        return [nd.zeros(x[1], dtype=getattr(x, "dtype", "float32")) for x in data_shapes]
    if isinstance(first_batch, DataBatch):
        return list(first_batch.data)
    return list(first_batch) if isinstance(first_batch, list | tuple) else [first_batch]


def _trace(network: HybridBlock, examples: Sequence[nd.NDArray], may_have_labels: bool) -> None:
    """A DataLoader does not say which of its arrays are labels, so the last ones are dropped in
    turn until the network takes the rest."""
    if isinstance(network, SymbolBlock) or network._cached_graph:
        examples = examples[: len(network._cached_graph[0])]
    for count in range(len(examples), 0, -1):
        try:
            network.optimize_for(*examples[:count])
            return
        except TypeError:
            if count == 1 or not may_have_labels:
                raise


def quantize_net_v2(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    exclude_layers: Sequence[str] | None = None,
    exclude_layers_match: Sequence[str] | None = None,
    exclude_operators: Sequence[str] | None = None,
    calib_data: Any = None,
    data_shapes: Any = None,
    calib_mode: str | None = "none",
    num_calib_examples: int | None = None,
    ctx: Context = CPU,
    LayerOutputCollector: Any = None,
    logger: Any = None,
) -> SymbolBlock:
    """The int8 form of a network, which is hybridized on the way.

    `calib_data` is a DataLoader or a DataIter; without it, give `data_shapes` as DataDescs. A layer
    whose name contains one of `exclude_layers_match` stays in float32. `quantize_model` explains
    the other options.
    """
    if not isinstance(network, HybridBlock):
        raise TypeError(f"only a HybridBlock can be quantized, not a {type(network).__name__}")
    calibrates = calib_mode not in (None, "none")
    if calib_data is None and (calibrates or data_shapes is None):
        raise ValueError("give calib_data, or with calib_mode='none' at least data_shapes")
    batches = iter(() if calib_data is None else calib_data)
    first = list(itertools.islice(batches, 1))
    if calib_data is not None and not first:
        raise ValueError("calib_data has no batches; if it is an iterator, reset() it")
    _trace(network, _examples(data_shapes, first and first[0]), data_shapes is None)
    sym, names, arguments, states = traced(network)
    fused = sym.get_backend_symbol(BACKEND)
    layers = [str(x.name) for form in (sym, fused) for x in form.get_internals().as_nd_ndarray()]
    parts = listed(exclude_layers_match, "exclude_layers_match")
    excluded = listed(exclude_layers, "exclude_layers")
    excluded += [name for name in layers if any(part in name for part in parts)]
    fused, excluded = graph.with_distinct_names(fused, excluded)
    model: Sequence[Any] = models.quantize_graph(
        *(fused, arguments, states, ctx, excluded, exclude_operators, calib_mode),
        *(quantized_dtype, quantize_mode, quantize_granularity, LayerOutputCollector, logger),
    )
    if calibrates:
        data = calibration.named_batches(
            itertools.chain(first, batches), names, (), num_calib_examples
        )
        model = models.calibrate(
            fused, model, arguments | states, data, str(calib_mode), quantized_dtype
        )
    return as_block(model[0].get_backend_symbol(BACKEND), names, model[1] | states, ctx, network)


def quantize_net(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    exclude_layers: Sequence[str] | None = None,
    exclude_layers_match: Sequence[str] | None = None,
    exclude_operators: Sequence[str] | None = None,
    calib_data: Any = None,
    data_shapes: Any = None,
    calib_mode: str | None = "none",
    num_calib_examples: int | None = None,
    ctx: Context = CPU,
    logger: Any = None,
) -> SymbolBlock:
    """`quantize_net_v2` with one step for each dense layer's weight."""
    return quantize_net_v2(
        *(network, quantized_dtype, quantize_mode, "tensor-wise"),
        *(exclude_layers, exclude_layers_match, exclude_operators, calib_data, data_shapes),
        calib_mode=calib_mode,
        num_calib_examples=num_calib_examples,
        ctx=ctx,
        logger=logger,
    )
