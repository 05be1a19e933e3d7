"""Convolution and Deconvolution as MXNet spells them, in one to three dimensions."""

from typing import Literal

from remx.core.errors import MXNetError
from remx.core.types import UNKNOWN, Implied, Shape, Shapes
from remx.graph.attributes import Ints
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.primitives.convolution import Conv, ConvTranspose
from remx.ops.primitives.windows import (
    Windows,
    channels_first_shape,
    is_channels_last,
    layout_shape,
    per_axis,
    to_channels_first,
    to_layout,
)

Layout = Literal["NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"]
Tuning = Literal["off", "limited_workspace", "fastest"]

_LONG_LINE = 16


class Sliding(Op):
    """The attributes that place a convolution's windows."""

    kernel: Ints
    stride: Ints = ()
    dilate: Ints = ()
    pad: Ints = ()

    def geometry(self) -> tuple[Ints, Ints, Ints]:
        """The strides, dilations and padding."""
        rank = len(self.kernel)
        return (
            per_axis(self.stride, rank, "stride", 1),
            per_axis(self.dilate, rank, "dilate", 1),
            per_axis(self.pad, rank, "pad", 0),
        )

    def spans(self) -> Ints:
        return tuple((k - 1) * d + 1 for k, d in zip(self.kernel, self.geometry()[1]))


class _Filtering(Sliding):
    inputs = ("data", "weight", "bias")
    floating = True
    heavy = True
    weight_inputs = inputs[1:]

    num_filter: int
    num_group: int = 1
    workspace: int = 1024
    no_bias: bool = False
    cudnn_tune: Tuning | None = None
    cudnn_off: bool = False
    layout: Layout | None = None

    def check(self) -> None:
        if not 1 <= len(self.kernel) <= 3 or min(self.kernel) < 1:
            raise MXNetError("kernel must have one to three positive sizes")
        filters, groups = self.num_filter, self.num_group
        if filters < 1 or groups < 1 or filters % groups:
            raise MXNetError("num_filter must be a positive multiple of num_group")
        self.geometry()
        self.channels_last()

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[: 3 - self.no_bias]

    def channels_last(self) -> bool:
        return is_channels_last(self.layout, len(self.kernel))

    def channels_first(self, data: Shape | None) -> Shape:
        rank = len(self.kernel) + 2
        if data is None:
            return (UNKNOWN,) * rank
        if len(data) != rank:
            raise MXNetError(f"data must have {rank} dimensions for a kernel of {rank - 2}")
        shape = channels_first_shape(data, self.channels_last())
        if shape[1] % self.num_group > 0:
            raise MXNetError(f"num_group must divide the {shape[1]} input channels")
        return shape


class Convolution(_Filtering):
    """Cross-correlates (batch, channels, *sizes) data with num_filter filters, and adds a bias.

    The weight has shape (num_filter, channels / num_group, *kernel). Each size becomes
    (size + 2 * pad - dilate * (kernel - 1) - 1) // stride + 1.
    """

    names = ("Convolution", "Convolution_v1")
    precision = "narrow"

    def windows(self, sizes: Shape) -> Windows:
        strides, dilations, pads = self.geometry()
        room = [size + 2 * pad - span for size, pad, span in zip(sizes, pads, self.spans())]
        if any(cells < 0 for cells in room):
            raise MXNetError(f"the kernel spans {self.spans()}, more than the padded input")
        counts = tuple(cells // stride + 1 for cells, stride in zip(room, strides))
        return Windows(sizes, counts, self.kernel, strides, dilations, pads)

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        last, (strides, _, pads) = self.channels_last(), self.geometry()
        weight = (
            self.num_filter,
            self.channels_first(inputs[0])[1] // self.num_group,
            *self.kernel,
        )
        implied = {"weight": layout_shape(weight, last), "bias": (self.num_filter,)}
        if outputs[0] is not None and len(outputs[0]) == len(weight):
            batch, _, *counts = channels_first_shape(outputs[0], last)
            sizes = [
                count + span - 1 - 2 * pad if stride == 1 else UNKNOWN
                for count, span, pad, stride in zip(counts, self.spans(), pads, strides)
            ]
            implied["data"] = layout_shape((batch, UNKNOWN, *sizes), last)
        return implied

    def shapes(self, data: Shape, *_: Shape) -> Shape:
        shape = self.channels_first(data)
        counts = self.windows(shape[2:]).counts
        return layout_shape((shape[0], self.num_filter, *counts), self.channels_last())

    def expand(self, F: Emitter, data: Operand, weight: Operand, *bias: Operand) -> Operand:
        last = self.channels_last()
        data, weight = to_channels_first(data, last), to_channels_first(weight, last)
        windows = self.windows(data.shape[2:])
        if weight.shape[1] == self.num_group == 1 and _spans_lines(windows):
            # As over word vectors. The kernels are at their best with many channels.
            order = 0, data.ndim - 1, *range(2, data.ndim - 1), 1
            data, weight = data.transpose(order), weight.transpose(order)
            windows = Windows(*((*x[:-1], one) for x, one in zip(windows, (1, 1, 1, 1, 1, 0))))
        op = Conv(windows=windows, groups=self.num_group, has_bias=bool(bias))
        return to_layout(F(op, data, weight, *bias), last)


def _spans_lines(windows: Windows) -> bool:
    """Whether each window covers whole, long lines, which can then serve as channels."""
    size, _, kernel, _, _, before = (values[-1] for values in windows)
    return kernel >= _LONG_LINE and before == 0 and size == kernel


class _Enlarging(Sliding):
    """By position, these come before the attributes of _Filtering."""

    adj: Ints = ()
    target_shape: Ints = ()


class Deconvolution(_Filtering, _Enlarging):
    """The transpose of Convolution, which enlarges (batch, channels, *sizes) data.

    The weight has shape (channels, num_filter / num_group, *kernel). Each size becomes
    (size - 1) * stride + dilate * (kernel - 1) + 1 - 2 * pad + adj, or else target_shape.
    """

    names = ("Deconvolution",)
    precision = "narrow"
    workspace: int = 512
    no_bias: bool = True

    def windows(self, counts: Shape) -> Windows:
        """Those of the convolution that takes the result's sizes to the input's."""
        rank, (strides, dilations, pads) = len(self.kernel), self.geometry()
        full = [(n - 1) * stride + span for n, stride, span in zip(counts, strides, self.spans())]
        if any(self.target_shape):
            sizes = per_axis(self.target_shape, rank, "target_shape", 1)
            if any(size > reach for size, reach in zip(sizes, full)):
                raise MXNetError(f"target_shape can be at most {tuple(full)}")
            pads = tuple((reach - size + 1) // 2 for reach, size in zip(full, sizes))
        else:
            extra = per_axis(self.adj, rank, "adj", 0)
            if any(cells >= stride for cells, stride in zip(extra, strides)):
                raise MXNetError("adj must be smaller than stride")
            sizes = tuple(reach - 2 * pad + cells for reach, pad, cells in zip(full, pads, extra))
        if any(size < 1 for size in sizes):
            raise MXNetError(f"the padding leaves a result of size {sizes}")
        return Windows(sizes, counts, self.kernel, strides, dilations, pads)

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        weight = (
            self.channels_first(inputs[0])[1],
            self.num_filter // self.num_group,
            *self.kernel,
        )
        implied = {"weight": layout_shape(weight, self.channels_last()), "bias": (self.num_filter,)}
        if outputs[0]:
            implied["data"] = (outputs[0][0], *[UNKNOWN] * (len(weight) - 1))
        return implied

    def shapes(self, data: Shape, *_: Shape) -> Shape:
        shape = self.channels_first(data)
        sizes = self.windows(shape[2:]).sizes
        return layout_shape((shape[0], self.num_filter, *sizes), self.channels_last())

    def expand(self, F: Emitter, data: Operand, weight: Operand, *bias: Operand) -> Operand:
        last = self.channels_last()
        data, weight = to_channels_first(data, last), to_channels_first(weight, last)
        result = F(
            ConvTranspose(windows=self.windows(data.shape[2:]), groups=self.num_group), data, weight
        )
        if bias:
            result = result + bias[0].reshape((self.num_filter, *[1] * len(self.kernel)))
        return to_layout(result, last)
