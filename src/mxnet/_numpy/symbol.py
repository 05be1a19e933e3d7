"""The symbols of `mx.sym.np`."""

from collections.abc import Sequence
from typing import Any

from mxnet._numpy.methods import SharedMethods, add_methods
from mxnet.name import NameManager
from mxnet.symbol.core import Symbol
from mxnet.symbol.nodes import Output


class _Symbol(SharedMethods, Symbol):  # type: ignore[misc]
    """A symbol that stands for an `mx.np` array: it broadcasts, and indexing selects elements."""

    __slots__ = ()
    __module__ = "mxnet.symbol.numpy"

    @staticmethod
    def _like(heads: Sequence[Output]) -> Any:
        return _Symbol(heads)

    def _rename(self, name: str) -> None:
        node = self._heads[0][0]
        if node.op is not None:
            node.name = NameManager._current.value.get(name, "")

    def as_np_ndarray(self) -> "_Symbol":
        """The symbol itself."""
        return self

    def as_nd_ndarray(self) -> Symbol:
        """The same outputs as a classic symbol."""
        return Symbol(self._heads)


add_methods(_Symbol, mutable=False)
