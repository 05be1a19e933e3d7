"""The handle that removes a hook from a block."""

from collections.abc import Callable
from typing import Any


class HookHandle:
    """Removes its hook at `detach`, or at the end of a `with` block."""

    def __init__(self) -> None:
        self._hooks: dict[int, Any] | None = None
        self._id = 0

    def attach(self, hooks_dict: dict[int, Any], hook: Callable[..., Any]) -> None:
        """Add the hook to a block's table."""
        if self._hooks is not None:
            raise AssertionError("this handle already has a hook")
        self._hooks, self._id = hooks_dict, id(hook)
        hooks_dict[self._id] = hook

    def detach(self) -> None:
        """Remove the hook, if it is still there."""
        if self._hooks is not None:
            self._hooks.pop(self._id, None)

    def __enter__(self) -> "HookHandle":
        return self

    def __exit__(self, *_: object) -> None:
        self.detach()
