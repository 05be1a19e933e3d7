"""For compatibility: GluonCV tests for an operator by looking in a namespace's `__dict__`."""

import sys
from types import ModuleType
from typing import Any


def complete_when_probed(module_name: str) -> None:
    """Have a module make all its functions the first time that its `__dict__` is asked for.

    Only the first time, since GluonCV also removes operators from it, to export without them.
    """

    class Probed(ModuleType):
        @property
        def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
            self.__class__ = ModuleType  # type: ignore[assignment]
            for name in dir(self):
                getattr(self, name)
            return vars(self)

    sys.modules[module_name].__class__ = Probed
