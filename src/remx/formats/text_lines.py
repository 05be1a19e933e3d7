"""Lines of text, as any editor may have saved them."""

import codecs
import io
import os
from collections.abc import Iterator


def numbered_lines(path: str | os.PathLike[str]) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, without the space around them, and their numbers."""
    with open(path, "rb") as raw:  # only once, since it may be a pipe
        is_wide = raw.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        # Bytes that are not UTF-8 are kept, so that they still name the same file.
        encoding, errors = ("utf-16", "replace") if is_wide else ("utf-8-sig", "surrogateescape")
        with io.TextIOWrapper(raw, encoding, errors) as file:
            for number, line in enumerate(file, 1):
                if text := line.strip():
                    yield number, text
