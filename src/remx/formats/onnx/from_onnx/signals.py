"""Fourier transforms."""

from typing import Any

from remx.core.dtypes import int64
from remx.core.types import normalize_axis
from remx.formats.onnx.from_onnx.slices import padded, sliced
from remx.formats.onnx.importing.converters import Known, Numbers, converts
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.primitives import Fourier
from remx.formats.onnx.importing.traced import Traced
from remx.ops.tensor.reshaping import with_dim


def _resized(G: Folder, data: Any, axis: int, length: Any) -> Any:
    zeros = (0,) * data.ndim
    return padded(G, data, zeros, with_dim(zeros, axis, length - data.shape[axis]))


def _transformed(
    G: Folder, data: Any, axis: int, length: Any, inverse: bool, onesided: bool
) -> Any:
    data = _resized(G, data, data.ndim - 1, 2)
    if inverse and onesided:  # the other half is the conjugate mirror image
        data = _resized(G, data, axis, length // 2 + 1)
        mirrored = G.reverse(sliced(G, data, axis, 1, (length + 1) // 2), axis=axis)
        data = G.Concat(data, mirrored * G.array([1, -1], data.dtype), dim=axis)
    result = G(Fourier(axis=axis, inverse=inverse), _resized(G, data, axis, length))
    if inverse:
        result = result / G.constant(length, (), data.dtype)
        return sliced(G, result, -1, 0, 1) if onesided else result
    return sliced(G, result, axis, 0, length // 2 + 1) if onesided else result


@converts("DFT")
def _fourier(
    G: Folder,
    data: Traced,
    length: Known = None,
    axis: Numbers = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Traced:
    axis = normalize_axis((-2 if G.opset >= 20 else 1) if axis is None else axis.item(), data.ndim)
    own = 2 * (data.shape[axis] - 1) if inverse and onesided else data.shape[axis]
    return _transformed(
        G, data, axis, own if length is None else length.item(), bool(inverse), bool(onesided)
    )


@converts("STFT")
def _short_time_fourier(
    G: Folder,
    signal: Traced,
    hop: Known,
    window: Any = None,
    length: Known = None,
    *,
    onesided: int = 1,
) -> Traced:
    total = signal.shape[1]
    length = length.item() if length is not None else total if window is None else window.size
    starts = G._iota(length=(total - length) // hop.item() + 1, dtype=int64).along(0, 2)
    cells = starts * G.constant(hop.item(), (), int64) + G._iota(length=length, dtype=int64)
    frames = G.take(signal, cells, axis=1)
    frames = frames if window is None else frames * window.along(2, 4)
    return _transformed(G, frames, 2, length, False, bool(onesided))
