"""The one place where a text file's bytes become lines, and a quick way to their numbers."""

import os
from collections.abc import Iterator, Sequence

import numpy as np

from remx.core.errors import MXNetValueError

# For files of numbers and paths: a path that is not UTF-8 still names its file.
KEEP_BYTES = "surrogateescape"


class EncodingError(MXNetValueError, UnicodeError):
    """A file is not in the encoding in which it was read."""


def numbered_lines(
    path: str | os.PathLike[str],
    encoding: str = "utf-8",
    errors: str = "strict",
    indented: bool = False,
) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, and their numbers. Only `indented` ones keep leading space."""
    number, advice = 0, f"this is not {encoding} text; save the file as UTF-8"
    strip = str.rstrip if indented else str.strip
    with open(path, encoding=encoding, errors=errors) as file:
        try:
            for number, line in enumerate(file, 1):
                if "\0" in line:  # as in UTF-16
                    raise EncodingError(f"{path}, line {number}: {advice}")
                if text := strip(line.removeprefix("\ufeff") if number == 1 else line):
                    yield number, text
        except UnicodeDecodeError as error:
            number += 1 + error.object.count(b"\n", 0, error.start)  # decoding runs ahead
            raise EncodingError(f"{path}, line {number}: {advice}") from None


def plain_numbers(lines: Sequence[str], separator: str) -> tuple[np.ndarray, np.ndarray] | None:
    """The numbers on the lines in float64, and the code of the character before each.

    They must be plain decimals, with either white space or one separator between them. For anything
    else, or without a kernel, it is None, and a general parser has to say what the lines mean.
    """
    from remx.backends import selection

    text, kernels = "\n".join(["", *lines, ""]), selection.data_kernels()
    if kernels is None or not (text.isascii() and separator.isascii()):
        return None
    return kernels.read_decimals(text.encode(), ord(separator))
