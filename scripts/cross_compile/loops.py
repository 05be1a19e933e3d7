"""Finds the innermost loops of products in Arm assembly."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_LABEL = re.compile(r"^(\.?LBB\w+):.*$", re.MULTILINE)
_MULTIPLICATION = re.compile(r"(fmla|[su]{1,2}dot|bfdot)\b")
_SPILL = re.compile(r"(ld|st)\w+\s+[qds]\d+, .*\[sp")


class Loop(NamedTuple):
    instructions: list[str]

    @property
    def multiplications(self) -> list[str]:
        # By element, usdot with its operands exchanged is called sudot.
        found = filter(None, map(_MULTIPLICATION.match, self.instructions))
        return [match[1].replace("sudot", "usdot") for match in found]

    @property
    def spills(self) -> int:
        return sum(bool(_SPILL.match(line)) for line in self.instructions)


def multiplying_loops(assembly: str) -> Iterator[Loop]:
    """Those that are one block."""
    _, *parts = _LABEL.split(assembly)
    for label, block in zip(parts[::2], parts[1::2]):
        lines = [line.strip() for line in block.splitlines() if re.match(r"\s+[a-z]", line)]
        end = next((i for i, line in enumerate(lines) if line.endswith(label)), -1)
        if (loop := Loop(lines[: end + 1])).multiplications:
            yield loop
