"""Anchors, box codes, overlaps and non-maximum suppression."""

import math
from typing import Any

import numpy as np

from remx.core.dtypes import float32, int64
from remx.formats.onnx import Inexpressible
from remx.formats.onnx.exporter import Exporter, converts
from remx.formats.onnx.writer import Size, is_fixed
from remx.graph.emitter import Operand
from remx.ops.detection.box_fields import decoded, fields, pairs
from remx.ops.tensor.ordering import Order, TakeAlong


def _field(F: Exporter, records: Operand, index: int) -> Operand:
    return fields(F, records, index, 1).reshape(records.shape[:-1])


@converts("_contrib_MultiBoxPrior")
def _anchors(F: Exporter, op: Any, data: Operand) -> Operand:
    if not is_fixed(data.shape[2:]):
        raise Inexpressible("it needs a fixed height and width")
    return F.array(op.compute(np.empty((0, 0, *data.shape[2:]), data.dtype)), data.dtype)


@converts("_contrib_box_iou")
def _box_iou(F: Exporter, op: Any, lhs: Operand, rhs: Operand) -> Operand:
    def area(low: Operand, high: Operand) -> Operand:
        return F.prod(F.relu(high - low), axis=-1)

    rows = lhs.reshape((*lhs.shape[:-1], *[1] * (rhs.ndim - 1), 4))
    first, second = (pairs(F, x, op.format, "corner") for x in (rows, rhs))
    common = area(
        F.broadcast_maximum(first[0], second[0]), F.broadcast_minimum(first[1], second[1])
    )
    union = area(*first) + area(*second) - common
    return F._select(union > 0, common / union, union)


@converts("_contrib_ROIAlign")
def _roi_align(F: Exporter, op: Any, data: Operand, rois: Operand) -> Any:
    if op.position_sensitive:
        raise Inexpressible("ONNX's RoiAlign has no position_sensitive")
    images = _field(F, rois, 0).astype(int64)
    height, width = op.pooled_size
    pooled = F.node(
        "RoiAlign",
        data,
        fields(F, rois, 1, 4),
        F._maximum_scalar(images, scalar=0),
        coordinate_transformation_mode="half_pixel" if op.aligned else "output_half_pixel",
        output_height=height,
        output_width=width,
        sampling_ratio=max(op.sample_ratio, 0),
        spatial_scale=float(op.spatial_scale),
    )
    # A region of no image gives zeros.
    is_real = F.writer.cast((images >= 0).reshape((rois.shape[0], 1, 1, 1)), bool)
    return F.node("Where", is_real, pooled, F.array(0, data.dtype))


def _first_rows(F: Exporter, records: Operand, keys: Operand, count: Any) -> Operand:
    """Of (batch, rows, fields) records, those with the greatest keys. Ties keep their order."""
    order = F(Order(axis=1, count=count, ascending=False), keys)
    shape = (records.shape[0], count, records.shape[2])
    return F(TakeAlong(axis=1), records, F.expand_dims(order, axis=2).broadcast_to(shape))


def _unsuppressed(
    F: Exporter, boxes: Operand, valid: Operand, classes: Operand | None, threshold: float
) -> Operand:
    """1 for each valid box, of corners sorted best first, that no better one overlaps by more."""
    if boxes.dtype != float32 or threshold < 0:
        raise Inexpressible("ONNX suppresses float32 boxes, by an overlap that is not negative")
    low, high = pairs(F, boxes, "corner", "corner")
    # ONNX would turn an inverted box around; to us it is empty.
    boxes = F.Concat(low, F.broadcast_maximum(low, high), dim=-1)
    count = valid.shape[1]
    ranks = F.constant(count, (), float32) - F._arange(start=count)
    scores: Any = F.expand_dims(ranks * valid, axis=1)
    if classes is not None:
        present = F.node("Unsqueeze", F.node("Unique", classes), [1])
        members = F.node("Equal", F.expand_dims(classes, axis=1), present)
        scores = F.node("Mul", scores, F.writer.cast(members, float32))
    limits = (F.array([limit], float32) for limit in (min(threshold, 1), 0.5))
    chosen = F.node("NonMaxSuppression", boxes, scores, count, *limits)
    ones = F.node("Expand", F.array(1, float32), F.writer.size(chosen, 0))
    places = F.node("Gather", chosen, [0, 2], axis=1)
    kept = F.node("ScatterND", F.zeros_like(valid), places, ones)
    return F.tensor(kept, valid.shape, float32)


def _or_blank(F: Exporter, flags: Operand, values: Operand) -> Operand:
    return F._select(flags, values, F.array(-1, values.dtype))


def _filled_up(F: Exporter, records: Operand, count: Any) -> Operand:
    pads = [0, 0, 0, 0, count - records.shape[1], 0]
    name = F.node("Pad", records, pads, F.array(-1, records.dtype))
    return F.tensor(name, (records.shape[0], count, records.shape[2]), records.dtype)


def _at_most(F: Exporter, count: Any, limit: int) -> Any:
    if limit < 0 or is_fixed(count):
        return count if limit < 0 else min(count, limit)
    return Size(F.writer, F.node("Min", count, limit))


@converts("_contrib_box_nms")
def _box_nms(F: Exporter, op: Any, data: Operand) -> Operand:
    if op.topk == 0:
        return data
    (count, width), start = data.shape[-2:], op.coord_start
    if not is_fixed(width):
        raise Inexpressible("it needs a fixed number of fields")

    def validity(records: Operand) -> Operand:
        valid = _field(F, records, op.score_index) > op.valid_thresh
        if op.id_index < 0:
            return valid
        return valid * (1 - F.trunc(_field(F, records, op.id_index)).equals(op.background_id))

    records = data.reshape((math.prod(data.shape[:-2]), count, width))
    lowest = F.array(-np.inf, data.dtype)
    keys = F._select(validity(records), _field(F, records, op.score_index), lowest)
    best = _first_rows(F, records, keys, _at_most(F, count, op.topk))
    by_class = op.id_index >= 0 and not op.force_suppress
    classes = _field(F, best, op.id_index).astype(int64) if by_class else None
    boxes = fields(F, best, start, 4)
    corners = F.Concat(*pairs(F, boxes, op.in_format, "corner"), dim=-1)
    kept = _unsuppressed(F, corners, validity(best), classes, op.overlap_thresh)
    if op.in_format != op.out_format:
        before = [fields(F, best, 0, start)] if start else []
        after = [fields(F, best, start + 4, width - start - 4)] if width > start + 4 else []
        best = F.Concat(*before, *pairs(F, boxes, op.in_format, op.out_format), *after, dim=-1)
    rows = _first_rows(F, _or_blank(F, F.expand_dims(kept, axis=2), best), kept, best.shape[1])
    return _filled_up(F, rows, count).reshape(data.shape)


@converts("_contrib_MultiBoxDetection")
def _detections(
    F: Exporter, op: Any, probabilities: Operand, codes: Operand, anchors: Operand
) -> Operand:
    batch, labels, count = probabilities.shape
    objects = [label for label in range(labels) if label != op.background_id]
    by_class = F.take(probabilities, F.array(objects, int64), axis=1)
    scores, classes = F.max(by_class, axis=1), F.argmax(by_class, axis=1)
    scaled = codes.reshape((batch, count, 4)) * F.array(op.variances, codes.dtype)
    boxes = decoded(F, scaled, anchors, "corner", 0)
    boxes = F.clip(boxes, a_min=0, a_max=1) if op.clip else boxes
    valid = scores >= op.threshold
    records = F.Concat(F.stack(classes, scores, axis=2), boxes, dim=2)
    records = _or_blank(F, F.expand_dims(valid, axis=2), records)
    if not 0 < op.nms_threshold <= 1:
        return _first_rows(F, records, valid, count)
    records = _first_rows(
        F, records, F._select(valid, scores, F.array(-np.inf, scores.dtype)), count
    )
    classes = _field(F, records, 0)
    valid = classes >= 0
    if op.nms_topk > 0:
        valid = valid * (F._arange(start=count, dtype=valid.dtype) < op.nms_topk)
    # Here an overlap equal to the threshold suppresses too.
    threshold = float(np.nextafter(np.float32(op.nms_threshold), np.float32(0)))
    rivals = None if op.force_suppress else classes.astype(int64)
    kept = _unsuppressed(F, fields(F, records, 2, 4), valid, rivals, threshold)
    labelled = F.expand_dims(_or_blank(F, kept, classes), axis=2)
    return F.Concat(labelled, fields(F, records, 1, 5), dim=2)
