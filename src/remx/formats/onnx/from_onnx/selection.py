"""Operators whose results' sizes depend on the data."""

import math

import numpy as np

from remx.core.dtypes import int64
from remx.formats.onnx.importing.converters import Numbers, converts
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.traced import Traced
from remx.ops.detection.box_geometry import suppress, to_corners


@converts("NonZero")
def _non_zero(G: Folder, data: Numbers) -> Traced:
    return G.array(np.argwhere(data).T, int64)


def _taken(G: Folder, data: Traced, positions: np.ndarray, axis: int | None) -> Traced:
    lines = data.reshape((data.size,)) if axis is None else data
    return G.take(lines, G.array(positions, int64), axis=axis or 0, mode="raise")


@converts("Compress")
def _compress(G: Folder, data: Traced, condition: Numbers, *, axis: int | None = None) -> Traced:
    return _taken(G, data, np.flatnonzero(condition), axis)


@converts("Unique")
def _unique(G: Folder, data: Numbers, *, axis: int | None = None, sorted: int = 1) -> list[Traced]:
    _, firsts, inverse, counts = np.unique(data, True, True, True, axis)
    order = np.arange(len(firsts)) if sorted else np.argsort(firsts)
    firsts, inverse, counts = firsts[order], np.argsort(order)[inverse.ravel()], counts[order]
    return [
        G.array(data.take(firsts, axis)),
        *[G.array(x, int64) for x in (firsts, inverse, counts)],
    ]


@converts("NonMaxSuppression")
def _suppression(
    G: Folder,
    boxes: Numbers,
    scores: Numbers,
    most: Numbers = None,
    overlap: Numbers = None,
    least_score: Numbers = None,
    *,
    center_point_box: int = 0,
) -> Traced:
    most, overlap, least_score = (
        default if x is None else x.ravel()[0]
        for x, default in ((most, 0), (overlap, 0), (least_score, -math.inf))
    )
    pairs = (to_corners(boxes) if center_point_box else boxes).reshape(*boxes.shape[:2], 2, 2)
    corners = np.sort(pairs, 2).reshape(boxes.shape)  # any two opposite corners may be given
    chosen: list[np.ndarray] = [np.empty((0, 3), int64)]
    for image, label in np.ndindex(scores.shape[:2] if most > 0 else (0, 0)):
        own = scores[image, label]
        rows = np.flatnonzero(own > least_score)
        rows = rows[np.argsort(-own[rows], kind="stable")]
        kept = rows[suppress(corners[image, rows], overlap, enough=most)][:most]
        chosen.append(np.stack(np.broadcast_arrays(image, label, kept), 1))
    return G.array(np.concatenate(chosen), int64)
