"""Operators on lists of bounding boxes: suppression, overlap, matching and box codes."""

import itertools
import math
from typing import Literal

import numpy as np

from remx.core.dtypes import working_dtype
from remx.core.errors import MXNetError
from remx.core.types import UNKNOWN, Implied, Shape, Shapes, same_dim
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.arrays import widened
from remx.ops.common_rules import TwoOutputs
from remx.ops.detection import box_geometry as geometry
from remx.ops.detection.box_fields import decoded
from remx.ops.detection.box_geometry import Detached
from remx.ops.detection.suppression import Candidates, Survivors
from remx.ops.primitives.direct import true_positions

Format = Literal["center", "corner"]


def _corners(boxes: np.ndarray, spelling: Format) -> np.ndarray:
    return widened(boxes) if spelling == "corner" else geometry.to_corners(widened(boxes))


def _as_batch(data: np.ndarray) -> np.ndarray:
    return widened(data).reshape(math.prod(data.shape[:-2]), *data.shape[-2:])


class BoxNMS(Op):
    """Non-maximum suppression of (..., boxes, fields) records, which come out best first.

    Of the topk records that score above valid_thresh and are not background, one is dropped if a
    better one of its class (any class, with force_suppress) overlaps it by more than
    overlap_thresh. Rows of -1 fill the end.
    """

    names = ("_contrib_box_nms", "_contrib_box_non_maximum_suppression")
    floating = True
    heavy = True
    overlap_thresh: float = 0.5
    valid_thresh: float = 0.0
    topk: int = -1
    coord_start: int = 2
    score_index: int = 1
    id_index: int = -1
    background_id: int = -1
    force_suppress: bool = False
    in_format: Format = "corner"
    out_format: Format = "corner"

    def check(self) -> None:
        start = self.coord_start
        fields = [*range(start, start + 4), self.score_index, self.id_index]
        if min(start, self.score_index) < 0 or len(set(fields)) < 6:
            raise MXNetError("the coordinates, the score and the class need fields of their own")

    def output_names(self) -> tuple[str, ...]:
        return ("output0",)

    def shapes(self, data: Shape) -> Shape:
        fields = max(self.coord_start + 3, self.score_index, self.id_index) + 1
        if len(data) < 2 or data[-1] < fields:
            raise MXNetError(f"data must have the shape (..., boxes, at least {fields})")
        return data

    def _survivors(self, F: Emitter, data: Operand) -> Operand:
        """For each row of the result, its row in the whole batch, or else the number of rows."""
        batch = data.reshape((math.prod(data.shape[:-2]), *data.shape[-2:]))
        candidates = Candidates(
            threshold=self.valid_thresh,
            score_field=self.score_index,
            class_field=self.id_index,
            background=self.background_id,
            wide=data.size >= 2**31,
        )
        survivors = Survivors(
            threshold=self.overlap_thresh,
            box_field=self.coord_start,
            centred=self.in_format == "center",
            class_field=-1 if self.force_suppress else self.id_index,
            limit=self.topk,
        )
        return F(survivors, batch, *F(candidates, batch)).reshape(data.shape[:-1])

    def _reformatted(self, F: Emitter, rows: Operand) -> Operand:
        start = self.coord_start
        cuts = (0, start, start + 2, start + 4, rows.shape[1])
        before, a, b, after = (
            F.slice_axis(rows, axis=1, begin=i, end=j) if i < j else None
            for i, j in itertools.pairwise(cuts)
        )
        assert a is not None and b is not None
        box = ((a + b) / 2, b - a) if self.out_format == "center" else (a - b / 2, a + b / 2)
        return F.Concat(*[part for part in (before, *box, after) if part is not None], dim=1)

    def expand(self, F: Emitter, data: Operand) -> Operand:
        if self.topk == 0 or not data.size:
            return F._copy(data)
        rows = data.reshape((math.prod(data.shape[:-1]), data.shape[-1]))
        if self.in_format != self.out_format:
            rows = self._reformatted(F, rows)
        rows = F.Concat(rows, F.constant(-1, (1, data.shape[-1]), data.dtype), dim=0)
        return F.take(rows, self._survivors(F, data))


class BoxIoU(Detached):
    """The intersection over union of every box of lhs with every box of rhs."""

    names = ("_contrib_box_iou",)
    inputs = ("lhs", "rhs")
    format: Format = "corner"

    def shapes(self, lhs: Shape, rhs: Shape) -> Shape:
        if any(len(shape) < 2 or shape[-1] not in (4, UNKNOWN) for shape in (lhs, rhs)):
            raise MXNetError("both arrays must have the shape (..., boxes, 4)")
        return lhs[:-1] + rhs[:-1]

    def compute(self, lhs: np.ndarray, rhs: np.ndarray) -> np.ndarray:
        found = geometry.overlaps(*[_corners(x.reshape(-1, 4), self.format) for x in (lhs, rhs)])
        return found.reshape(self.shapes(lhs.shape, rhs.shape))

    def _measured(self, F: Emitter, boxes: Operand, shape: Shape) -> list[Operand]:
        """The four sides and the area, each in this shape."""
        rows = boxes.astype(working_dtype(boxes.dtype)).reshape((math.prod(shape), 4))
        box = [F.slice_axis(rows, axis=1, begin=i, end=i + 1).reshape(shape) for i in range(4)]
        if self.format == "center":
            box = [box[i] + box[i + 2] * half for half in (-0.5, 0.5) for i in (0, 1)]
        return [*box, F.relu(box[2] - box[0]) * F.relu(box[3] - box[1])]

    def expand(self, F: Emitter, lhs: Operand, rhs: Operand) -> Operand:
        a = self._measured(F, lhs, (lhs.size // 4, 1))
        b = self._measured(F, rhs, (1, rhs.size // 4))
        wide, high = (
            F.relu(F.broadcast_minimum(a[i + 2], b[i + 2]) - F.broadcast_maximum(a[i], b[i]))
            for i in (0, 1)
        )
        common, tiny = wide * high, float(np.finfo(wide.dtype).tiny)
        overlaps = common / (a[4] + tiny + b[4] - common)
        return overlaps.astype(lhs.dtype).reshape(self.shapes(lhs.shape, rhs.shape))


class BipartiteMatching(TwoOutputs, Detached):
    """Pairs the rows and columns of (..., rows, columns) scores greedily, up to topk pairs.

    A pair must score above the threshold, or below it with is_ascend. The results are each row's
    column and each column's row, or -1.
    """

    names = ("_contrib_bipartite_matching",)
    is_ascend: bool = False
    threshold: float
    topk: int = -1

    def shapes(self, data: Shape) -> list[Shape]:
        if len(data) < 2:
            raise MXNetError("data must have the shape (..., rows, columns)")
        return [data[:-1], (*data[:-2], data[-1])]

    def compute(self, data: np.ndarray) -> list[np.ndarray]:
        batch, sign = _as_batch(data), -1 if self.is_ascend else 1
        by_row, by_column = (np.full((len(batch), n), -1) for n in batch.shape[1:])
        for i, scores in enumerate(batch):
            pairs = geometry.match_greedily(sign * scores, sign * self.threshold)
            rows, columns = (x[: self.topk if self.topk > 0 else None] for x in pairs)
            by_row[i, rows], by_column[i, columns] = columns, rows
        return [x.reshape(shape) for x, shape in zip((by_row, by_column), self.shapes(data.shape))]


class BoxEncode(TwoOutputs, Detached):
    """Regression targets from (batch, anchors, 4) corners to the refs that they match, and a mask.

    Both are zero where `samples` is not above 0.5. Targets are standardised by means and stds.
    """

    names = ("_contrib_box_encode",)
    inputs = ("samples", "matches", "anchors", "refs", "means", "stds")

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        batch, count = (*(inputs[0] or ()), UNKNOWN, UNKNOWN)[:2]
        shapes = [(batch, count)] * 2 + [(batch, count, 4), (batch, UNKNOWN, 4), (4,), (4,)]
        return dict(zip(self.inputs, shapes))

    def shapes(self, samples: Shape, matches: Shape, anchors: Shape, *_: Shape) -> list[Shape]:
        return [anchors, anchors]

    def compute(self, *inputs: np.ndarray) -> list[np.ndarray]:
        samples, matches, anchors, refs, means, stds = map(widened, inputs)
        chosen = true_positions(samples > 0.5)
        matched = matches.take(chosen)
        if not np.all((matched >= 0) & (matched < refs.shape[1])):
            raise MXNetError(f"a positive sample must match one of the {refs.shape[1]} refs")
        rows = chosen // max(samples.shape[1], 1) * refs.shape[1] + matched.astype(np.intp)
        pair = refs.reshape(-1, 4).take(rows, 0), anchors.reshape(-1, 4).take(chosen, 0)
        codes = geometry.sides(geometry.encode(*map(geometry.to_centred, pair)))
        targets, mask = (np.zeros((samples.size, 4), anchors.dtype) for _ in range(2))
        for side, own in enumerate((codes - means[:, None]) / stds[:, None]):
            targets[:, side][chosen], mask[:, side][chosen] = own, 1
        return [targets, mask]


class BoxDecode(Detached):
    """Corners from (batch, anchors, 4) regression outputs and (1, anchors, 4) anchors.

    A positive `clip` bounds the logarithm of the growth in size.
    """

    names = ("_contrib_box_decode",)
    inputs = ("data", "anchors")
    std0: float = 1.0
    std1: float = 1.0
    std2: float = 1.0
    std3: float = 1.0
    clip: float = -1.0
    format: Format = "center"

    def shapes(self, data: Shape, anchors: Shape) -> Shape:
        if any(len(shape) != 3 or shape[2] not in (4, UNKNOWN) for shape in (data, anchors)):
            raise MXNetError("both arrays must have the shape (batch, anchors, 4)")
        if anchors[0] not in (1, UNKNOWN):
            same_dim(data[0], anchors[0], "the batch sizes")
        return (data[0], same_dim(data[1], anchors[1], "the numbers of anchors"), 4)

    def expand(self, F: Emitter, data: Operand, anchors: Operand) -> Operand:
        wide, stds = working_dtype(data.dtype), (self.std0, self.std1, self.std2, self.std3)
        codes = data.astype(wide) * F.Concat(*[F.constant(x, (1,), wide) for x in stds], dim=0)
        return decoded(F, codes, anchors.astype(wide), self.format, self.clip).astype(data.dtype)
