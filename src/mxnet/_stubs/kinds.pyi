"""The values that operators accept, as the generated stubs name them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypedDict

import numpy as np
import numpy.typing

from mxnet.context import Context
from mxnet.ndarray.dense import NDArray

Bool: TypeAlias = bool | int | np.bool_
Int: TypeAlias = int | np.integer[Any]
Float: TypeAlias = float | np.integer[Any] | np.floating[Any]
Ints: TypeAlias = Int | Sequence[Int] | np.ndarray[Any, Any]
Floats: TypeAlias = Float | Sequence[Float] | np.ndarray[Any, Any]
# The `begin`, `end` or `step` of a slice.
Bounds: TypeAlias = Int | Sequence[Int | None] | np.ndarray[Any, Any] | None
DType: TypeAlias = numpy.typing.DTypeLike | None
Ctx: TypeAlias = Context | str | None
Out: TypeAlias = NDArray | Sequence[NDArray] | None

class Node(TypedDict, total=False):
    """What every operator of `mx.sym` takes besides its own parameters."""

    name: str | None
    attr: Mapping[str, Any] | None
    out: None
    lr_mult: Float | str
    wd_mult: Float | str
    ctx_group: str
    force_mirroring: Bool | str
    mirror_stage: Bool | str
