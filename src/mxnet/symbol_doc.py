"""A helper that examples use to print a network's shapes."""

from typing import Any

from mxnet.symbol import Symbol

__all__ = ["SymbolDoc"]


class SymbolDoc:
    """Only a namespace."""

    @staticmethod
    def get_output_shape(sym: Symbol, **input_shapes: Any) -> dict[str, Any]:
        """Each output's shape, by name."""
        return dict(zip(sym.list_outputs(), sym.infer_shape(**input_shapes)[1]))
