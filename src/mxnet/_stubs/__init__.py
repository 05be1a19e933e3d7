"""What editors and type checkers see of the names that are made at run time.

`python -m scripts.stubs` writes the `.pyi` files here, all but `kinds.pyi`. Each namespace imports
its own under TYPE_CHECKING, so that no stub hides a source file from the checkers. One
that has an `__all__` must extend it there, or pyright calls the stub's names private.
"""

from typing import TYPE_CHECKING

__all__ = ["ArrayMethods", "NumpyMethods", "SymbolMethods"]

if TYPE_CHECKING:
    from mxnet._stubs.methods import ArrayMethods, NumpyMethods, SymbolMethods
else:
    ArrayMethods, NumpyMethods, SymbolMethods = (type(x, (), {"__slots__": ()}) for x in __all__)
