"""Operator definitions. Once this package is imported, the registry finds them all."""

import pkgutil

from remx.graph.op import registry
from remx.graph.registry import import_modules_of

# The other families look these operators up by name, and `sparse` gives them further rules.
_FIRST = [f"{__name__}.{family}" for family in ("primitives", "tensor", "nn", "sparse")]

import_modules_of(_FIRST)
_found = pkgutil.iter_modules(__path__, f"{__name__}.")
registry.postponed = [family.name for family in _found if family.ispkg]
