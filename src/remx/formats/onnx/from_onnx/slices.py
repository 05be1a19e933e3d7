"""Slicing and padding."""

from collections.abc import Sequence
from typing import Any, Literal

from remx.core.dtypes import is_floating
from remx.core.types import normalize_axis
from remx.formats.onnx.importing.converters import Known, Numbers, converts
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.traced import Traced, is_open, is_same

# No axis is so long.
_FAR = 2**62


def sliced(G: Folder, data: Any, axis: int, begin: Any, end: Any, step: int = 1) -> Any:
    """By Python's rules."""
    if is_same((0 if begin is None else begin, end, step), (0, None, 1)):
        return data
    whole = [None] * normalize_axis(axis, data.ndim)
    return G.slice(data, begin=[*whole, begin], end=[*whole, end], step=[*whole, step])


@converts("Slice")
def _slice(
    G: Folder, data: Traced, starts: Known, ends: Known, axes: Numbers = None, steps: Numbers = None
) -> Traced:
    axes = range(starts.size) if axes is None else axes.tolist()
    steps = [1] * starts.size if steps is None else steps.tolist()
    for axis, start, end, step in zip(axes, starts.tolist(), ends.tolist(), steps, strict=True):
        if step < 0 and start < -1:  # ONNX moves a start before the axis to its first element
            start = max(start + data.shape[axis], 0)
        is_whole = type(end) is int and end * step >= _FAR * abs(step)
        data = sliced(G, data, axis, start, None if is_whole else end, step)
    return data


def padded(
    G: Folder,
    data: Any,
    before: Sequence[Any],
    after: Sequence[Any],
    value: float = 0,
    mode: str = "constant",
) -> Any:
    """Along the last axes. A negative width cuts: after constants are added, and before copies."""
    if mode == "constant" and any(x < 0 for x in (*before, *after)):
        data = padded(G, data, [max(x, 0) for x in before], [max(x, 0) for x in after], value)
        before, after = ([min(x, 0) for x in side] for side in (before, after))
    widths = [(0, 0)] * (data.ndim - len(before))
    for axis, (first, last) in enumerate(zip(before, after), len(widths)):
        data = sliced(G, data, axis, max(-first, 0), last if last < 0 else None)
        pair, size = (max(first, 0), max(last, 0)), data.shape[axis]
        if any(pair) and (
            mode == "wrap" or (mode == "reflect" and not is_open(size) and max(pair) >= size)
        ):
            data, pair = G._extend(data, axis=axis, widths=pair, mode=mode), (0, 0)
        widths.append(pair)
    flat = sum(widths, ())
    return G.Pad(data, mode=mode, pad_width=flat, constant_value=value) if any(flat) else data


@converts("Pad")
def _pad(
    G: Folder,
    data: Traced,
    pads: Known,
    value: Any = 0.0,
    axes: Numbers = None,
    *,
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
) -> Traced:
    axes = range(data.ndim) if axes is None else axes.tolist()
    before, after = [0] * data.ndim, [0] * data.ndim
    for axis, first, last in zip(axes, *pads.reshape(2, -1).tolist(), strict=True):
        before[axis], after[axis] = first, last
    if not isinstance(value, Traced) or mode != "constant":
        return padded(G, data, before, after, value if type(value) is float else 0, mode)
    if value.is_constant and (is_floating(value.dtype) or abs(value.value.item()) < 2**53):
        return padded(G, data, before, after, value.value.item())
    is_inside = padded(G, G.ones_like(data), before, after)
    return G._select(is_inside, padded(G, data, before, after), value.reshape(()))
