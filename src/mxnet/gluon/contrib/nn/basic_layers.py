"""Parallel branches, sub-pixel upsampling, and layers for several contexts."""

from typing import Any

from mxnet import ndarray
from mxnet._layer_arguments import Sizes, describe, per_axis
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn.basic_layers import _Lookup
from mxnet.gluon.nn.containers import HybridSequential, Sequential
from mxnet.gluon.nn.norm_layers import BatchNorm

__all__ = [
    "Concurrent",
    "HybridConcurrent",
    "Identity",
    "PixelShuffle1D",
    "PixelShuffle2D",
    "PixelShuffle3D",
    "SparseEmbedding",
    "SyncBatchNorm",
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


class SparseEmbedding(_Lookup):
    """An Embedding whose table is row_sparse, as is its gradient. It runs once it has a Trainer."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs: dict[str, Any] = {"input_dim": input_dim, "output_dim": output_dim}
        self._kwargs.update(dtype=dtype, sparse_grad=True)
        storage = dict.fromkeys(("stype", "grad_stype"), "row_sparse")
        self.weight = self.params.get(
            "weight", shape=(input_dim, output_dim), dtype=dtype, init=weight_initializer, **storage
        )

    def forward(self, x: Any) -> Any:
        return ndarray.Embedding(x, self.weight.row_sparse_data(x), **self._kwargs)


class SyncBatchNorm(BatchNorm):
    """BatchNorm whose batch is spread over `num_devices` contexts: by default, all that hold it.

    It predicts on any number. Training across several needs MXNET_ENGINE_TYPE=ThreadedEngine, and
    each pass made on all of them before a result is read. With `num_devices=1`, each uses its
    own part of the batch.
    """

    def __init__(
        self,
        in_channels: int = 0,
        num_devices: int | None = None,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        **kwargs: Any,
    ) -> None:
        settings = (momentum, epsilon, center, scale, use_global_stats)
        learnt = (beta_initializer, gamma_initializer)
        running = (running_mean_initializer, running_variance_initializer)
        super().__init__(1, *settings, *learnt, *running, in_channels, **kwargs)
        del self._kwargs["axis"]
        self._kwargs.update(ndev=1 if num_devices is None else num_devices, key=self.prefix)
        self._counts_contexts = num_devices is None

    def hybrid_forward(
        self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any
    ) -> Any:
        if self._counts_contexts and (self.gamma._data or self.gamma._deferred_init):
            self._kwargs["ndev"] = len(self.gamma.list_ctx())
        inputs = (x, gamma, beta, running_mean, running_var)
        return F.contrib.SyncBatchNorm(*inputs, name="fwd", **self._kwargs)
