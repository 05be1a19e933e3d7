"""Data-parallel training from before Module, and helpers that programs' own loaders import."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mxnet.context import Context
from mxnet.module import executor_group, inputs
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

__all__ = ["DataParallelExecutorGroup", "DataParallelExecutorManager"]


def _split_input_slice(batch_size: int, work_load_list: Sequence[float]) -> list[slice]:
    """Consecutive rows for each context, in proportion to its load."""
    return inputs.shares(batch_size, work_load_list)


def _check_arguments(symbol: Symbol) -> None:
    """Raises ValueError if two arguments, or two auxiliary states, have one name."""
    for names in (symbol.list_arguments(), symbol.list_auxiliary_states()):
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"the symbol has several variables named {', '.join(repeated)}")


def _load_general(data: Iterable[NDArray], targets: Iterable[Any]) -> None:
    """Copies each array to its target: an array, or a `(rows, array)` pair for each context."""
    for whole, target in zip(data, targets):
        pairs = [(slice(None), target)] if isinstance(target, NDArray) else target
        runs, arrays = zip(*pairs)
        for part, array in zip(inputs.scattered(whole, 0, runs), arrays):
            part.copyto(array)


def _load_data(batch: Any, targets: Iterable[Any]) -> None:
    _load_general(batch.data, targets)


def _load_label(batch: Any, targets: Iterable[Any]) -> None:
    _load_general(batch.label, targets)


class DataParallelExecutorGroup:
    """An executor for each context, which takes its slice of the rows that `train_data` describes."""

    def __init__(
        self,
        sym: Symbol,
        arg_names: Sequence[str],
        param_names: Sequence[str],
        ctx: Sequence[Context],
        slices: Sequence[slice],
        train_data: Any,
        shared_group: "DataParallelExecutorGroup | None" = None,
    ) -> None:
        _check_arguments(sym)
        self.param_idx = [i for i, name in enumerate(arg_names) if name in param_names]
        sizes = [run.stop - run.start for run in slices]
        data, labels = (
            [inputs.with_shape(x, (sum(sizes), *x.shape[1:])) for x in inputs.described(shapes)]
            for shapes in (train_data.provide_data, train_data.provide_label)
        )
        group = executor_group.DataParallelExecutorGroup(
            sym,
            ctx,
            sizes,
            data,
            labels,
            [arg_names[i] for i in self.param_idx],
            for_training=True,
            inputs_need_grad=False,
            shared_group=shared_group._group if shared_group else None,
        )
        self._group: executor_group.DataParallelExecutorGroup = group
        self.slices, self.train_execs = slices, group.execs
        self.data_names, self.label_names = group.data_names, group.label_names
        self.param_names, self.aux_names = group.param_names, group.aux_names
        self.data_arrays, self.label_arrays = group.data_arrays, group.label_arrays or []
        self.param_arrays, self.grad_arrays = group.param_arrays, group.grad_arrays
        self.aux_arrays, self.shared_data_arrays = group.aux_arrays, group.shared_data_arrays

    def load_data_batch(self, data_batch: Any) -> None:
        """Give each executor its rows of the data and the labels."""
        _load_data(data_batch, self.data_arrays)
        _load_general(data_batch.label or (), self.label_arrays)

    def forward(self, is_train: bool = False) -> None:
        """Run the batch that was loaded last."""
        for executor in self.train_execs:
            executor.forward(is_train)

    def backward(self) -> None:
        """Fill `grad_arrays`."""
        self._group.backward()

    def update_metric(self, metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Give a metric each executor's outputs, with its rows of the labels."""
        parts = labels if pre_sliced else [[x[run] for x in labels] for run in self.slices]
        for own, executor in zip(parts, self.train_execs):
            metric.update(own, executor.outputs)


class DataParallelExecutorManager:
    """Runs a symbol on several contexts. `sym_gen` gives the symbol for a batch's `bucket_key`."""

    def __init__(
        self,
        symbol: Symbol,
        ctx: Sequence[Context],
        train_data: Any,
        arg_names: Sequence[str],
        param_names: Sequence[str],
        aux_names: Sequence[str],
        work_load_list: Sequence[float] | None = None,
        logger: Any = None,
        sym_gen: Callable[[Any], Symbol] | None = None,
    ) -> None:
        loads = work_load_list or [1] * len(ctx)
        if len(loads) != len(ctx):
            raise AssertionError(f"there are {len(loads)} work loads for {len(ctx)} contexts")
        (logger or logging).info("Start training with %s", ctx)
        self.symbol, self.ctx, self.sym_gen = symbol, ctx, sym_gen
        self.arg_names, self.param_names, self.aux_names = arg_names, param_names, aux_names
        self.slices = _split_input_slice(train_data.batch_size, loads)
        self.execgrp = self._bound(symbol, train_data, None)
        self.execgrp_bucket = {train_data.default_bucket_key: self.execgrp} if sym_gen else {}
        self.curr_execgrp = self.execgrp

    def _bound(self, symbol: Symbol, shapes: Any, shared: Any) -> DataParallelExecutorGroup:
        names = self.arg_names, self.param_names
        return DataParallelExecutorGroup(symbol, *names, self.ctx, self.slices, shapes, shared)

    @property
    def param_arrays(self) -> list[list[NDArray]]:
        """For each parameter, its array on each context. Every bucket uses these."""
        return self.execgrp.param_arrays

    @property
    def grad_arrays(self) -> list[list[NDArray]]:
        """The same for the gradients."""
        return self.execgrp.grad_arrays

    @property
    def aux_arrays(self) -> list[list[NDArray]]:
        """The same for the auxiliary states."""
        return self.execgrp.aux_arrays

    def install_monitor(self, monitor: Any) -> None:
        """Have a Monitor watch every executor."""
        if self.sym_gen:
            raise NotImplementedError("to monitor buckets, use a BucketingModule")
        self.execgrp._group.install_monitor(monitor)

    def set_params(self, arg_params: Any, aux_params: Any) -> None:
        """Copy values to every context."""
        self.execgrp._group.set_params(arg_params, aux_params)

    def copy_to(self, arg_params: dict[str, NDArray], aux_params: dict[str, NDArray]) -> None:
        """Write the mean over the contexts into these dicts."""
        self.execgrp._group.get_params(arg_params, aux_params)

    def load_data_batch(self, data_batch: Any) -> None:
        """Share a batch out, binding its bucket if that is new."""
        if self.sym_gen:
            key, buckets = data_batch.bucket_key, self.execgrp_bucket
            if key not in buckets:
                buckets[key] = self._bound(self.sym_gen(key), data_batch, self.execgrp)
            self.curr_execgrp = buckets[key]
        self.curr_execgrp.load_data_batch(data_batch)

    def forward(self, is_train: bool = False) -> None:
        """Run the batch that was loaded last."""
        self.curr_execgrp.forward(is_train)

    def backward(self) -> None:
        """Fill `grad_arrays`."""
        self.curr_execgrp.backward()

    def update_metric(self, metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Give a metric the outputs of that batch."""
        self.curr_execgrp.update_metric(metric, labels, pre_sliced)
