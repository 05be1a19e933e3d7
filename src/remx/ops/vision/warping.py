"""Sampling grids, and maps resampled on them. A grid holds x then y, from -1 to 1 across a map."""

from typing import Literal

from remx.core.dtypes import working_dtype
from remx.core.errors import MXNetError
from remx.core.types import UNKNOWN, Implied, Shape, Shapes, same_dim
from remx.graph.attributes import Ints
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.common_rules import ShapeOfFirstInput
from remx.ops.vision.bilinear import Interpolate, check_maps, component, count_along


def _check_target(target_shape: Ints) -> None:
    if len(target_shape) != 2 or min(target_shape) < 1:
        raise MXNetError("target_shape must be a positive height and width")


def _normalised(pixels: Operand, size: int) -> Operand:
    middle = (size - 1) / 2
    return (pixels - middle) / max(middle, 0.5)


def _affine_grid(F: Emitter, matrices: Operand, sizes: Ints) -> Operand:
    shape, dtype = (matrices.shape[0], 2, *sizes), working_dtype(matrices.dtype)
    rows = matrices.astype(dtype).reshape((shape[0], 2, 3, 1, 1))
    by_x, by_y, shift = (component(F, rows, 2, i) for i in range(3))
    y, x = (_normalised(count_along(F, axis, shape, dtype), shape[axis]) for axis in (2, 3))
    return by_x * x + (by_y * y + shift)


def _resampled(F: Emitter, data: Operand, grid: Operand) -> Operand:
    dtype = working_dtype(data.dtype)
    x, y = (
        (component(F, grid.astype(dtype), 1, i) + 1) * ((data.shape[3 - i] - 1) / 2) for i in (0, 1)
    )
    return _sampled(F, data, y, x)


def _sampled(F: Emitter, data: Operand, y: Operand, x: Operand) -> Operand:
    dtype = y.dtype
    maps = data.astype(dtype).transpose((0, 2, 3, 1))
    samples = F(Interpolate(), maps, y, x, F.constant(1, (1,), dtype), count_along(F, 0, x.shape))
    return samples.transpose((0, 3, 1, 2)).astype(data.dtype)


class Turn(ShapeOfFirstInput):
    """Maps turned about their middles. A (batch, 2) row has the cosine and the sine of an angle, both
    times a zoom."""

    inputs = ("data", "turns")

    def expand(self, F: Emitter, data: Operand, turns: Operand) -> Operand:
        shape = (data.shape[0], *data.shape[2:])
        cos, sin = (component(F, turns.reshape((shape[0], 2, 1, 1)), 1, i) for i in (0, 1))
        middles = [(size - 1) / 2 for size in shape[1:]]
        y, x = (count_along(F, 1 + i, shape, turns.dtype) - middles[i] for i in (0, 1))
        return _sampled(F, data, cos * y + sin * x + middles[0], cos * x - sin * y + middles[1])


class GridGenerator(Op):
    """A (batch, 2, height, width) grid for BilinearSampler.

    "affine" applies (batch, 6) matrices to the points of target_shape. "warp" moves each pixel by a
    (batch, 2, height, width) flow.
    """

    names = ("GridGenerator",)
    floating = True
    transform_type: Literal["affine", "warp"]
    target_shape: Ints = (0, 0)

    def shapes(self, data: Shape) -> Shape:
        if self.transform_type == "warp":
            check_maps(data)
            return (data[0], same_dim(data[1], 2, "the flow's channels and 2"), *data[2:])
        _check_target(self.target_shape)
        if len(data) != 2 or data[1] not in (6, UNKNOWN):
            raise MXNetError("data must have the shape (batch, 6)")
        return (data[0], 2, *self.target_shape)

    def expand(self, F: Emitter, data: Operand) -> Operand:
        if self.transform_type == "affine":
            return _affine_grid(F, data, self.target_shape).astype(data.dtype)
        flow, moved = data.astype(working_dtype(data.dtype)), []
        for channel, axis in enumerate((2, 1)):
            shift = component(F, flow, 1, channel)
            pixels = shift + count_along(F, axis, shift.shape, flow.dtype)
            moved.append(_normalised(pixels, shift.shape[axis]))
        return F.stack(*moved, axis=1).astype(data.dtype)


class BilinearSampler(Op):
    """Interpolates data at the points of a (batch, 2, height, width) grid; outside, data is zero."""

    names = ("BilinearSampler",)
    inputs = ("data", "grid")
    floating = True
    cudnn_off: bool | None = None

    def shapes(self, data: Shape, grid: Shape) -> Shape:
        check_maps(data)
        check_maps(grid, "grid")
        same_dim(grid[1], 2, "the grid's channels and 2")
        return (same_dim(data[0], grid[0], "the batch sizes"), data[1], *grid[2:])

    def expand(self, F: Emitter, data: Operand, grid: Operand) -> Operand:
        return _resampled(F, data, grid)


class SpatialTransformer(Op):
    """Resamples data to target_shape through the (batch, 6) affine matrices `loc`."""

    names = ("SpatialTransformer",)
    inputs = ("data", "loc")
    floating = True
    target_shape: Ints = (0, 0)
    transform_type: Literal["affine"]
    sampler_type: Literal["bilinear"]
    cudnn_off: bool | None = None

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        return {"loc": (inputs[0][0] if inputs[0] else UNKNOWN, 6)}

    def shapes(self, data: Shape, loc: Shape) -> Shape:
        check_maps(data)
        _check_target(self.target_shape)
        return (loc[0], data[1], *self.target_shape)

    def expand(self, F: Emitter, data: Operand, loc: Operand) -> Operand:
        return _resampled(F, data, _affine_grid(F, loc, self.target_shape))
