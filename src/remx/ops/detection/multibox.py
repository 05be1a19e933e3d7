"""The single-shot detector's anchors, training targets and detections."""

import numpy as np

from remx.core.cache import LRU
from remx.core.dtypes import DType, int32, working_dtype
from remx.core.errors import MXNetError
from remx.core.memory import row_major_copy
from remx.core.sizes.symbols import computed
from remx.core.types import UNKNOWN, Implied, Shape, Shapes
from remx.graph.attributes import Floats
from remx.graph.emitter import Emitter, Operand
from remx.ops.arrays import widened
from remx.ops.common_rules import ShapeOfFirstInput
from remx.ops.detection import box_geometry as geometry
from remx.ops.detection.box_geometry import Detached
from remx.ops.detection.suppression import Survivors
from remx.ops.primitives.sorting import first_match, stable_order
from remx.ops.vision.bilinear import check_maps

# A label's best anchor must overlap it by more than this.
_TOUCHING = 1e-6
# A detector asks for the same anchors at every call.
_anchors: LRU[np.ndarray] = LRU(4 << 20)
_ENTRY_BYTES = 1 << 14


def _check_variances(variances: Floats) -> None:
    if len(variances) != 4:
        raise MXNetError("variances must have four values")


def _just_below(number: float, dtype: DType) -> float:
    return float(np.nextafter(*np.array([number, 0], dtype)))


def _batch_and_anchors(scores: Shape | None, anchor: Shape | None) -> tuple[int, int]:
    """What is known of the sizes, from (batch, classes, anchors) scores and the anchors."""
    batch, _, count = scores if scores and len(scores) == 3 else (UNKNOWN,) * 3
    return batch, anchor[1] if count is UNKNOWN and anchor and len(anchor) == 3 else count


class MultiBoxPrior(Detached):
    """Anchors around each cell of the data's maps, as (1, anchors, 4) corners from 0 to 1.

    A cell gets every size at the first ratio, then the first size at the other ratios. steps and
    offsets place the centres, along y and then x.
    """

    names = ("_contrib_MultiBoxPrior",)
    sizes: Floats = (1.0,)
    ratios: Floats = (1.0,)
    clip: bool = False
    steps: Floats = (-1.0, -1.0)
    offsets: Floats = (0.5, 0.5)

    def check(self) -> None:
        if not self.sizes or not self.ratios or min(self.ratios) <= 0:
            raise MXNetError("it needs at least one size and one ratio, and positive ratios")
        if len(self.steps) != 2 or self.steps[0] * self.steps[1] < 0:
            raise MXNetError("steps must be two positive values, or two negative ones")
        if len(self.offsets) != 2 or not all(0 <= offset <= 1 for offset in self.offsets):
            raise MXNetError("offsets must be two values from 0 to 1")

    def shapes(self, data: Shape) -> Shape:
        check_maps(data[:4])
        if data[2] < 1 or data[3] < 1:
            raise MXNetError("the maps must not be empty")
        return (1, data[2] * data[3] * (len(self.sizes) + len(self.ratios) - 1), 4)

    def compute(self, data: np.ndarray) -> np.ndarray:
        (height, width), dtype = data.shape[2:4], working_dtype(data.dtype)
        key = self.key, height, width, dtype
        if (anchors := _anchors.get(key)) is None:
            anchors = self._make(height, width, dtype)
            _anchors.put(key, anchors, anchors.nbytes + _ENTRY_BYTES)
        return row_major_copy(anchors)

    def _make(self, height: int, width: int, dtype: DType) -> np.ndarray:
        steps = self.steps if min(self.steps) > 0 else (1 / height, 1 / width)
        y, x = ((np.arange(n) + o) * s for n, o, s in zip((height, width), self.offsets, steps))
        sizes = np.array(self.sizes + self.sizes[:1] * (len(self.ratios) - 1))
        stretch = np.sqrt(self.ratios[:1] * len(self.sizes) + self.ratios[1:])
        half_x, half_y = sizes * stretch * height / width / 2, sizes / stretch / 2
        around = np.stack([-half_x, -half_y, half_x, half_y], -1)
        in_row = (x[:, None, None] * [1, 0, 1, 0] + around).astype(dtype).ravel()
        is_y = np.tile(np.array([0, 1], dtype), len(in_row) // 2)
        anchors = y.astype(dtype)[:, None] * is_y
        anchors += in_row
        return (anchors.clip(0, 1) if self.clip else anchors).reshape(1, -1, 4)


class MultiBoxTarget(Detached):
    """Each anchor's box target, box mask and class, from (batch, objects, 5) labels.

    A label is a class and corners; the first class of -1 ends an image's list. An object takes its
    best anchor and those that overlap it by more than overlap_threshold. Other anchors get class
    0; with negative mining only the hardest do, and the rest get ignore_label.
    """

    names = ("_contrib_MultiBoxTarget",)
    inputs = ("anchor", "label", "cls_pred")
    overlap_threshold: float = 0.5
    ignore_label: float = -1.0
    negative_mining_ratio: float = -1.0
    negative_mining_thresh: float = 0.5
    minimum_negative_samples: int = 0
    variances: Floats = (0.1, 0.1, 0.2, 0.2)

    def check(self) -> None:
        _check_variances(self.variances)
        if self.negative_mining_ratio > 0 and self.negative_mining_thresh <= 0:
            raise MXNetError("negative mining needs a positive negative_mining_thresh")

    def output_names(self) -> tuple[str, ...]:
        return ("loc_target", "loc_mask", "cls_target")

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        batch, count = _batch_and_anchors(inputs[2], inputs[0])
        # Only mining reads the predictions, so otherwise any batch size will do for them.
        batch = batch if self.negative_mining_ratio > 0 else UNKNOWN
        shapes = [(1, count, 4), (batch, UNKNOWN, UNKNOWN), (batch, UNKNOWN, count)]
        return dict(zip(self.inputs, shapes))

    def shapes(self, anchor: Shape, label: Shape, cls_pred: Shape) -> list[Shape]:
        if label[2] < 5 or cls_pred[1] < 1 or anchor[1] < 1:
            raise MXNetError("it needs anchors, classes, and labels of a class and four corners")
        return [(label[0], anchor[1] * fields) for fields in (4, 4, 1)]

    def _hardest(self, logits: np.ndarray, candidates: np.ndarray, positives: int) -> np.ndarray:
        """The candidates that look least like background."""
        wanted = max(int(positives * self.negative_mining_ratio), self.minimum_negative_samples)
        odds = np.exp(logits - logits.max(0))
        background = (odds[0] / odds.sum(0))[candidates]
        return candidates[stable_order(background)[:wanted]]

    def compute(self, *inputs: np.ndarray) -> list[np.ndarray]:
        (anchors,), labels, logits = map(widened, inputs)
        targets, mask = np.zeros((2, len(labels), len(anchors), 4), anchors.dtype)
        classes = np.full(mask.shape[:2], self.ignore_label, anchors.dtype)
        for i, objects in enumerate(labels):
            objects = objects[np.logical_and.accumulate(objects[:, 0] != -1)]
            if not len(objects):
                continue
            overlaps = geometry.overlaps(anchors, objects[:, 1:5])
            best, matches = overlaps.max(1), np.full(len(anchors), -1)
            if self.overlap_threshold > 0:
                close = best > self.overlap_threshold
                matches[close] = overlaps[close].argmax(1)
            rows, columns = geometry.match_greedily(overlaps, _TOUCHING)
            matches[rows] = columns
            positives = np.flatnonzero(matches >= 0)
            if self.negative_mining_ratio > 0:
                far = np.flatnonzero((matches < 0) & (best < self.negative_mining_thresh))
                classes[i, self._hardest(logits[i], far, len(positives))] = 0
            else:
                classes[i] = 0
            matched = objects[matches[positives]]
            pair = map(geometry.to_centred, (matched[:, 1:5], anchors[positives]))
            targets[i, positives] = geometry.encode(*pair) / self.variances
            mask[i, positives] = 1
            classes[i, positives] = matched[:, 0] + 1
        flat = (len(labels), anchors.size)
        return [targets.reshape(flat), mask.reshape(flat), classes]


class MultiBoxDetection(Detached):
    """(batch, anchors, 6) detections, best first: a class, a score and four corners.

    Classes are numbered without the background. A row's class is -1 if it scores below the
    threshold, is not among the nms_topk best, or is suppressed.
    """

    names = ("_contrib_MultiBoxDetection",)
    inputs = ("cls_prob", "loc_pred", "anchor")
    heavy = True
    clip: bool = True
    threshold: float = 0.01
    background_id: int = 0
    nms_threshold: float = 0.5
    force_suppress: bool = False
    variances: Floats = (0.1, 0.1, 0.2, 0.2)
    nms_topk: int = -1

    def check(self) -> None:
        _check_variances(self.variances)

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        batch, count = _batch_and_anchors(inputs[0], inputs[2])
        return dict(zip(self.inputs, [(batch, UNKNOWN, count), (batch, count * 4), (1, count, 4)]))

    def shapes(self, cls_prob: Shape, loc_pred: Shape, anchor: Shape) -> Shape:
        if cls_prob[1] <= self.background_id or cls_prob[1] < 1 + (self.background_id >= 0):
            raise MXNetError("cls_prob must hold the background and at least one other class")
        return (cls_prob[0], cls_prob[2], 6)

    def expand(self, F: Emitter, *inputs: Operand) -> Operand:
        found, order, starts = F(_Ranked(detection=self), *inputs)
        if 0 < self.nms_threshold <= 1:
            survivors = Survivors(
                # Here an overlap equal to the threshold suppresses too.
                threshold=computed(_just_below, self.nms_threshold, found.dtype),
                box_field=2,
                centred=False,
                class_field=-1 if self.force_suppress else 0,
                limit=self.nms_topk if self.nms_topk > 0 else -1,
            )
            found = F(_WithoutOthers(), found, F(survivors, found, order, starts))
        return found.astype(inputs[0].dtype)


class _Ranked(Detached):
    """The detections before suppression, and the candidates among them as Survivors takes those."""

    inputs = MultiBoxDetection.inputs
    detection: MultiBoxDetection

    def output_names(self) -> tuple[str, ...]:
        return ("found", "order", "starts")

    def shapes(self, cls_prob: Shape, *_: Shape) -> list[Shape]:
        images, _classes, anchors = cls_prob
        return [(images, anchors, 6), (images * anchors,), (images + 1,)]

    def dtypes(self, shared: DType | None, *_: DType | None) -> list[DType | None]:
        return [None if shared is None else working_dtype(shared), int32, int32]

    def compute(self, *inputs: np.ndarray) -> list[np.ndarray]:
        op, (probabilities, codes, (anchors,)) = self.detection, map(widened, inputs)
        if op.background_id == 0:
            probabilities = probabilities[:, 1:]
        elif op.background_id > 0:
            probabilities = np.delete(probabilities, op.background_id, 1)
        centred = np.ascontiguousarray(geometry.to_centred(anchors))
        variances = np.array(op.variances, codes.dtype)
        result = np.full((len(codes), len(anchors), 6), -1, codes.dtype)
        order, starts = np.zeros(result.size // 6, int32), np.zeros(len(codes) + 1, int32)
        for i, by_class in enumerate(probabilities):
            scores = by_class.max(0)
            valid = np.flatnonzero(scores >= op.threshold)
            if 0 < op.nms_threshold <= 1:
                valid = valid[geometry.best_first(scores[valid])]
            chosen = geometry.sides(codes[i].reshape(-1, 4).take(valid, 0)) * variances[:, None]
            boxes = geometry.to_corners(geometry.decode(chosen.T, centred.take(valid, 0))).T
            found = result[i, : len(valid)].T
            found[0] = first_match(by_class, scores)[valid]
            found[1] = scores[valid]
            for field, side in zip(found[2:], boxes.clip(0, 1) if op.clip else boxes):
                field[:] = side
            starts[i + 1] = starts[i] + len(valid)
            order[starts[i] : starts[i + 1]] = np.arange(len(valid)) + i * len(anchors)
        return [result, order, starts]


class _WithoutOthers(ShapeOfFirstInput, Detached):
    """The detections, with the class -1 in all but the rows that Survivors gave."""

    inputs = ("found", "rows")
    own_dtype = ("rows",)

    def compute(self, found: np.ndarray, rows: np.ndarray) -> np.ndarray:
        result, kept = found.copy().reshape(rows.size, 6), rows[rows < rows.size]
        classes = result[kept, 0]
        result[:, 0] = -1
        result[kept, 0] = classes
        return result
