"""Tells, in one comparison, that no parameter or block anywhere has been rearranged."""


class _Changes:
    def __init__(self) -> None:
        self.note()

    def note(self) -> None:
        """Call this after a parameter gets other arrays, or a block other parts."""
        # Whoever derives something from parameters reads this first, and later tests it with `is`.
        self.latest = object()


changes = _Changes()
