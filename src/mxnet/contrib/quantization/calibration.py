"""Watches a float network on sample data, to find the range of each value that will be quantized."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mxnet import autograd
from mxnet import ndarray as nd
from mxnet.context import cpu
from mxnet.io import DataBatch
from mxnet.ndarray.wrapping import wrapper_for
from mxnet.symbol import Group, Symbol
from remx.core.errors import MXNetValueError
from remx.ops.quantization.calibration import best_threshold
from remx.ops.quantization.conversion import Range
from remx.runtime.compiled import CompiledFunction
from remx.runtime.state import state

# The counts, their edges, the least and the greatest value, and the magnitude of the outer edges.
Histogram = tuple[Any, Any, float, float, float]
Batch = Mapping[str, nd.NDArray]


class _Collector:
    def __init__(self, include_layer: Collection[str] | None, logger: Any) -> None:
        self.include_layer, self.logger = include_layer, logger

    def collect(self, name: str | bytes, arr: nd.NDArray) -> None:
        """Takes note of one output. It can be an executor's monitor callback."""
        name = name.decode() if isinstance(name, bytes) else name
        if (self.include_layer is None or name in self.include_layer) and arr.size:
            values = arr.asnumpy()
            low, high = float(values.min()), float(values.max())
            if not np.isfinite([low, high]).all():
                raise MXNetValueError(f"{name} is not finite on the calibration data")
            self._add(name, values, low, high)
            if self.logger is not None:
                self.logger.debug("%s lies between %f and %f", name, low, high)

    def _add(self, name: str, values: np.ndarray, low: float, high: float) -> None:
        raise NotImplementedError


class ExtremesCollector(_Collector):
    """Keeps each output's least and greatest value in `min_max_dict`."""

    def __init__(
        self, quantized_dtype: str, include_layer: Collection[str] | None = None, logger: Any = None
    ) -> None:
        super().__init__(include_layer, logger)
        self.quantized_dtype = quantized_dtype
        self.min_max_dict: dict[str, Range] = {}

    def _add(self, name: str, values: np.ndarray, low: float, high: float) -> None:
        before = self.min_max_dict.get(name, (low, high))
        self.min_max_dict[name] = min(before[0], low), max(before[1], high)


class HistogramCollector(_Collector):
    """Keeps each output's histogram, which is symmetric about 0, in `hist_dict`."""

    def __init__(
        self, num_bins: int = 8001, include_layer: Collection[str] | None = None, logger: Any = None
    ) -> None:
        super().__init__(include_layer, logger)
        self.num_bins = num_bins
        self.hist_dict: dict[str, Histogram] = {}

    def _add(self, name: str, values: np.ndarray, low: float, high: float) -> None:
        old = self.hist_dict.get(name)
        low, high = (low, high) if old is None else (min(low, old[2]), max(high, old[3]))
        reach = max(-low, high, 1e-30)
        edges = np.linspace(-reach, reach, self.num_bins + 1)
        wide = values.reshape(-1).astype(np.float32, copy=False)  # 16 bits cannot number the bins
        bins = ((wide / reach + 1) * (self.num_bins / 2)).astype(np.intp)
        counts = np.bincount(bins.clip(0, self.num_bins - 1), minlength=self.num_bins).astype(float)
        if old is not None:  # its bins are spread over the new ones, which may be wider
            counts += np.diff(np.interp(edges, old[1], np.concatenate([[0], np.cumsum(old[0])])))
        self.hist_dict[name] = counts, edges, low, high, reach


def threshold_of(histogram: Histogram, dtype: str, codes: int = 255) -> tuple[float, float]:
    """Where to clip, and the divergence that remains."""
    counts, edges, low = np.asarray(histogram[0]), np.asarray(histogram[1]), histogram[2]
    is_unsigned = low >= 0 and dtype != "int8"
    levels = codes + 1 if is_unsigned else codes // 2 + 1
    threshold, divergence = best_threshold(counts, edges, levels)
    return max(threshold, _least_safe_threshold(counts, edges, levels)), divergence


def _least_safe_threshold(counts: np.ndarray, edges: np.ndarray, levels: int) -> float:
    """The least whose squared error is within twice the best. Values that recur, as over an image's
    background, make the divergence alone clip far too much."""
    centres = (edges[1:] + edges[:-1]) / 2
    magnitudes = np.abs(centres)
    candidates = edges[-1] * np.arange(1, 257) / 256
    excess = magnitudes - candidates[:, None]
    clipping = np.maximum(excess, 0) ** 2 @ counts
    errors = clipping + counts.sum() * (candidates / max(levels - 1, 1)) ** 2 / 12
    return float(candidates[np.argmax(errors <= 2 * errors.min())])


def clipped_ranges(
    histograms: Mapping[str, Histogram], dtype: str, codes: int = 255, logger: Any = None
) -> dict[str, Range]:
    ranges = {}
    for name, histogram in histograms.items():
        threshold, divergence = threshold_of(histogram, dtype, codes)
        ranges[name] = 0.0 if histogram[2] >= 0 else -threshold, threshold
        (logger or logging.getLogger(__name__)).debug(
            "%s is clipped at %f, with a divergence of %f", name, threshold, divergence
        )
    return ranges


def named_batches(
    source: Iterable[Any], data_names: Sequence[str], label_names: Sequence[str], limit: int | None
) -> Iterator[Batch]:
    """From a DataIter or a DataLoader, until `limit` samples have been seen."""
    seen = 0
    for item in source:
        if isinstance(item, DataBatch):
            batch = dict(zip(data_names, item.data)) | dict(zip(label_names, item.label or ()))
        else:
            arrays = item if isinstance(item, list | tuple) else [item]
            batch = dict(zip((*data_names, *label_names), arrays))
        if not all(isinstance(batch.get(name), nd.NDArray) for name in data_names):
            raise TypeError(f"calib_data must give an NDArray for each of {', '.join(data_names)}")
        yield batch
        seen += len(batch[data_names[0]])
        if limit is not None and seen >= limit:
            return
    if not seen:
        raise ValueError("calib_data has no batches; if it is an iterator, reset() it")


def watched_outputs(
    sym: Symbol, params: Mapping[str, Any], names: Collection[str], batches: Iterable[Batch]
) -> Iterator[tuple[str, nd.NDArray]]:
    """The named inner outputs of a graph, batch after batch. Several may have one name. They come
    one by one, since all of a batch's would take gigabytes."""
    internals = sym.get_internals().as_nd_ndarray()
    wanted = {i: name for i, name in enumerate(internals.list_outputs()) if name in names}
    if not wanted:
        return
    group = Group([internals[position] for position in wanted])
    with autograd.pause():
        function = CompiledFunction(group._program(state.mode))
    inputs, labels, wrap = group.list_inputs(), list(wanted.values()), wrapper_for(cpu())
    for batch in batches:
        given = {**params, **batch}
        if missing := [name for name in inputs if name not in given]:
            raise ValueError(f"neither the parameters nor the data has {', '.join(missing)}")
        for position, result in function.each_result([given[name] for name in inputs]):
            yield labels[position], wrap(result.tensor, None)
