"""Makes a convolution over a volume into one over planes, for Winograd's kernels.

The planes that a window spans are first stacked, as channels of [channel][plane of the window].
"""

import math

from remx.backends.interface import Slot
from remx.backends.llvm.language.arguments import Arguments
from remx.backends.llvm.language.builder import Builder, ceil_div
from remx.backends.llvm.language.values import WIDTH, interleaved
from remx.backends.llvm.products.matrices import matrix_layout
from remx.ops.primitives.windows import Windows


def planes_to_stack(windows: Windows) -> int:
    """None need be, if the windows are flat and there is one for each plane."""
    if len(windows.kernel) < 3 or windows.kernel[-2:] != (3, 3):
        return 0
    size, count, kernel, stride, _, before = (values[0] for values in windows)
    return 0 if kernel == stride == 1 and before == 0 and size == count else kernel


class Stack:
    """The `shape` and the pixel `stride` of what the kernel reads, and its `size` in scratch."""

    def __init__(self, windows: Windows, data: Slot, flipped: bool) -> None:
        self.layout, self.stride = matrix_layout(data, 1)
        self.planes, self.shape = planes_to_stack(windows), data.type.shape[:2] + windows.sizes
        self.size, self.arguments = 0, None
        if not self.planes:
            return
        batch, channels, _, *sides = self.shape
        _, count, _, stride, dilation, before = (values[0] for values in windows)
        self.shape = batch, channels * self.planes, count, *sides
        self.size = ceil_div(math.prod(self.shape), 4 * WIDTH) * 4 * WIDTH
        last = dilation * (self.planes - 1)
        self.arguments = Arguments(
            dims=(batch, count, math.prod(sides)),
            depth=windows.sizes[0],
            channels=channels,
            stride=self.stride,
            window_step=stride,
            shifts=[(last - n if flipped else n) - before for n in range(0, last + 1, dilation)],
            size=self.size,
        )
        self.stride = self.shape[1]


def stack_operand(k: Builder, position: int) -> None:
    """If there are planes to stack, they take the start of the scratch and the operand's place."""
    if k.arguments.stack is None:
        return
    given = k.read(k.arguments.stack)
    (_, count, pixels), planes = given.dims, len(given.shifts)
    for image, window, pixel in k.positions(given.dims, *k.share(math.prod(given.dims))):
        target = k.scratch + ((image * count + window) * pixels + pixel) * given.channels * planes
        for channel in k.range(0, given.channels, WIDTH):
            left, vectors = given.channels - channel, []
            for plane in (window * given.window_step + shift for shift in given.shifts):
                source = ((image * given.depth + plane) * pixels + pixel) * given.stride + channel
                mask = k.first_lanes(((plane >= 0) & (plane < given.depth)).choose(left, 0))
                vectors.append((k.operands[position] + source).load(mask))
            for number, vector in enumerate(interleaved(vectors)):
                mask = k.first_lanes(left * planes - number * WIDTH)
                (target + channel * planes + number * WIDTH).store(vector, mask)
    k.barrier()
    k.operands[position], k.scratch = k.scratch, k.scratch + given.size
