"""Operator definitions. Importing this package registers them all.

The files here are the general operators and layers. Each sub-package is a specialised family.
"""

import importlib
import pkgutil

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
