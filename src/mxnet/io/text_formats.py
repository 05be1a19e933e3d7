"""Reads CSV and LibSVM text a batch of lines at a time."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from itertools import chain, compress, count, islice, repeat
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from remx.core.errors import MXNetError
from remx.core.quiet import quietly
from remx.core.sparse import Compressed
from remx.formats.files.text_lines import KEEP_BYTES, line_blocks, plain_numbers

T = TypeVar("T")
# What a spreadsheet writes for an empty row. A pair of quotes is a missing value instead.
_EMPTY_CELLS = ",;\t "
_STRAY_COLON = "a colon must stand between an index and its value"


def files_of(source: Any) -> list[Path]:
    """The files meant by a path, a directory, or several of them between semicolons."""
    spelled = os.fspath(source)
    files = []
    for name in [spelled] if os.path.exists(spelled) else spelled.split(";"):
        path = Path(name)
        if not name or not path.exists():
            raise MXNetError(f"there is no file or directory {name!r}")
        if path.is_dir():
            files += sorted(x for x in path.iterdir() if x.is_file() and x.name[0] != ".")
        else:
            files.append(path)
    return files


class ExampleLines:
    """The lines that hold an example, without the space around them.

    Python would take longer over each line than its numbers take, so only an error counts lines.
    """

    def __init__(self, source: Any, comments: bool) -> None:
        self._files, self._comments = files_of(source), comments

    def _blocks(self) -> Iterator[tuple[Path, int, list[str], Iterator[str]]]:
        for path in self._files:
            for first, lines in line_blocks(path, errors=KEEP_BYTES, comments=self._comments):
                texts = list(map(str.strip, lines))
                yield path, first, texts, map(str.lstrip, texts, repeat(_EMPTY_CELLS))

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(compress(*block[2:]) for block in self._blocks())

    def place(self, position: int) -> str:
        """The file and the line of an example."""
        places = (
            f"{path}, line {number}"
            for path, first, _, are_filled in self._blocks()
            for number in compress(count(first), are_filled)
        )
        return next(islice(places, position, None), f"{self._files[-1]}, which has since changed")

    def parsed(
        self, positions: Sequence[int], texts: list[str], parse: Callable[[list[str]], T]
    ) -> T:
        """`parse` of all the lines at once. If that fails, they are tried singly for the culprit."""
        try:
            return parse(texts)
        except ValueError as whole:
            for position, text in zip(positions, texts):
                try:
                    parse([text])
                except ValueError as error:
                    raise MXNetError(f"{self.place(position)}: {error}") from None
            raise MXNetError(f"{self.place(positions[0])} and later: {whole}") from None


def _integer(word: str) -> int:
    number = Decimal(word)  # exact, also for "3.0" and "1e3"
    if number.copy_abs() > 2**63 or number != int(number):
        raise ValueError(word)
    return int(number)


def _needs_integers(numbers: np.ndarray, dtype: np.dtype) -> bool:
    return dtype.kind in "iu" and bool((abs(numbers) >= 2**53).any())


def _table(texts: list[str], dtype: np.dtype, delimiter: str | None) -> np.ndarray:
    """The numbers on the lines, in a type that holds those of `dtype` exactly."""
    quote = '"' if delimiter else None
    read = partial(np.loadtxt, texts, comments=None, delimiter=delimiter, ndmin=2, quotechar=quote)
    try:
        numbers = read(np.float64)
        if _needs_integers(numbers, dtype):
            return read(np.int64, converters=_integer, encoding=None)
        return numbers
    except ValueError as error:  # its rows and columns are not the file's
        raise ValueError(str(error).partition(" at row ")[0]) from None


def _narrowed(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    narrow = quietly(values.astype, dtype)
    if dtype.kind in "iu" and (unfit := values[narrow != values]).size:
        raise ValueError(f"{unfit[0]:.16g} is not an integer that fits {dtype}")
    return narrow


def csv_rows(texts: list[str], width: int, dtype: np.dtype, delimiter: str) -> np.ndarray:
    """A row for each line. Empty cells may follow its values."""
    texts = [text.rstrip(f"{delimiter} ") for text in texts]
    if plain := plain_numbers(texts, delimiter):
        numbers, before = plain
        is_table = before.tobytes() == "\n".ljust(width, delimiter).encode() * len(texts)
        if is_table and not _needs_integers(numbers, dtype):
            return _narrowed(numbers, dtype).reshape(-1, width)
    try:
        rows = _table(texts, dtype, delimiter)
    except ValueError as error:
        rule = f"a line holds only numbers, with delimiter={delimiter!r} between them"
        raise ValueError(f"{error}; {rule}") from None
    if rows.shape != (len(texts), width):
        raise ValueError(f"it has {rows.shape[1]} values, but the shape needs {width}")
    return _narrowed(rows, dtype)


def _libsvm_numbers(texts: list[str], dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """All the numbers, and the code of the character before each."""
    if not (plain := plain_numbers(texts, ":")) and any("qid:" in text for text in texts):
        texts = [re.sub(r"[ \t]qid:\S+", "", text) for text in texts]
        plain = plain_numbers(texts, ":")
    if plain and not _needs_integers(plain[0], dtype):
        return plain
    text = "\n".join(["", *texts, ""])
    if not text.isascii():
        raise ValueError(f"{next(x for x in text if not x.isascii())!r} is not part of a number")
    numbers = _table([text.replace(":", " ").replace("\n", " ")], dtype, None)[0]
    codes = np.frombuffer(text.encode(), np.uint8)
    is_colon = codes == ord(":")
    is_gap = is_colon | (codes <= ord(" "))
    if (is_colon[1:-1] & (is_gap[:-2] | is_gap[2:])).any():
        raise ValueError(_STRAY_COLON)
    return numbers, codes[np.flatnonzero(is_gap[:-1] & ~is_gap[1:])]


def libsvm_rows(texts: list[str], width: int, dtype: np.dtype) -> tuple[np.ndarray, Compressed]:
    """The label that starts each line, and a csr matrix of the `index:value` pairs after it."""
    numbers, before = _libsvm_numbers(texts, dtype)
    is_label, is_value = before == ord("\n"), before == ord(":")
    (labels,) = is_label.nonzero()
    if (is_value[:-1] & is_value[1:]).any():
        raise ValueError(_STRAY_COLON)
    if is_value.take(labels + 1, mode="clip").any():
        raise ValueError("it must start with a label, such as 0, and not with a pair or a weight")
    pairs, starts = numbers[~is_label], np.append(labels, len(numbers))
    starts -= np.arange(len(starts))
    if 2 * np.count_nonzero(is_value) < len(pairs):  # an index without a value stands for a 1
        is_index = ~is_value[~is_label]
        (bare,) = (is_index & np.append(is_index[1:], True)).nonzero()
        pairs, starts = np.insert(pairs, bare + 1, 1), starts + bare.searchsorted(starts)
    indices, indptr = pairs[::2], (starts // 2).astype(np.int64, copy=False)
    columns = quietly(indices.astype, np.int64)
    if columns.view(np.uint64).max(initial=0) >= width or (columns != indices).any():
        culprit = indices[(columns != indices) | (columns.view(np.uint64) >= width)][0]
        raise ValueError(f"the index {culprit:.16g} is not among the shape's 0 to {width - 1}")
    columns, values = _sorted_by_row(columns, _narrowed(pairs[1::2], dtype), indptr)
    matrix = Compressed((len(texts), width), values, columns, indptr)
    return _narrowed(numbers[labels], dtype), matrix


def _sorted_by_row(
    columns: np.ndarray, values: np.ndarray, indptr: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    same_row: np.ndarray = np.ones(len(columns) + 1, bool)
    same_row[indptr] = False
    same_row = same_row[1:-1]
    if (same_row & (columns[1:] <= columns[:-1])).any():
        order = np.lexsort((columns, np.cumsum(np.append(False, ~same_row))))
        columns, values = columns[order], values[order]
        if (repeated := columns[1:][same_row & (np.diff(columns) == 0)]).size:
            raise ValueError(f"the index {repeated[0]} occurs twice")
    return columns, values
