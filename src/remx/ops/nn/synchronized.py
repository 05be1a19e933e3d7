"""Batch normalisation whose batch is spread over the ranks of a job."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from remx.cluster.world import has_peers, join
from remx.core.errors import MXNetError
from remx.core.settings import settings
from remx.core.types import Shape
from remx.graph.attributes import parser_for
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Attribute, Mode, Op
from remx.ops.nn.normalization import OverBatch
from remx.ops.primitives.masking import masked
from remx.ops.primitives.standardize import ApplyStatistics, along, other_axes


class _AcrossRanks(Op):
    """Combines two vectors with those of the other ranks. It is a NumPy step inside a Plan."""

    inputs = ("first", "second")
    collective = True
    # How many elements each channel has on this rank.
    count: int
    layer: str

    def output_names(self) -> tuple[str, ...]:
        return self.inputs

    def shapes(self, first: Shape, second: Shape) -> list[Shape]:
        return [first, second]

    def _per_element(self, direction: str, *sums: np.ndarray) -> list[np.ndarray]:
        """Nothing if the batch is empty on every rank."""
        world, joined = join(), np.array(sums, np.float64)
        doing = f"the {direction} pass of SyncBatchNorm {self.layer}".rstrip()
        count, totals = world.meet(doing, joined.shape, self.count).sum(), world.add_up(joined)
        return list(totals / count) if count else []


class JoinMoments(_AcrossRanks):
    """The mean and the variance of the whole batch, from those of each rank's part.

    Those given for an empty part do not count, and are the result if all parts are empty.
    """

    def compute(self, mean: np.ndarray, variance: np.ndarray) -> list[np.ndarray]:
        mean = mean.astype(np.float64)
        own = np.array([mean, variance + mean * mean])
        mean, square = self._per_element("forward", *masked(own, self.count)) or own
        return [mean, np.maximum(square - mean * mean, 0)]


class ShareOut(_AcrossRanks):
    """The sums over the ranks, divided by the number of elements that a channel has on all."""

    def compute(self, first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
        return self._per_element("backward", first, second) or [first, second]

    def gradient(self, F: Emitter, grads: Any, *_: Any) -> Any:
        return F.all(self, *grads)


class SyncBatchNorm(OverBatch):
    """BatchNorm along axis 1. Once a distributed kvstore exists, its batch is that of all ranks.

    `ndev` counts the contexts in one process. Several share their batch under the threaded engine,
    where a result can wait for the next context's call. `key` names the layer, so that all
    can tell that they are in the same one. output_mean_var adds the mean and the variance as outputs.
    """

    names = ("_contrib_SyncBatchNorm",)
    ndev: int = 1
    training: bool = False
    # Op has a `key` of its own, so MXNet's is kept here.
    layer: str = ""

    @classmethod
    def attributes(cls) -> dict[str, Attribute]:
        shown = {name: a for name, a in super().attributes().items() if name != "layer"}
        return shown | {"key": Attribute(str, "", *parser_for(str))}

    @classmethod
    def _parse(cls, given: Mapping[str, Any], mode: Mode) -> "SyncBatchNorm":
        op = super()._parse(given, mode)
        # Alone, layers of one shape can share their compiled code.
        return op.replace(layer=str(given.get("key", ""))) if has_peers() or op.ndev > 1 else op

    def __repr__(self) -> str:
        return f"{self.title()}(ndev={self.ndev})"

    def check(self) -> None:
        if self.ndev < 1:
            raise MXNetError("ndev must be at least 1")

    def spans_contexts(self) -> bool:
        """If so, `mxnet._operators.synchronized` runs it, since only the API knows of contexts."""
        return self.ndev > 1 and self.uses_batch_statistics()

    def _spans_ranks(self) -> bool:
        return self.uses_batch_statistics() and has_peers()

    collective = property(_spans_ranks)

    def shapes(self, data: Shape, *_: Shape) -> list[Shape]:
        if self.spans_contexts() and has_peers():
            raise MXNetError(
                "batch statistics are shared between ranks or between contexts, but not both. "
                "Give each rank one context, and set num_devices=1 (ndev=1)"
            )
        if self.spans_contexts() and settings.engine == "NaiveEngine":
            raise MXNetError(
                "to share batch statistics, contexts must wait for each other: set the environment "
                "variable MXNET_ENGINE_TYPE=ThreadedEngine. Or train on one context, which uses "
                "all cores, or set num_devices=1 (ndev=1) to normalise each part by itself"
            )
        if self._spans_ranks() and settings.engine != "NaiveEngine":
            raise MXNetError(
                "the ranks must reach their layers in the same order, which a threaded engine "
                "does not promise; unset MXNET_ENGINE_TYPE"
            )
        return super().shapes(data)

    def _across(self, kind: type[_AcrossRanks], data: Operand) -> Op:
        return kind(count=data.size // max(data.shape[1], 1), layer=self.layer)

    def expand(self, F: Emitter, *inputs: Operand) -> Any:
        data, gamma, beta, *moving = inputs
        if self.spans_contexts():
            raise MXNetError("over several contexts it takes no `out`")
        if not self._spans_ranks():
            result, mean, variance, moved = self.normalize(F, *inputs)
            return [result, mean, variance, *moved]
        x = data.astype(beta.dtype)
        own = F.moments(x, axes=other_axes(1, x.ndim)) if x.size else moving
        mean, variance = F.all(self._across(JoinMoments, x), *own)
        apply = ApplyStatistics(axis=1, eps=self.eps)
        result = F(apply, x, self._factor(F, gamma), beta, mean, variance)
        return [result.astype(data.dtype), mean, variance, *self.moved(moving, (mean, variance))]

    def gradient(self, F: Emitter, grads: Any, outputs: Any, *inputs: Operand) -> Any:
        (_, mean, variance, *_), (_, by_mean, by_variance, *_) = outputs, grads
        inverse = F.rsqrt(variance + self.eps)
        if not self._spans_ranks():
            by_inverse = None if by_variance is None else by_variance * -2 / inverse**3
            return super().gradient(
                F, [grads[0], by_mean, by_inverse], [None, mean, inverse], *inputs
            )
        g, x = (operand.astype(mean.dtype) for operand in (grads[0], inputs[0]))
        others, centred = other_axes(1, x.ndim), x - along(mean, 1, x.ndim)
        # These two are this rank's part, which the kvstore sums like any other gradient.
        by_beta, by_gamma = g.sum(others), (g * centred).sum(others) * inverse

        def by_data() -> Operand:
            scale = self._factor(F, inputs[1]) * inverse
            level, slope = -scale * by_beta, -scale * inverse * by_gamma
            level = level if by_mean is None else level + by_mean
            slope = slope if by_variance is None else slope + by_variance * 2
            shared = F.all(self._across(ShareOut, x), level, slope)
            scale, level, slope = (along(vector, 1, x.ndim) for vector in (scale, *shared))
            return g * scale + level + centred * slope

        return [by_data, None if self.fix_gamma else by_gamma, by_beta]
