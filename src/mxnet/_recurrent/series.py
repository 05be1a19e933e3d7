"""A batch of sequences, held as one tensor or as a list with a tensor for each step."""

from collections.abc import Callable
from typing import Any

from mxnet import ndarray, symbol
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol
from mxnet.util import is_np_shape


def namespace_of(tensor: Any) -> Any:
    """`mx.nd` or `mx.sym`, whichever works on this."""
    if not isinstance(tensor, (NDArray, Symbol)):
        raise TypeError(f"a recurrent cell takes NDArrays or Symbols, not {type(tensor).__name__}")
    return ndarray if isinstance(tensor, NDArray) else symbol


def unknown_size() -> int:
    return -1 if is_np_shape() else 0


def time_axis(layout: str) -> int:
    if layout[:2] not in ("TN", "NT"):
        raise ValueError(f"the layout must start with 'TN' or 'NT', not {layout!r}")
    return layout.index("T")


class Series:
    """Converts between the two forms only on demand. `lengths` of None means that none is padded."""

    def __init__(self, data: Any, length: int | None, layout: str) -> None:
        self.layout, self.axis = layout, time_axis(layout)
        self.is_merged = not isinstance(data, (list, tuple))
        self.data: Any = data if self.is_merged else list(data)
        if not self.is_merged and not data:
            raise ValueError("cannot unroll over an empty list of steps")
        self.sample = data if self.is_merged else data[0]
        self.F = namespace_of(self.sample)
        found: Any = length
        if not self.is_merged:
            found = len(data)
        elif self.F is ndarray:
            found = data.shape[self.axis]
        elif len(data.list_outputs()) > 1:
            raise ValueError("cannot unroll over a group of symbols; pass list(inputs)")
        if length not in (None, found):
            raise ValueError(f"cannot unroll {length} steps over {found} inputs laid out {layout}")
        self.length: int = found

    @property
    def batch_size(self) -> int:
        """The number of sequences, or "unknown" where shape inference will find it."""
        if self.F is symbol:
            return unknown_size()
        return self.sample.shape[self._batch_axis]

    @property
    def _batch_axis(self) -> int:
        return 1 - self.axis if self.is_merged else 0

    def symbolic_zeros(self, shape: tuple[int, ...], **options: Any) -> Any:
        """A state whose batch size is unknown."""
        if not self.sample._is_numpy:
            return symbol.zeros(shape=shape, **options)
        # NumPy's arithmetic broadcasts, so inference could not work back from it to the size.
        axis = shape.index(unknown_size())
        one = symbol.zeros(shape=(*shape[:axis], 1, *shape[axis + 1 :]), **options)
        return symbol.broadcast_like(one, self.sample, (axis,), (self._batch_axis,)).as_np_ndarray()

    def like(self, data: Any) -> "Series":
        return Series(data, self.length, self.layout)

    def steps(self) -> list[Any]:
        if not self.is_merged:
            return self.data
        if self.length is None:
            raise ValueError("unrolling over a symbol needs its length")
        parts = self.F.split(self.data, num_outputs=self.length, axis=self.axis, squeeze_axis=True)
        return [parts] if self.length == 1 else list(parts)

    def merged(self) -> Any:
        return self.data if self.is_merged else self.F.stack(*self.data, axis=self.axis)

    def time_first(self) -> Any:
        if not self.is_merged:
            return self.F.stack(*self.data, axis=0)
        return self.swapped(self.data)

    def swapped(self, tensor: Any) -> Any:
        """Takes a merged tensor from this layout to having time first, or back."""
        return self.F.swapaxes(tensor, dim1=0, dim2=1) if self.axis else tensor

    def in_form(self, merge: bool | None) -> Any:
        """One tensor if `merge`, a list if not, and for None whichever is at hand."""
        if merge is None:
            return self.data
        return self.merged() if merge else self.steps()

    def masked(self, lengths: Any) -> "Series":
        """With zeros after the end of each sequence."""
        if lengths is None:
            return self
        return self.like(self.F.SequenceMask(self.merged(), lengths, True, axis=self.axis))

    def reversed(self, lengths: Any) -> "Series":
        """With each sequence back to front, and its padding still at the end."""
        if lengths is not None:
            turned = self.F.SequenceReverse(self.time_first(), lengths, True)
            return self.like(self.swapped(turned))
        return self.like(
            self.F.reverse(self.data, axis=self.axis) if self.is_merged else self.data[::-1]
        )

    def joined(self, other: "Series", join: Callable[[Any, Any, int | None], Any]) -> "Series":
        """`join(mine, theirs, t)` for each step, or once with `t=None` if this one is merged."""
        if self.is_merged:
            return self.like(join(self.data, other.merged(), None))
        return self.like([join(*pair, t) for t, pair in enumerate(zip(self.data, other.steps()))])
