"""Pieces of reprs and error messages."""

from collections.abc import Iterable


def _indent(s_: str, numSpaces: int) -> str:
    """The text with every line but the first indented."""
    return s_.replace("\n", "\n" + " " * numSpaces)


def _brief_print_list(lst: Iterable[object], limit: int = 7) -> str:
    """The quoted items, with the middle of a long list left out."""
    quoted = [f"'{item}'" for item in lst]
    if len(quoted) > limit:
        quoted[limit // 2 : -limit // 2] = ["..."]
    return ", ".join(quoted)
