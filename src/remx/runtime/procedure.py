"""Operators that are programs themselves: users' callbacks, loops and branches."""

from collections.abc import Sequence

from remx.graph.op import Op
from remx.runtime.array import Array


class Procedure(Op):
    """It runs between a compiled function's Plans, and is never merged, folded or moved.

    It has no kernel and no gradient of its own: what it does goes on the tape.
    """

    internal = True
    dynamic = True

    def run(self, inputs: Sequence[Array], recording: bool) -> Sequence[Array]:
        """New arrays for the outputs. It may write to its auxiliary inputs."""
        raise NotImplementedError
