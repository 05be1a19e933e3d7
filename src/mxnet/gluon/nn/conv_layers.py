"""Convolutional layers; the pooling layers are offered here too."""

from numbers import Integral
from typing import Any

from mxnet._layer_arguments import Sizes, checked_layout, describe, per_axis
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn._affine import AffineLayer
from mxnet.gluon.nn.pool_layers import (
    AvgPool1D,
    AvgPool2D,
    AvgPool3D,
    GlobalAvgPool1D,
    GlobalAvgPool2D,
    GlobalAvgPool3D,
    GlobalMaxPool1D,
    GlobalMaxPool2D,
    GlobalMaxPool3D,
    MaxPool1D,
    MaxPool2D,
    MaxPool3D,
)

__all__ = [
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "Conv1D",
    "Conv1DTranspose",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "Conv3DTranspose",
    "GlobalAvgPool1D",
    "GlobalAvgPool2D",
    "GlobalAvgPool3D",
    "GlobalMaxPool1D",
    "GlobalMaxPool2D",
    "GlobalMaxPool3D",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "ReflectionPad2D",
]


class _Conv(AffineLayer):
    """A convolution or, with `adj`, its transpose. An `in_channels` of 0 is taken from the input."""

    # The number of spatial axes; a subclass that sets none gets that of its layout.
    _rank = 0

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes,
        padding: Sizes,
        dilation: Sizes,
        groups: int,
        layout: str,
        in_channels: int = 0,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        op_name: str = "Convolution",
        adj: Sizes | None = None,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        rank = self._rank or len(layout) - 2
        if groups < 1 or channels % groups or in_channels % groups:
            raise ValueError(
                f"{in_channels} input and {channels} output channels cannot form {groups} groups"
            )
        self._channels, self._in_channels, self._op_name = channels, in_channels, op_name
        self._kwargs: dict[str, Any] = {
            "kernel": per_axis("kernel_size", kernel_size, rank),
            "stride": per_axis("strides", strides, rank),
            "dilate": per_axis("dilation", dilation, rank),
            "pad": per_axis("padding", padding, rank),
            "num_filter": channels,
            "num_group": groups,
            "no_bias": not use_bias,
            "layout": checked_layout(layout, rank),
        }
        if adj is not None:
            self.outpad = self._kwargs["adj"] = per_axis("output_padding", adj, rank)

        # A weight is laid out like the data, with filters in the place of samples.
        transposed = op_name == "Deconvolution"
        filters, depth = (in_channels, channels) if transposed else (channels, in_channels)
        shape = [filters, *self._kwargs["kernel"]]
        shape.insert(layout.index("C"), depth // groups)
        bias = ((channels,), bias_initializer) if use_bias else None
        self._declare((tuple(shape), weight_initializer), bias, activation)

    def _alias(self) -> str:
        return "conv"

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        inputs = (x, weight) if bias is None else (x, weight, bias)
        return self._activated(getattr(F, self._op_name)(*inputs, name="fwd", **self._kwargs))

    def __repr__(self) -> str:
        given = self._kwargs
        unusual = {
            f"padding={given['pad']}": any(given["pad"]),
            f"dilation={given['dilate']}": set(given["dilate"]) != {1},
            f"groups={given['num_group']}": given["num_group"] != 1,
            "bias=False": self.bias is None,
            str(self.act): self.act is not None,
        }
        window = f"kernel_size={given['kernel']}, stride={given['stride']}"
        return describe(self, self._widths(), window, *filter(unusual.get, unusual))


class Conv1D(_Conv):
    """Convolves sequences (batch, channels, width) with `channels` filters."""

    _rank = 1

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str = "NCW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        window = (kernel_size, strides, padding, dilation, groups, layout)
        rest = (in_channels, activation, use_bias, weight_initializer, bias_initializer)
        super().__init__(channels, *window, *rest, **kwargs)


class Conv2D(_Conv):
    """Convolves images (batch, channels, height, width) with `channels` filters."""

    _rank = 2

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = (1, 1),
        padding: Sizes = (0, 0),
        dilation: Sizes = (1, 1),
        groups: int = 1,
        layout: str = "NCHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        window = (kernel_size, strides, padding, dilation, groups, layout)
        rest = (in_channels, activation, use_bias, weight_initializer, bias_initializer)
        super().__init__(channels, *window, *rest, **kwargs)


class Conv3D(_Conv):
    """Convolves volumes (batch, channels, depth, height, width) with `channels` filters."""

    _rank = 3

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = (1, 1, 1),
        padding: Sizes = (0, 0, 0),
        dilation: Sizes = (1, 1, 1),
        groups: int = 1,
        layout: str = "NCDHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        window = (kernel_size, strides, padding, dilation, groups, layout)
        rest = (in_channels, activation, use_bias, weight_initializer, bias_initializer)
        super().__init__(channels, *window, *rest, **kwargs)


class Conv1DTranspose(_Conv):
    """The transpose of Conv1D; `output_padding` lengthens the far end of each axis."""

    _rank = 1

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str = "NCW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        window = (kernel_size, strides, padding, dilation, groups, layout)
        rest = (in_channels, activation, use_bias, weight_initializer, bias_initializer)
        super().__init__(channels, *window, *rest, "Deconvolution", output_padding, **kwargs)


class Conv2DTranspose(_Conv):
    """The transpose of Conv2D; `output_padding` lengthens the far end of each axis."""

    _rank = 2

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = (1, 1),
        padding: Sizes = (0, 0),
        output_padding: Sizes = (0, 0),
        dilation: Sizes = (1, 1),
        groups: int = 1,
        layout: str = "NCHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        window = (kernel_size, strides, padding, dilation, groups, layout)
        rest = (in_channels, activation, use_bias, weight_initializer, bias_initializer)
        super().__init__(channels, *window, *rest, "Deconvolution", output_padding, **kwargs)


class Conv3DTranspose(_Conv):
    """The transpose of Conv3D; `output_padding` lengthens the far end of each axis."""

    _rank = 3

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = (1, 1, 1),
        padding: Sizes = (0, 0, 0),
        output_padding: Sizes = (0, 0, 0),
        dilation: Sizes = (1, 1, 1),
        groups: int = 1,
        layout: str = "NCDHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        window = (kernel_size, strides, padding, dilation, groups, layout)
        rest = (in_channels, activation, use_bias, weight_initializer, bias_initializer)
        super().__init__(channels, *window, *rest, "Deconvolution", output_padding, **kwargs)


class ReflectionPad2D(HybridBlock):
    """Extends images by mirroring them: `padding` on every side, or `nd.pad`'s eight widths."""

    def __init__(self, padding: Sizes = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        widths = (0,) * 4 + (padding,) * 4 if isinstance(padding, Integral) else padding
        self._padding = per_axis("padding", widths, 8)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.pad(x, mode="reflect", pad_width=self._padding)
