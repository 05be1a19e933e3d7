"""Counting tokens."""

import re
from collections import Counter


def count_tokens_from_str(
    source_str: str,
    token_delim: str = " ",
    seq_delim: str = "\n",
    to_lower: bool = False,
    counter_to_update: Counter[str] | None = None,
) -> Counter[str]:
    """How often each token occurs. The two delimiters are regular expressions.

    A byte order mark is no part of a token, nor is the CR of a CRLF where LF is a delimiter.
    """
    delimiter = f"{token_delim}|{seq_delim}"
    if re.fullmatch(delimiter, "\n"):
        delimiter = f"\r\n|{delimiter}"
    counter = Counter() if counter_to_update is None else counter_to_update
    pieces = filter(None, re.split(delimiter, source_str.removeprefix("\ufeff")))
    counter.update(map(str.lower, pieces) if to_lower else pieces)
    return counter
