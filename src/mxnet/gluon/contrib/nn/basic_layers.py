"""Parallel branches, and sub-pixel upsampling."""

from typing import Any

from mxnet import ndarray
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn._arguments import Sizes, describe, per_axis
from mxnet.gluon.nn.containers import HybridSequential, Sequential

__all__ = [
    "Concurrent",
    "HybridConcurrent",
    "Identity",
    "PixelShuffle1D",
    "PixelShuffle2D",
    "PixelShuffle3D",
]


class Concurrent(Sequential):
    """Gives every child the same input, and joins their outputs along `axis`."""

    def __init__(self, axis: int = -1, prefix: str | None = None, params: Any = None) -> None:
        super().__init__(prefix, params)
        self.axis = axis

    def _empty_like(self) -> "Concurrent":
        return type(self)(self.axis, prefix=self.prefix)

    def forward(self, x: Any) -> Any:
        return ndarray.concat(*[branch(x) for branch in self], dim=self.axis)


class HybridConcurrent(HybridSequential):
    """Concurrent, as one graph once hybridized."""

    def __init__(self, axis: int = -1, prefix: str | None = None, params: Any = None) -> None:
        super().__init__(prefix, params)
        self.axis = axis

    def _empty_like(self) -> "HybridConcurrent":
        return type(self)(self.axis, prefix=self.prefix)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.concat(*[branch(x) for branch in self], dim=self.axis)


class Identity(HybridBlock):
    """Returns its input: the skip connection among concurrent branches."""

    def __init__(self, prefix: str | None = None, params: Any = None) -> None:
        super().__init__(prefix=prefix, params=params)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x


class _PixelShuffle(HybridBlock):
    _rank: int

    def __init__(self, factor: Sizes) -> None:
        super().__init__()
        self._factors = per_axis("factor", factor, self._rank)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        # One axis at a time, the last first: MXNet, which may load the graph, stops at six axes.
        keep = (0,) * self._rank
        for axis in reversed(range(self._rank)):
            x = F.reshape(x, shape=(0, -4, -1, self._factors[axis], *keep))
            order = [0, 1, *range(3, 3 + self._rank)]
            order.insert(3 + axis, 2)
            x = F.reshape(F.transpose(x, axes=tuple(order)), shape=(0, 0, *keep[:axis], -3, -2))
        return x

    def __repr__(self) -> str:
        return describe(self, self._factors if self._rank > 1 else self._factors[0])


class PixelShuffle1D(_PixelShuffle):
    """Rearranges (N, C * f, W) to (N, C, W * f)."""

    _rank = 1


class PixelShuffle2D(_PixelShuffle):
    """Rearranges (N, C * f1 * f2, H, W) to (N, C, H * f1, W * f2)."""

    _rank = 2


class PixelShuffle3D(_PixelShuffle):
    """Rearranges (N, C * f1 * f2 * f3, D, H, W) to (N, C, D * f1, H * f2, W * f3)."""

    _rank = 3
