"""Batch normalisation that names how many devices share the batch."""

from collections.abc import Mapping
from typing import Any

from remx.core.dtypes import DType
from remx.core.errors import MXNetError
from remx.core.types import Shape
from remx.graph.attributes import parser_for
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Attribute, Op
from remx.ops.normalization import BatchNorm, Shapes


class SyncBatchNorm(Op):
    """BatchNorm along axis 1, for a batch that is spread over `ndev` devices and known by `key`.

    Batch statistics need ndev=1: a call finishes before the next device's begins, so it cannot
    wait for theirs. output_mean_var adds the mean and the variance as outputs.
    """

    names = ("_contrib_SyncBatchNorm",)
    inputs = BatchNorm.inputs
    auxiliary = BatchNorm.auxiliary
    own_dtype = BatchNorm.own_dtype
    floating = True
    heavy = True
    eps: float = 0.001
    momentum: float = 0.9
    fix_gamma: bool = True
    use_global_stats: bool = False
    output_mean_var: bool = False
    ndev: int = 1
    training: bool = False

    # Op has a `key` of its own. MXNet's only pairs up devices, so it is accepted and not kept.
    @classmethod
    def attributes(cls) -> dict[str, Attribute]:
        return super().attributes() | {"key": Attribute(str, "", *parser_for(str))}

    def __repr__(self) -> str:
        return f"{self.title()}(ndev={self.ndev})"

    def check(self) -> None:
        if self.ndev < 1:
            raise MXNetError("ndev must be at least 1")

    def _plain(self) -> BatchNorm:
        shared = ("eps", "momentum", "fix_gamma", "use_global_stats", "training")
        return BatchNorm(**{name: getattr(self, name) for name in shared})

    def output_names(self) -> tuple[str, ...]:
        names = self._plain().output_names()
        return names if self.output_mean_var else names[:1] + names[3:]

    def updates(self) -> tuple[int, ...]:
        return self._plain().updates()

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Mapping[str, Shape | None]:
        return self._plain().implied_shapes(inputs, outputs)

    def shapes(self, data: Shape, *_: Shape) -> list[Shape]:
        if self.ndev > 1 and self._plain().uses_batch_statistics():
            raise MXNetError(
                "remx cannot share batch statistics between contexts. Train on one context, which "
                "uses all cores, or set num_devices=1 (ndev=1) to normalise each part by itself"
            )
        return self._plain().shapes(data)[: len(self.output_names())]

    def implied_dtypes(self, shared: DType) -> Mapping[str, DType]:
        return self._plain().implied_dtypes(shared)

    def dtypes(self, shared: DType | None, *_: DType | None) -> list[DType | None]:
        return self._plain().dtypes(shared)[: len(self.output_names())]

    def expand(self, F: Emitter, *inputs: Operand) -> Any:
        plain = self._plain()
        result, _, _, *moved = F.all(plain, *inputs)
        if not self.output_mean_var:
            return [result, *moved]
        data, _, _, mean, variance = inputs
        if plain.uses_batch_statistics():
            others = (0, *range(2, data.ndim))
            mean, variance = F.moments(data.astype(mean.dtype), axes=others)
        else:
            mean, variance = F.BlockGrad(mean), F.BlockGrad(variance)
        return [result, mean, variance, *moved]
