"""NumPy's way of saying where to split, as the attributes of `_split_v2`."""

from typing import Any

from mxnet.base import integer_types
from remx.core.errors import MXNetValueError


def split_attributes(indices_or_sections: Any) -> dict[str, Any]:
    """From a number of equal parts, or the positions at which to cut."""
    if isinstance(indices_or_sections, integer_types) and indices_or_sections > 0:
        return {"indices": (), "sections": indices_or_sections}
    if isinstance(indices_or_sections, tuple | list):
        return {"indices": (0, *indices_or_sections)}
    raise MXNetValueError(
        f"split_v2 needs a positive number of parts or a tuple, not {indices_or_sections!r}"
    )
