"""Non-maximum suppression: each candidate meets the earlier survivors a vector at a time."""

from collections.abc import Sequence

import numpy as np

from remx.backends.interface import Kernel, Slot
from remx.backends.llvm import jit
from remx.backends.llvm.language.arguments import Arguments, Number
from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.language.functions import VectorMath
from remx.backends.llvm.language.values import WIDTH, Mask, Vector, every_lane
from remx.core.layout import row_major
from remx.ops.detection.suppression import Survivors

# What is kept of a survivor: four sides, the area and the class.
_MEASURES = 6


def survivors(op: Survivors, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Kernel:
    images, boxes, fields = inputs[0].type.shape
    arguments = Arguments(
        images=images,
        boxes=boxes,
        fields=fields,
        limit=boxes if op.limit < 0 else op.limit,
        box_field=op.box_field,
        class_field=op.class_field,
        threshold=Number(op.threshold),
    )
    form = op.centred, op.class_field >= 0
    code = jit.compiled(("suppression", form), lambda: _write(arguments, *form))
    threads = jit.threads_for(8 * (images - 1) * boxes * fields)
    given, made = ([row_major(slot.type.shape) for slot in slots] for slots in (inputs, outputs))
    scratch = 4 * _MEASURES * (boxes + WIDTH) * threads
    return jit.kernel("suppression:boxes", code, given, made, threads, arguments, scratch=scratch)


def _clashes(m: VectorMath, box: list[Vector], others: list[Vector], threshold: Vector) -> Mask:
    """The arithmetic of `box_geometry.overlaps`, in the same order. NaN comes in by the areas."""

    def extent(axis: int) -> Vector:
        near, far = box[axis], box[axis + 2]
        shared = m.where(far < others[axis + 2], far, others[axis + 2])
        return m.maximum(shared - m.where(near > others[axis], near, others[axis]), 0)

    common = extent(0) * extent(1)
    return common / (box[4] + np.finfo(np.float32).tiny + others[4] - common) > threshold


def _write(arguments: Arguments, centred: bool, by_class: bool) -> Builder:
    k = Builder(4, arguments)
    m, given, (records, order, starts, rows) = VectorMath(k), k.read(k.arguments), k.operands
    threshold, room = given.threshold.to(Vector), given.boxes + WIDTH
    measures = [k.scratch + (k.thread * _MEASURES + i) * room for i in range(5 + by_class)]
    for image in k.range(*k.share(given.images)):
        own, count = rows + image * given.boxes, k.variable(k.integer(0))
        for place, mask in k.vectors(0, given.boxes, ragged=True):
            (own + place).store((given.images * given.boxes).in_all_lanes(), mask)
        start, stop = ((starts + image + i).load_int32() for i in (0, 1))
        for turn in k.range(start, start + (stop - start).min(given.limit)):
            row = (order + turn).load_int32()
            record = records + row * given.fields
            box = [(record + given.box_field + i).broadcast() for i in range(4)]
            if centred:
                box = [box[i] + box[i + 2] * half for half in (-0.5, 0.5) for i in (0, 1)]
            box.append(m.maximum(box[2] - box[0], 0) * m.maximum(box[3] - box[1], 0))
            box += [m.trunc((record + given.class_field).broadcast())] if by_class else []
            # It passes `count` for good once a survivor has suppressed the box.
            rival, beaten = k.variable(k.integer(0)), count.value + 2 * WIDTH
            for _ in k.while_(lambda: rival.value < count.value):  # noqa: B023
                others = [(measure + rival.value).load() for measure in measures]
                clashes = _clashes(m, box, others, threshold)
                clashes &= k.first_lanes(count.value - rival.value)
                clashes = clashes & (box[5] == others[5]) if by_class else clashes
                for is_clear in k.either(every_lane(~clashes)):
                    rival.value = rival.value + WIDTH if is_clear else beaten
            with k.when(rival.value < beaten):
                for measure, value in zip(measures, box):
                    (measure + count.value).store_first(value)
                (own + count.value).store_first(row.in_all_lanes())
                count.value += 1
    return k
