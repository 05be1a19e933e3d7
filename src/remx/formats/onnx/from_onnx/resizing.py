"""Resize and Upsample."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from remx.core.dtypes import float32, float64, is_floating, working_dtype
from remx.core.sizes.symbols import computed
from remx.core.types import normalize_axis
from remx.formats.onnx.from_onnx.reductions import limits
from remx.formats.onnx.importing.converters import Known, converts
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.interpolation import Interpolate
from remx.formats.onnx.importing.traced import Deferred, Traced, is_open

_Centres = Literal[
    "align_corners",
    "asymmetric",
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_crop_and_resize",
    "tf_half_pixel_for_nn",
]
_HALF_PIXEL = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")


@converts("Upsample")
def _upsample(
    G: Folder,
    data: Traced,
    scales: Known,
    *,
    mode: Literal["nearest", "linear", "bilinear"] = "nearest",
) -> Traced:
    mode = mode.removeprefix("bi")  # type: ignore[assignment]
    return _resized(
        G, data, _by_scales(data, range(data.ndim), scales), mode, "asymmetric", "floor"
    )


@converts("Resize")
def _resize(
    G: Folder,
    data: Traced,
    roi: Known = None,
    scales: Known = None,
    sizes: Known = None,
    *,
    antialias: int = 0,
    axes: Any = None,
    coordinate_transformation_mode: _Centres = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Literal[
        "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
    ] = "round_prefer_floor",
) -> Traced:
    if G.opset < 11:  # the second input is the scales
        return _upsample(G, data, roi, mode=mode)
    axes = [normalize_axis(axis, data.ndim) for axis in axes or range(data.ndim)]
    if sizes is not None and sizes.size:
        targets = _by_sizes(data, axes, sizes.tolist(), keep_aspect_ratio_policy)
    elif scales is None:
        raise ValueError("it needs scales or sizes")
    else:
        targets = _by_scales(data, axes, scales)
    how = mode, coordinate_transformation_mode, nearest_mode
    options: Any = {
        "cubic_a": cubic_coeff_a,
        "antialias": antialias,
        "exclude_outside": exclude_outside,
    }
    if coordinate_transformation_mode != "tf_crop_and_resize":
        return _resized(G, data, targets, *how, **options)
    regions = dict(zip(axes, zip(*roi.reshape(2, -1).tolist()), strict=True))
    ones = G.constant(1, data.shape, float32)
    is_inside = _resized(G, ones, targets, "nearest", *how[1:], regions)
    result = _resized(G, data, targets, *how, regions, **options)
    return result.unless(is_inside.equals(0), extrapolation_value)


# For each axis: the new size, and the scale if that is not just the ratio of the sizes.
_Targets = dict[int, tuple[Any, Any]]


def _scaled(size: int, scale: float) -> int:
    return int(np.float32(size) * np.float32(scale))


def _by_scales(data: Traced, axes: Sequence[int], scales: np.ndarray) -> _Targets:
    targets: _Targets = {}
    for axis, scale in zip(axes, scales.tolist(), strict=True):
        old = data.shape[axis]
        if type(scale) is float and scale.is_integer():
            targets[axis] = old * int(scale), scale
        elif is_open((old, scale)):
            raise Deferred
        else:
            targets[axis] = computed(_scaled, old, scale), scale
    return targets


def _by_sizes(data: Traced, axes: Sequence[int], sizes: Sequence[Any], policy: str) -> _Targets:
    if policy == "stretch":
        return {axis: (size, None) for axis, size in zip(axes, sizes, strict=True)}
    ratios = [size / data.shape[axis] for axis, size in zip(axes, sizes, strict=True)]
    scale = min(ratios) if policy == "not_larger" else max(ratios)
    return {axis: (math.floor(scale * data.shape[axis] + 0.5), scale) for axis in axes}


def _whole_factor(old: Any, new: Any, scale: Any) -> int:
    """0 if there is none."""
    if scale is None:
        return 0 if not old or new % old else int(new // old)
    return int(scale) if scale % 1 == 0 else 0


def _resized(
    G: Folder,
    data: Any,
    targets: _Targets,
    mode: str,
    centres: str,
    rounding: str,
    regions: Any = None,
    cubic_a: float = -0.75,
    antialias: int = 0,
    exclude_outside: int = 0,
) -> Any:
    changed = {
        axis: (new, scale)
        for axis, (new, scale) in targets.items()
        if (regions and regions[axis] != (0, 1))
        or (new != data.shape[axis] if scale is None else scale != 1)
    }
    is_image = data.ndim == 4 and is_floating(data.dtype) and {2, 3} >= changed.keys() != set()
    if mode == "linear" and is_image and not antialias:
        result = _bilinear(G, data, changed, centres)
        if result is not None:
            return result
    # By a whole factor, these ways of finding the nearest element repeat each one.
    repeats = rounding.startswith("round") if centres in _HALF_PIXEL else rounding == "floor"
    repeats &= mode == "nearest" and centres in (*_HALF_PIXEL, "asymmetric")
    if repeats and is_image and len(changed) == 2:
        down, across = (_whole_factor(data.shape[axis], *changed[axis]) for axis in (2, 3))
        if down == across > 0:  # its kernel keeps the layout of convolutions
            return G.UpSampling(data, scale=down, sample_type="nearest")
    dtype = data.dtype
    if mode != "nearest":
        data = data.astype(working_dtype(dtype) if is_floating(dtype) else float64)
    for axis, (new, scale) in changed.items():
        if repeats and (factor := _whole_factor(data.shape[axis], new, scale)):
            data = G.repeat(data, repeats=factor, axis=axis)
            continue
        op = Interpolate(
            axis=axis,
            size=new,
            scale=scale,
            region=regions[axis] if regions else (),
            mode=mode,
            centres=centres,
            rounding=rounding,
            cubic_a=cubic_a,
            antialias=bool(antialias),
            exclude_outside=bool(exclude_outside),
        )
        data = G(op, data)
    if data.dtype != dtype and not is_floating(dtype):
        low, high = limits(dtype)
        data = G.clip(G._npi_rint(data), a_min=low, a_max=high)
    return data.astype(dtype)


def _bilinear(G: Folder, data: Traced, changed: _Targets, centres: str) -> Traced | None:
    """On the kernel for images, where that computes the same."""
    sides = [changed.get(axis, (data.shape[axis], 1.0)) for axis in (2, 3)]
    (height, by_height), (width, by_width) = sides
    is_whole = [type(scale) is float and scale.is_integer() for _, scale in sides]
    if centres != "align_corners":
        if centres not in _HALF_PIXEL:
            return None
        for axis, (new, scale), whole in zip((2, 3), sides, is_whole):
            if not whole and (new < 2 or (scale is not None and scale * data.shape[axis] != new)):
                return None
    options: dict[str, Any] = {"align_corners": centres == "align_corners"}
    if all(is_whole) and is_open((height, width)):
        return G._contrib_BilinearResize2D(
            data, scale_height=by_height, scale_width=by_width, **options
        )
    return G._contrib_BilinearResize2D(data, height=height, width=width, **options)
