"""Region operators that round their rois to whole cells or pixels."""

import math
from typing import Any

import numpy as np

from remx.core.dtypes import DType, int64, working_dtype
from remx.core.errors import MXNetError
from remx.core.types import UNKNOWN, Implied, Shape, Shapes, same_dim
from remx.graph.attributes import Ints
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.arrays import widened
from remx.ops.common_rules import Int64Result
from remx.ops.detection.bins import BIN_FIELDS, BinMaxima
from remx.ops.detection.box_geometry import Detached
from remx.ops.detection.regions import (
    RegionAverages,
    Regions,
    bin_groups,
    cell_ranges,
    check_pooled_size,
    check_regions,
    enumerate_grids,
    rounded,
)
from remx.ops.vision.bilinear import Interpolate, Routing, cell_numbers, component


class ROIPooling(Op):
    """The maximum in each bin of (image, left, top, right, bottom) rois, rounded to whole cells.

    An empty bin gives zero, as does a region whose image is not in the batch.
    """

    names = ("ROIPooling",)
    inputs = ("data", "rois")
    floating = heavy = True
    pooled_size: Ints
    spatial_scale: float

    def check(self) -> None:
        check_pooled_size(self.pooled_size)

    def shapes(self, data: Shape, rois: Shape) -> Shape:
        check_regions(data, rois)
        return (rois[0], data[1], *self.pooled_size)

    def expand(self, F: Emitter, data: Operand, rois: Operand) -> Operand:
        bins = RegionBins(shape=data.shape, pooled_size=self.pooled_size, scale=self.spatial_scale)
        return F(BinMaxima(), data, F(bins, rois))


class RegionBins(Int64Result, Detached):
    """What BinMaxima takes, for rois on maps of this shape."""

    inputs = ("rois",)
    shape: Ints
    pooled_size: Ints
    scale: float

    def shapes(self, rois: Shape) -> Shape:
        return (rois[0], *self.pooled_size, BIN_FIELDS)

    def compute(self, rois: np.ndarray) -> np.ndarray:
        batch, rois = self.shape[0], widened(rois)
        regions = Regions.read(np.where(rois[:, :1] >= batch, -1, rois), batch)
        first, last = (rounded(x * self.scale) for x in regions.corners())
        sizes = np.maximum(last - first + 1, 1) * regions.used[:, None]
        cells = cell_ranges(0 * first, sizes, self.pooled_size, self.shape[2:], first)
        return np.stack([regions.images.repeat(math.prod(self.pooled_size)), *cells], -1)


def _pixel_extents(regions: Regions, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """The origins and sizes, in cells, of regions that are rounded to whole pixels."""
    first, last = map(rounded, regions.corners())
    return first * scale, np.maximum((last + 1) * scale - first * scale, 0.1)


def _sensitive_shape(data: Shape, rois: Shape, channels: int, groups: int, bins: int) -> Shape:
    check_regions(data, rois)
    same_dim(data[1], channels * groups, "the channels and output_dim * group_size ** 2")
    return (rois[0], channels, bins, bins)


class PSROIPooling(RegionAverages):
    """Averages each bin of a region over the input channels that belong to the bin's position.

    The data has output_dim * group_size ** 2 channels; group_size defaults to pooled_size.
    """

    names = ("_contrib_PSROIPooling",)
    spatial_scale: float
    output_dim: int
    pooled_size: int
    group_size: int = 0

    def check(self) -> None:
        if min(self.output_dim, self.pooled_size) < 1 or self.group_size < 0:
            raise MXNetError("output_dim, pooled_size and any group_size must be positive")

    def groups(self) -> int:
        return (self.group_size or self.pooled_size) ** 2

    def shapes(self, data: Shape, rois: Shape) -> Shape:
        return _sensitive_shape(data, rois, self.output_dim, self.groups(), self.pooled_size)

    def routing(self, regions: Regions, maps: Shape) -> Routing:
        origin, sizes = _pixel_extents(regions, self.spatial_scale)
        sizes, side = sizes * regions.used[:, None], self.pooled_size
        top, rows, left, columns = cell_ranges(origin, sizes, (side, side), maps[1:3], 0 * origin)
        groups = bin_groups(side, self.group_size or side).ravel()
        planes = (regions.images[:, None] * self.groups() + groups).ravel()
        bins, down, right = enumerate_grids(rows, columns)
        cells = cell_numbers(maps, planes[bins], top[bins] + down, left[bins] + right)
        counts = rows * columns
        return Routing(maps, cells, (1 / counts.astype(sizes.dtype))[bins], counts)


class DeformablePSROIPooling(Op):
    """PSROIPooling on bilinear samples, with each bin moved by a learnt share of its region's size.

    `trans` is (regions, 2 * classes, part_size, part_size), x before y, and is scaled by trans_std.
    A bin averages those of its sample_per_part squared samples that lie on the maps.
    """

    names = ("_contrib_DeformablePSROIPooling",)
    inputs = ("data", "rois", "trans")
    floating = True
    spatial_scale: float
    output_dim: int
    group_size: int
    pooled_size: int
    part_size: int = 0
    sample_per_part: int = 1
    trans_std: float = 0.0
    no_trans: bool = False

    def check(self) -> None:
        sizes = (self.output_dim, self.group_size, self.pooled_size, self.sample_per_part)
        if min(sizes) < 1 or self.part_size < 0:
            raise MXNetError("output_dim, sample_per_part and the sizes must be positive")

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[: 3 - self.no_trans]

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        parts = self.part_size or self.pooled_size
        return {"trans": (UNKNOWN, UNKNOWN, parts, parts)}

    def shapes(self, data: Shape, rois: Shape, trans: Shape | None = None) -> Shape:
        shape = _sensitive_shape(data, rois, self.output_dim, self.group_size**2, self.pooled_size)
        if trans and (trans[1] < 2 or trans[1] % 2 > 0 or 2 * self.output_dim % trans[1] > 0):
            raise MXNetError("trans needs two channels a class, and classes must divide output_dim")
        if trans and trans[0] < rois[0]:
            raise MXNetError("trans needs an entry for each region")
        return shape

    def expand(self, F: Emitter, data: Operand, rois: Operand, *trans: Operand) -> Operand:
        (batch, _, *limits), dtype = data.shape, working_dtype(data.dtype)
        count, side, groups = rois.shape[0], self.pooled_size, self.group_size**2
        classes = trans[0].shape[1] // 2 if trans else 1
        layout = _SampleLayout(pooling=self, batch=batch, classes=classes)
        y, x, height, width, used, planes, parts = F(layout, rois.astype(dtype))
        if trans:
            shifts = F.slice_axis(trans[0], axis=0, begin=0, end=count).astype(dtype)
            shifts = shifts.reshape((count, classes, 2, math.prod(shifts.shape[2:])))
            shifts = F.take(shifts * self.trans_std, parts, axis=3)
            y = y + component(F, shifts, 2, 1) * height
            x = x + component(F, shifts, 2, 0) * width
        points = []
        for position, limit in zip((y, x), limits):
            used = used * (position >= -0.5) * (position <= limit - 0.5)
            points.append(F.clip(position, a_min=0, a_max=limit - 1))
        share = F.BlockGrad(used / F._maximum_scalar(used.sum((4, 5), keepdims=True), scalar=1))
        depth = self.output_dim // classes
        maps = data.astype(dtype).reshape((batch * classes, depth, groups, *limits))
        maps = maps.transpose((0, 2, 3, 4, 1)).reshape((batch * classes * groups, *limits, depth))
        pooled = F(Interpolate(), maps, *points, share, planes).sum((4, 5))
        pooled = pooled.transpose((0, 1, 4, 2, 3)).reshape((count, self.output_dim, side, side))
        return pooled.astype(data.dtype)


class _SampleLayout(Detached):
    """The samples before they move, along (region, class, bin row, bin column, row, column)."""

    pooling: DeformablePSROIPooling
    batch: int
    classes: int

    def output_names(self) -> tuple[str, ...]:
        return ("y", "x", "height", "width", "used", "planes", "parts")

    def dtypes(self, shared: DType | None, *_: Any) -> list[DType | None]:
        return [shared] * 5 + [int64] * 2

    def shapes(self, rois: Shape) -> list[Shape]:
        count, side, samples = rois[0], self.pooling.pooled_size, self.pooling.sample_per_part
        return [
            (count, 1, side, 1, samples, 1),
            (count, 1, 1, side, 1, samples),
            *[(count, 1, 1, 1, 1, 1)] * 3,
            (count, self.classes, side, side, 1, 1),
            (side, side, 1, 1),
        ]

    def compute(self, rois: np.ndarray) -> list[np.ndarray]:
        op, regions = self.pooling, Regions.read(rois, self.batch)
        origin, sizes = _pixel_extents(regions, op.spatial_scale)
        side, steps = op.pooled_size, op.pooled_size * op.sample_per_part
        y, x = origin.T[..., None] - 0.5 + sizes.T[..., None] * (np.arange(steps) / steps)
        sets = regions.images[:, None] * self.classes + np.arange(self.classes)
        planes = sets[..., None, None] * op.group_size**2 + bin_groups(side, op.group_size)
        found = [y, x, *sizes.T, regions.used, planes, bin_groups(side, op.part_size or side)]
        return [each.reshape(shape) for each, shape in zip(found, self.shapes(rois.shape))]
