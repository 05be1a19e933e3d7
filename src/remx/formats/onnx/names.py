"""Names for new nodes and tensors."""

from collections.abc import Iterable


class Names:
    def __init__(self, reserved: Iterable[str]) -> None:
        # For each name in use, the last number that was put after it.
        self._suffixes = dict.fromkeys(reserved, 0)

    def fresh(self, stem: str) -> str:
        """`stem`, with a number after it if it is in use."""
        name = stem
        while name in self._suffixes:
            self._suffixes[stem] += 1
            name = f"{stem}_{self._suffixes[stem]}"
        self._suffixes[name] = 0
        return name
