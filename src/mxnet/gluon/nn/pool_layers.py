"""Layers that reduce windows of each channel to their maximum or their mean.

`strides` defaults to `pool_size`. With `ceil_mode`, a last window that overhangs the input counts.
"""

from typing import Any

from mxnet._layer_arguments import Sizes, checked_layout, describe, per_axis
from mxnet.gluon.block import HybridBlock


class _Pooling(HybridBlock):
    # The number of spatial axes; a subclass that sets none gets that of its layout.
    _rank = 0

    def __init__(
        self,
        pool_size: Sizes,
        strides: Sizes | None,
        padding: Sizes,
        ceil_mode: bool,
        global_pool: bool,
        pool_type: str,
        layout: str,
        count_include_pad: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        rank = self._rank or len(layout) - 2
        self._kwargs: dict[str, Any] = {
            "kernel": per_axis("pool_size", pool_size, rank),
            "stride": per_axis("strides", pool_size if strides is None else strides, rank),
            "pad": per_axis("padding", padding, rank),
            "global_pool": global_pool,
            "pool_type": pool_type,
            "layout": checked_layout(layout, rank),
            "pooling_convention": "full" if ceil_mode else "valid",
        }
        if count_include_pad is not None:
            self._kwargs.update(count_include_pad=count_include_pad)

    def _alias(self) -> str:
        return "pool"

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Pooling(x, name="fwd", **self._kwargs)

    def __repr__(self) -> str:
        given = self._kwargs
        return describe(
            self,
            size=given["kernel"],
            stride=given["stride"],
            padding=given["pad"],
            ceil_mode=given["pooling_convention"] == "full",
            **{key: given[key] for key in ("global_pool", "pool_type", "layout")},
        )


class MaxPool1D(_Pooling):
    """The maximum of each window of sequences (batch, channels, width)."""

    _rank = 1

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        window = (pool_size, strides, padding, ceil_mode)
        super().__init__(*window, False, "max", layout, **kwargs)


class MaxPool2D(_Pooling):
    """The maximum of each window of images (batch, channels, height, width)."""

    _rank = 2

    def __init__(
        self,
        pool_size: Sizes = (2, 2),
        strides: Sizes | None = None,
        padding: Sizes = 0,
        layout: str = "NCHW",
        ceil_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        window = (pool_size, strides, padding, ceil_mode)
        super().__init__(*window, False, "max", layout, **kwargs)


class MaxPool3D(_Pooling):
    """The maximum of each window of volumes (batch, channels, depth, height, width)."""

    _rank = 3

    def __init__(
        self,
        pool_size: Sizes = (2, 2, 2),
        strides: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str = "NCDHW",
        **kwargs: Any,
    ) -> None:
        window = (pool_size, strides, padding, ceil_mode)
        super().__init__(*window, False, "max", layout, **kwargs)


class AvgPool1D(_Pooling):
    """The mean of each window of sequences (batch, channels, width)."""

    _rank = 1

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        window = (pool_size, strides, padding, ceil_mode)
        super().__init__(*window, False, "avg", layout, count_include_pad, **kwargs)


class AvgPool2D(_Pooling):
    """The mean of each window of images (batch, channels, height, width)."""

    _rank = 2

    def __init__(
        self,
        pool_size: Sizes = (2, 2),
        strides: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str = "NCHW",
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        window = (pool_size, strides, padding, ceil_mode)
        super().__init__(*window, False, "avg", layout, count_include_pad, **kwargs)


class AvgPool3D(_Pooling):
    """The mean of each window of volumes (batch, channels, depth, height, width)."""

    _rank = 3

    def __init__(
        self,
        pool_size: Sizes = (2, 2, 2),
        strides: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str = "NCDHW",
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        window = (pool_size, strides, padding, ceil_mode)
        super().__init__(*window, False, "avg", layout, count_include_pad, **kwargs)


class GlobalMaxPool1D(_Pooling):
    """The maximum of each channel of sequences (batch, channels, width)."""

    _rank = 1

    def __init__(self, layout: str = "NCW", **kwargs: Any) -> None:
        super().__init__(1, None, 0, True, True, "max", layout, **kwargs)


class GlobalMaxPool2D(_Pooling):
    """The maximum of each channel of images (batch, channels, height, width)."""

    _rank = 2

    def __init__(self, layout: str = "NCHW", **kwargs: Any) -> None:
        super().__init__(1, None, 0, True, True, "max", layout, **kwargs)


class GlobalMaxPool3D(_Pooling):
    """The maximum of each channel of volumes (batch, channels, depth, height, width)."""

    _rank = 3

    def __init__(self, layout: str = "NCDHW", **kwargs: Any) -> None:
        super().__init__(1, None, 0, True, True, "max", layout, **kwargs)


class GlobalAvgPool1D(_Pooling):
    """The mean of each channel of sequences (batch, channels, width)."""

    _rank = 1

    def __init__(self, layout: str = "NCW", **kwargs: Any) -> None:
        super().__init__(1, None, 0, True, True, "avg", layout, **kwargs)


class GlobalAvgPool2D(_Pooling):
    """The mean of each channel of images (batch, channels, height, width)."""

    _rank = 2

    def __init__(self, layout: str = "NCHW", **kwargs: Any) -> None:
        super().__init__(1, None, 0, True, True, "avg", layout, **kwargs)


class GlobalAvgPool3D(_Pooling):
    """The mean of each channel of volumes (batch, channels, depth, height, width)."""

    _rank = 3

    def __init__(self, layout: str = "NCDHW", **kwargs: Any) -> None:
        super().__init__(1, None, 0, True, True, "avg", layout, **kwargs)
