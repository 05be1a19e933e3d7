"""What the detection operators share: overlaps, box codes, suppression and greedy matching.

Boxes lie along the last axis: (left, top, right, bottom), or centred, (x, y, width, height).
"""

from typing import Any

import numpy as np

from remx.ops.common_rules import NoGradient
from remx.ops.primitives.sorting import stable_order

# Boxes are suppressed a block at a time, against slabs of survivors whose overlaps fit the cache.
_BLOCK, _SLAB = 128, 512


class Detached(NoGradient):
    """Its results count as constants: every input's gradient is zero."""

    floating = True


def sides(boxes: np.ndarray) -> np.ndarray:
    """The four coordinates along the first axis, where NumPy's loops over the boxes are long."""
    return np.ascontiguousarray(boxes.transpose(-1, *range(boxes.ndim - 1)))


def _halves(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    box = sides(boxes)
    return box[:2], box[2:]


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate([first, second]).transpose(*range(1, first.ndim), 0)


def to_corners(boxes: np.ndarray) -> np.ndarray:
    centre, size = _halves(boxes)
    half = size / 2
    return _joined(centre - half, centre + half)


def to_centred(boxes: np.ndarray) -> np.ndarray:
    near, far = _halves(boxes)
    return _joined((near + far) / 2, far - near)


def encode(boxes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Centred boxes as shifts, in anchor sizes, and logarithms of size ratios."""
    (centre, size), (origin, unit) = _halves(boxes), _halves(anchors)
    return _joined((centre - origin) / unit, np.log(size / unit))


def decode(codes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """The inverse of `encode`."""
    (shift, growth), (origin, unit) = _halves(codes), _halves(anchors)
    return _joined(shift * unit + origin, np.exp(growth) * unit)


def _measured(boxes: np.ndarray) -> np.ndarray:
    """Five rows: the four sides and the area."""
    left, top, right, bottom = boxes.T
    areas = np.maximum(right - left, 0) * np.maximum(bottom - top, 0)
    return np.stack([left, top, right, bottom, areas])


def _overlaps(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    def extent(axis: int) -> np.ndarray:
        shared = np.minimum(rows[axis + 2, :, None], columns[axis + 2])
        shared -= np.maximum(rows[axis, :, None], columns[axis])
        return np.maximum(shared, np.zeros_like(columns[axis]), out=shared)

    common = extent(0)
    common *= extent(1)
    areas = rows[4] + np.finfo(rows.dtype).tiny
    union = areas[:, None] + columns[4]
    union -= common
    common /= union
    return common


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union for each pair from two lists of corners; 0 for two empty boxes."""
    if len(first) > len(second):  # NumPy is quick along the last axis only
        return overlaps(second, first).T
    return _overlaps(_measured(first), _measured(second))


def best_first(scores: np.ndarray) -> np.ndarray:
    """The order of descending scores, in which ties keep their places."""
    return stable_order(-scores)


def suppress(
    boxes: np.ndarray, threshold: Any, classes: np.ndarray | None = None, enough: int | None = None
) -> np.ndarray:
    """The positions of the boxes that no earlier survivor of their class overlaps by more.

    Without classes, it may stop once it has found `enough`.
    """
    labels = np.zeros(len(boxes)) if classes is None else classes
    order = np.argsort(labels, kind="stable")
    measured, labels = _measured(boxes[order]), labels[order]

    def clashes(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        found = _overlaps(measured.take(rows, 1), measured.take(columns, 1)) > threshold
        return found if classes is None else found & (labels[rows, None] == labels[columns])

    kept = np.empty(0, np.intp)
    for start in range(0, len(boxes), _BLOCK):
        block = np.arange(start, min(start + _BLOCK, len(boxes)))
        for rival in range(np.searchsorted(labels[kept], labels[start]), len(kept), _SLAB):
            block = block[~clashes(block, kept[rival : rival + _SLAB]).any(1)]
        kept = np.concatenate([kept, block[_unbeaten(np.triu(clashes(block, block), 1))]])
        if enough is not None and len(kept) >= enough:
            break
    return np.sort(order[kept])[:enough]


def _unbeaten(beats: np.ndarray) -> np.ndarray:
    """Which entries no unbeaten earlier one beats. Each round settles at least one more."""
    alive = np.ones(len(beats), bool)
    while not np.array_equal(alive, revised := ~beats[alive].any(0)):
        alive = revised
    return alive


def match_greedily(scores: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns that are paired by taking the best free score above a threshold in turn.

    The best pair comes first, and ties go to the earlier row, then the earlier column.
    """
    free = np.where(scores > threshold, scores, -np.inf)
    partners, columns = np.full(scores.shape[1], -1), np.arange(scores.shape[1])
    while free.size:
        # A score that leads both its row and its column is taken whatever happens elsewhere.
        rows = free.argmax(0)
        leads = (free[rows].argmax(1) == columns) & (free[rows, columns] > -np.inf)
        if not leads.any():
            break
        partners[leads] = rows[leads]
        free[rows[leads]] = free[:, leads] = -np.inf
    columns = columns[partners >= 0]
    rows = partners[columns]
    order = np.lexsort((rows, -scores[rows, columns]))
    return rows[order], columns[order]
