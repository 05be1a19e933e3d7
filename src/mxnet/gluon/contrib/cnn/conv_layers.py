"""Convolutions that learn where to read."""

import math
from typing import Any

from mxnet._layer_arguments import Sizes, describe, per_axis
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn.activations import Activation
from remx.core.errors import SettingError

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution"]


class _Deformable(HybridBlock):
    """An ordinary convolution, `offset`, whose result steers a deformable one, `deformable_conv`."""

    _operator: str
    # How many values steer each tap.
    _controls: int
    # The two convolutions, in the order in which their parameters are listed.
    _stages: tuple[str, str]

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes = (1, 1),
        strides: Sizes = (1, 1),
        padding: Sizes = (0, 0),
        dilation: Sizes = (1, 1),
        groups: int = 1,
        num_deformable_group: int = 1,
        layout: str = "NCHW",
        use_bias: bool = True,
        in_channels: int = 0,
        activation: str | None = None,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        offset_weight_initializer: Any = "zeros",
        offset_bias_initializer: Any = "zeros",
        offset_use_bias: bool = True,
        op_name: str | None = None,
        adj: Sizes | None = None,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        if layout != "NCHW" or adj is not None or op_name not in (None, self._operator):
            raise SettingError(
                f"{self._operator} takes only layout 'NCHW', no adj and its own op_name"
            )
        kernel = per_axis("kernel_size", kernel_size, 2)
        taps = math.prod(kernel) * num_deformable_group
        steering = self._controls * taps
        if groups < 1 or any(count % groups for count in (in_channels, channels, steering)):
            raise SettingError(
                f"{in_channels} input, {channels} output and {steering} offset channels "
                f"cannot form {groups} groups"
            )
        self._channels, self._in_channels, self._op_name = channels, in_channels, self._operator
        self.offset_split_index = 2 * taps
        self._window: dict[str, Any] = {
            "kernel": kernel,
            "stride": per_axis("strides", strides, 2),
            "dilate": per_axis("dilation", dilation, 2),
            "pad": per_axis("padding", padding, 2),
            "num_group": groups,
            "layout": layout,
        }
        self._steering, self._deformable_groups = steering, num_deformable_group

        stages = {
            "offset": (
                steering,
                offset_weight_initializer,
                offset_use_bias,
                offset_bias_initializer,
            ),
            "deformable_conv": (channels, weight_initializer, use_bias, bias_initializer),
        }
        for stage in self._stages:
            filters, weight_init, has_bias, bias_init = stages[stage]
            self._declare(f"{stage}_weight", (filters, in_channels // groups, *kernel), weight_init)
            self._declare(f"{stage}_bias", (filters,) if has_bias else None, bias_init)
        with self.name_scope():
            self.act = activation and Activation(activation, prefix=f"{activation}_")

    def _declare(self, name: str, shape: tuple[int, ...] | None, init: Any) -> None:
        parameter = shape and self.params.get(
            name, shape=shape, init=init, allow_deferred_init=True
        )
        setattr(self, name, parameter)

    def _split(self, F: Any, steering: Any) -> list[Any]:
        """The operator's inputs between the data and the weight."""
        return [steering]

    def hybrid_forward(
        self,
        F: Any,
        x: Any,
        offset_weight: Any,
        deformable_conv_weight: Any,
        offset_bias: Any = None,
        deformable_conv_bias: Any = None,
    ) -> Any:
        def convolve(operator: Any, inputs: list[Any], bias: Any, **options: Any) -> Any:
            inputs = inputs if bias is None else [*inputs, bias]
            return operator(x, *inputs, no_bias=bias is None, **self._window, **options)

        steering = convolve(
            F.Convolution, [offset_weight], offset_bias, num_filter=self._steering, cudnn_off=True
        )
        result = convolve(
            getattr(F.contrib, self._op_name),
            [*self._split(F, steering), deformable_conv_weight],
            deformable_conv_bias,
            num_filter=self._channels,
            num_deformable_group=self._deformable_groups,
            name="fwd",
        )
        return self.act(result) if isinstance(self.act, Activation) else result

    def __repr__(self) -> str:
        window, parameters = self._window, vars(self)
        inputs = parameters["deformable_conv_weight"].shape[1]
        parts = [
            f"{inputs or None} -> {self._channels}",
            f"kernel_size={window['kernel']}, stride={window['stride']}",
            any(window["pad"]) and f"padding={window['pad']}",
            window["dilate"] != (1, 1) and f"dilation={window['dilate']}",
            window["num_group"] > 1 and f"groups={window['num_group']}",
            parameters["deformable_conv_bias"] is None and "bias=False",
            self.act is not None and str(self.act),
        ]
        return describe(self, *filter(None, parts))


class DeformableConvolution(_Deformable):
    """A Conv2D whose taps move by offsets that a second convolution predicts from the input.

    The channels form `num_deformable_group` groups, each with offsets of its own.
    """

    _operator = "DeformableConvolution"
    _controls = 2
    _stages = ("offset", "deformable_conv")

    def _alias(self) -> str:
        return "deformable_conv"


class ModulatedDeformableConvolution(_Deformable):
    """A DeformableConvolution that also predicts a factor from 0 to 2 for each tap."""

    _operator = "ModulatedDeformableConvolution"
    _controls = 3
    _stages = ("deformable_conv", "offset")

    def _alias(self) -> str:
        return "modulated_deformable_conv"

    def _split(self, F: Any, steering: Any) -> list[Any]:
        cut = self.offset_split_index
        offsets, logits = (
            F.slice_axis(steering, axis=1, begin=begin, end=end)
            for begin, end in ((0, cut), (cut, None))
        )
        return [offsets, F.sigmoid(logits) * 2]
