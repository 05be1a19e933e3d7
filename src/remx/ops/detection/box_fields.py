"""Parts of records of boxes, and box codes, in terms of other operators."""

from remx.graph.emitter import Emitter, Operand


def fields(F: Emitter, records: Operand, begin: int, count: int) -> Operand:
    return F.slice_axis(records, axis=-1, begin=begin, end=begin + count)


def pairs(F: Emitter, boxes: Operand, given: str, wanted: str) -> tuple[Operand, Operand]:
    """Two corners, or a centre and a size."""
    a, b = fields(F, boxes, 0, 2), fields(F, boxes, 2, 2)
    if given == wanted:
        return a, b
    return ((a + b) / 2, b - a) if wanted == "center" else (a - b / 2, a + b / 2)


def decoded(F: Emitter, codes: Operand, anchors: Operand, given: str, limit: float) -> Operand:
    centre, size = pairs(F, anchors, given, "center")
    shift, growth = fields(F, codes, 0, 2), fields(F, codes, 2, 2)
    growth = F._minimum_scalar(growth, scalar=limit) if limit > 0 else growth
    middle, half = shift * size + centre, F.exp(growth) * size / 2
    return F.Concat(middle - half, middle + half, dim=-1)
