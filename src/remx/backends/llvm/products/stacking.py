"""Makes a convolution over a volume, a strided or a long one, into a plain one for Winograd's kernels.

The planes that a window spans are first stacked, as channels of [channel][plane of the window].
The phases of a filter are stacked with their padding, as channels of [phase][channel].
"""

import math
from typing import Any

from remx.backends.interface import Slot
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, ceil_div, lies_in, ravel
from remx.backends.llvm.language.values import WIDTH, Int, Pointer, interleaved
from remx.backends.llvm.products.matrices import matrix_layout
from remx.backends.llvm.products.phases import Phases, over_image
from remx.ops.primitives.windows import Windows


def planes_to_stack(windows: Windows) -> int:
    """None need be, if the windows are flat and there is one for each plane."""
    if len(windows.kernel) < 3 or windows.kernel[-2:] != (3, 3):
        return 0
    size, count, kernel, stride, _, before = (values[0] for values in windows)
    return 0 if kernel == stride == 1 and before == 0 and size == count else kernel


class Stack:
    """The `windows`, `shape` and pixel `stride` of what the kernel reads, and its `size` in scratch."""

    def __init__(self, windows: Windows, data: Slot, flipped: bool, phases: Phases | None) -> None:
        self.layout, self.stride = matrix_layout(data, 1)
        self.windows = phases.windows(windows) if phases else windows
        self.planes = 0 if phases else planes_to_stack(windows)
        self.shape = data.type.shape[:2] + self.windows.sizes
        self.size, self.arguments = 0, Arguments(planes=None, phases=None)
        if self.planes:
            self.arguments.planes = self._of_planes(windows, flipped)
            self.stride = self.shape[1]
        elif phases and not phases.transposed:
            self.arguments.phases = self._of_phases(over_image(windows), phases)
            self.stride = self.arguments.phases.pitch
        else:
            return
        size = self.shape[0] * self.stride * math.prod(self.shape[2:])
        self.size = self.arguments.size = ceil_div(size, 4 * WIDTH) * 4 * WIDTH

    def _of_phases(self, windows: Windows, phases: Phases) -> Arguments:
        batch, channels, *sides = self.shape
        self.shape = batch, channels * phases.number, *sides
        return Arguments(
            dims=(batch, *sides),
            sizes=windows.sizes,
            before=windows.before,
            steps=phases.strides,
            corners=phases.corners(),
            count=phases.number,
            channels=channels,
            # The last phase's last vector may then be stored whole.
            pitch=self.shape[1] + -channels % WIDTH,
            stride=self.stride,
        )

    def _of_planes(self, windows: Windows, flipped: bool) -> Arguments:
        batch, channels, _, *sides = self.shape
        _, count, _, stride, dilation, before = (values[0] for values in windows)
        self.shape = batch, channels * self.planes, count, *sides
        last = dilation * (self.planes - 1)
        return Arguments(
            dims=(batch, count, math.prod(sides)),
            depth=windows.sizes[0],
            channels=channels,
            stride=self.stride,
            window_step=stride,
            shifts=[(last - n if flipped else n) - before for n in range(0, last + 1, dilation)],
        )


def stack_operand(k: Builder, position: int) -> None:
    """If there is a stack, it takes the start of the scratch and the operand's place."""
    stack = k.arguments.stack
    if stack.planes is not None:
        _stack_planes(k, k.operands[position], k.read(stack.planes))
    elif stack.phases is not None:
        _stack_phases(k, k.operands[position], k.read(stack.phases))
    else:
        return
    k.barrier()
    k.operands[position], k.scratch = k.scratch, k.scratch + k.read(stack).size


def _stack_phases(k: Builder, data: Pointer, given: Any) -> None:
    (*lines, width), rank = given.dims, len(given.sizes)
    for image, *line in k.positions(lines, *k.share(math.prod(lines))):
        for phase in k.range(0, given.count):
            corner = [given.corners.load_word(phase * rank + axis, Int) for axis in range(rank)]
            axes = zip([*line, 0], given.steps, corner, given.before)
            place, length = [i * step + tap - pad for i, step, tap, pad in axes], given.sizes[-1]
            for index, size in zip(place[:-1], given.sizes):
                length = lies_in(index, size).choose(length, 0)
            source = data + ravel([image, *place], [lines[0], *given.sizes]) * given.stride
            target = k.scratch + ravel([image, *line], lines) * width * given.pitch
            for x in k.range(0, width):
                shift, cells = (
                    x * given.steps[-1],
                    target + x * given.pitch + phase * given.channels,
                )
                for is_inside in k.either(lies_in(place[-1] + shift, length)):
                    for channel, mask in k.vectors(0, given.channels, ragged=True):
                        cell = source + shift * given.stride + channel
                        (cells + channel).store(cell.load(mask) if is_inside else k.vector(0))


def _stack_planes(k: Builder, data: Pointer, given: Any) -> None:
    (_, count, pixels), planes = given.dims, len(given.shifts)
    for image, window, pixel in k.positions(given.dims, *k.share(math.prod(given.dims))):
        target = k.scratch + ((image * count + window) * pixels + pixel) * given.channels * planes
        for channel in k.range(0, given.channels, WIDTH):
            left, vectors = given.channels - channel, []
            for plane in (window * given.window_step + shift for shift in given.shifts):
                source = ((image * given.depth + plane) * pixels + pixel) * given.stride + channel
                mask = k.first_lanes(((plane >= 0) & (plane < given.depth)).choose(left, 0))
                vectors.append((data + source).load(mask))
            for number, vector in enumerate(interleaved(vectors)):
                mask = k.first_lanes(left * planes - number * WIDTH)
                (target + channel * planes + number * WIDTH).store(vector, mask)
