"""Layers that compute `gamma * (x - mean) / sqrt(variance + epsilon) + beta`.

They differ in the elements that share a mean and a variance. Without `scale`, gamma is not learnt;
without `center`, beta is not. An `in_channels` of 0 is taken from the first input.
"""

from typing import Any

from mxnet._layer_arguments import describe
from mxnet.gluon.block import HybridBlock
from remx.core.dtypes import as_dtype


class _Norm(HybridBlock):
    _kwargs: dict[str, Any]

    def _vector(self, name: str, length: int, init: Any, learnt: bool, **options: Any) -> Any:
        options.update(grad_req="write" if learnt else "null", allow_deferred_init=True)
        return self.params.get(name, shape=(length,), init=init, **options)


class BatchNorm(_Norm):
    """Normalises each channel on `axis` over the batch.

    Training uses the batch's statistics and moves the running ones towards them by
    `1 - momentum`. Prediction, and training with `use_global_stats`, use the running ones.
    """

    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"axis": axis, "eps": epsilon, "momentum": momentum}
        self._kwargs.update(fix_gamma=not scale, use_global_stats=use_global_stats)
        if in_channels:
            self.in_channels = in_channels

        def vector(name: str, init: Any, learnt: bool = False) -> Any:
            return self._vector(name, in_channels, init, learnt, differentiable=learnt)

        self.gamma = vector("gamma", gamma_initializer, scale)
        self.beta = vector("beta", beta_initializer, center)
        self.running_mean = vector("running_mean", running_mean_initializer)
        self.running_var = vector("running_var", running_variance_initializer)

    def cast(self, dtype: Any) -> None:
        """Convert the parameters, but never to 16 bits, where statistics would stop moving."""
        super().cast("float32" if as_dtype(dtype).itemsize == 2 else dtype)

    def hybrid_forward(
        self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any
    ) -> Any:
        return F.BatchNorm(x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs)

    def __repr__(self) -> str:
        return describe(self, **self._kwargs, in_channels=self.gamma.shape[0] or None)


class BatchNormReLU(BatchNorm):
    """BatchNorm followed by ReLU."""

    def hybrid_forward(
        self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any
    ) -> Any:
        normalised = super().hybrid_forward(F, x, gamma, beta, running_mean, running_var)
        return F.Activation(normalised, act_type="relu", name="relu")


class _SampleNorm(_Norm):
    """A norm whose statistics come from each sample alone, so that none are kept."""

    def _declare(self, length: int, gamma_init: Any, beta_init: Any, **settings: Any) -> None:
        self._kwargs = settings
        self._epsilon = settings["eps"]
        self.gamma = self._vector("gamma", length, gamma_init, settings["scale"])
        self.beta = self._vector("beta", length, beta_init, settings["center"])

    def __repr__(self) -> str:
        return describe(self, **self._kwargs, in_channels=self.gamma.shape[0])


class InstanceNorm(_SampleNorm):
    """Normalises each channel on `axis` of each sample."""

    def __init__(
        self,
        axis: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._axis = axis
        settings = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self._declare(in_channels, gamma_initializer, beta_initializer, **settings)

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any) -> Any:
        def swapped(value: Any) -> Any:
            return value if self._axis == 1 else F.swapaxes(value, dim1=1, dim2=self._axis)

        return swapped(F.InstanceNorm(swapped(x), gamma, beta, eps=self._epsilon, name="fwd"))


class LayerNorm(_SampleNorm):
    """Normalises each run of elements along `axis`."""

    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._axis = axis
        settings = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self._declare(in_channels, gamma_initializer, beta_initializer, **settings)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return F.LayerNorm(data, gamma, beta, axis=self._axis, eps=self._epsilon)


class GroupNorm(_SampleNorm):
    """Normalises each of `num_groups` groups of a sample's channels; gamma and beta are by group."""

    def __init__(
        self,
        num_groups: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._num_groups = num_groups
        settings = {"eps": epsilon, "num_groups": num_groups, "center": center, "scale": scale}
        self._declare(num_groups, gamma_initializer, beta_initializer, **settings)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return F.GroupNorm(data, gamma, beta, num_groups=self._num_groups, eps=self._epsilon)

    def __repr__(self) -> str:
        return describe(self, **self._kwargs)
