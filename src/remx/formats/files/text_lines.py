"""The one place where a text file's bytes become lines, and a quick way to their numbers."""

import itertools
import os
from collections.abc import Iterator, Sequence

import numpy as np

from remx.core.errors import MXNetValueError

# For files of numbers and paths: a path that is not UTF-8 still names its file.
KEEP_BYTES = "surrogateescape"
_BLOCK_LINES = 128


class EncodingError(MXNetValueError, UnicodeError):
    """A file is not in the encoding in which it was read."""


def line_blocks(
    path: str | os.PathLike[str],
    encoding: str = "utf-8",
    errors: str = "strict",
    comments: bool = False,
) -> Iterator[tuple[int, list[str]]]:
    """The lines a few at a time, with the first one's number. With `comments`, a # ends a line."""
    first, advice = 1, f"this is not {encoding} text; save the file as UTF-8"
    with open(path, encoding=encoding, errors=errors) as file:
        # It has no public setting. The default of 8 KB makes long lines twice as slow.
        file._CHUNK_SIZE = 1 << 16  # type: ignore[attr-defined]
        while True:
            lines: list[str] = []
            try:
                lines += itertools.islice(file, _BLOCK_LINES)
                wrong = None
            except UnicodeDecodeError as error:
                wrong = len(lines) + error.object.count(
                    b"\n", 0, error.start
                )  # decoding runs ahead
            if "\0" in (text := "".join(lines)):  # as in UTF-16
                wrong = next(i for i, line in enumerate(lines) if "\0" in line)
            if wrong is not None:
                raise EncodingError(f"{path}, line {first + wrong}: {advice}")
            if not lines:
                return
            if first == 1:
                lines[0] = lines[0].removeprefix("\ufeff")
            if comments and "#" in text:
                lines = [line.partition("#")[0] for line in lines]
            yield first, lines
            first += len(lines)


def numbered_lines(
    path: str | os.PathLike[str],
    encoding: str = "utf-8",
    errors: str = "strict",
    indented: bool = False,
) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, and their numbers. Only `indented` ones keep leading space."""
    for first, lines in line_blocks(path, encoding, errors):
        texts = list(map(str.rstrip if indented else str.strip, lines))
        yield from itertools.compress(enumerate(texts, first), texts)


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
