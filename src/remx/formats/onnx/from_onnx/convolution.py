"""Convolutions, and the padding that they share with pooling."""

import operator
from collections.abc import Sequence
from typing import Any, Literal

from remx.formats.onnx import Inexpressible
from remx.formats.onnx.from_onnx.slices import padded
from remx.formats.onnx.importing.converters import Known, Numbers, converts
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.traced import Traced
from remx.ops.tensor.reshaping import with_dim

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


def spans_of(kernel: Sequence[int], dilations: Sequence[int]) -> list[int]:
    return [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]


def _halves(totals: Sequence[Any], auto_pad: str) -> tuple[list[Any], list[Any]]:
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return (less, more) if auto_pad == "SAME_UPPER" else (more, less)


def padding(
    sizes: Sequence[Any], spans: Sequence[int], strides: Sequence[int], pads: Any, auto_pad: str
) -> tuple[list[Any], list[Any]]:
    """Before and after each spatial axis."""
    if not auto_pad.startswith("SAME"):
        pads = pads or [0] * 2 * len(spans)
        return pads[: len(spans)], pads[len(spans) :]
    spare = [(size - 1) % stride if stride > 1 else 0 for size, stride in zip(sizes, strides)]
    return _halves([max(span - 1 - cells, 0) for span, cells in zip(spans, spare)], auto_pad)


def filter_geometry(
    data: Any, weight: Any, kernel: Any, strides: Any, dilations: Any, pads: Any, auto_pad: AutoPad
) -> tuple[dict[str, Any], Any, Any]:
    """Convolution's attributes, and the padding before and after each axis."""
    filters, _, *own = weight.shape
    kernel, ones = kernel or own, [1] * len(own)
    strides, dilations = strides or ones, dilations or ones
    geometry = {"num_filter": filters, "kernel": kernel, "stride": strides, "dilate": dilations}
    return geometry, *padding(data.shape[2:], spans_of(kernel, dilations), strides, pads, auto_pad)


@converts("Conv")
def _convolution(
    G: Folder,
    data: Any,
    weight: Any,
    bias: Any = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Traced:
    geometry, before, after = filter_geometry(
        data, weight, kernel_shape, strides, dilations, pads, auto_pad
    )
    if before != after or not all(type(width) is int for width in before):
        data, before = padded(G, data, before, after), [0] * len(before)
    inputs = [data, weight] if bias is None else [data, weight, bias]
    return G.Convolution(*inputs, num_group=group, no_bias=bias is None, pad=before, **geometry)


@converts("ConvTranspose")
def _deconvolution(
    G: Folder,
    data: Traced,
    weight: Traced,
    bias: Traced | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    output_padding: Any = None,
    output_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Traced:
    _, filters, *own = weight.shape
    kernel, ones = kernel_shape or own, [1] * len(own)
    strides, dilations, extra = strides or ones, dilations or ones, output_padding or [0] * len(own)
    overhangs = [a + b - c for a, b, c in zip(spans_of(kernel, dilations), extra, strides)]
    if output_shape:
        pairs = zip(data.shape[2:], strides, overhangs, output_shape[-len(own) :])
        totals = [size * stride + overhang - wanted for size, stride, overhang, wanted in pairs]
        # A result that is too short grows at its end.
        before = [max(x, 0) for x in _halves(totals, auto_pad)[0]]
        after = list(map(operator.sub, totals, before))
    elif auto_pad.startswith("SAME"):
        before, after = _halves(overhangs, auto_pad)
    else:
        before, after = padding((), ones, ones, pads, auto_pad)
    options = {"kernel": kernel, "stride": strides, "dilate": dilations}
    options |= {"num_filter": filters * group, "num_group": group}
    if before == after and min(before) >= 0 and all(map(operator.lt, extra, strides)):
        inputs = [data, weight] if bias is None else [data, weight, bias]
        return G.Deconvolution(*inputs, pad=before, adj=extra, no_bias=bias is None, **options)
    whole = G.Deconvolution(data, weight, **options)
    result = padded(G, whole, [-x for x in before], list(map(operator.sub, extra, after)))
    return result if bias is None else result + bias.along(1, data.ndim)


@converts("DeformConv")
def _deformable(
    G: Folder,
    data: Traced,
    weight: Traced,
    offset: Traced,
    bias: Traced | None = None,
    mask: Traced | None = None,
    *,
    dilations: Any = (),
    group: int = 1,
    kernel_shape: Any = None,
    offset_group: int = 1,
    pads: Any = (0, 0, 0, 0),
    strides: Any = (),
) -> Traced:
    if data.ndim != 4 or pads[:2] != pads[2:]:
        raise Inexpressible("remx deforms only images that are padded alike on opposite sides")
    if mask is None:  # the modulated operator has ONNX's rule at the borders
        mask = G.constant(1, with_dim(offset.shape, 1, offset.shape[1] // 2), data.dtype)
    return G._contrib_ModulatedDeformableConvolution(
        *[x for x in (data, offset, mask, weight, bias) if x is not None],
        kernel=kernel_shape or weight.shape[2:],
        stride=strides,
        dilate=dilations,
        pad=pads[:2],
        num_filter=weight.shape[0],
        num_group=group,
        num_deformable_group=offset_group,
        no_bias=bias is None,
    )


@converts("Col2Im")
def _fold(
    G: Folder,
    data: Traced,
    image_shape: Known,
    block_shape: Numbers,
    *,
    dilations: Any = (),
    pads: Any = None,
    strides: Any = (),
) -> Traced:
    kernel = block_shape.tolist()
    before, after = padding((), kernel, (), pads, "NOTSET")
    sizes = list(map(sum, zip(image_shape.tolist(), before, after)))
    whole = G.col2im(data, output_size=sizes, kernel=kernel, stride=strides, dilate=dilations)
    return padded(G, whole, [-x for x in before], [-x for x in after])
