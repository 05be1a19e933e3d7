"""Reads CSV and LibSVM text a batch of lines at a time."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from remx.core.errors import MXNetError
from remx.core.sparse import Compressed
from remx.formats.text_lines import numbered_lines

T = TypeVar("T")


class Line(NamedTuple):
    path: Path
    number: int
    text: str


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


def lines_of(files: Sequence[Path], comments: bool) -> Iterator[Line]:
    """The lines that hold an example, without the space around them."""
    for path in files:
        for number, text in numbered_lines(path):
            if text := text.partition("#")[0].rstrip() if comments else text:
                yield Line(path, number, text)


def parsed(lines: Sequence[Line], parse: Callable[[list[str]], T]) -> T:
    """`parse` of all the lines at once. If that fails, they are tried singly to find the culprit."""
    try:
        return parse([line.text for line in lines])
    except ValueError:
        for path, number, text in lines:
            try:
                parse([text])
            except ValueError as error:
                raise MXNetError(f"{path}, line {number}: {error}") from None
        raise


def _numbers(words: Sequence[str], dtype: Any, what: str) -> np.ndarray:
    whole = np.dtype(dtype).kind in "iu"
    try:
        with np.errstate(over="ignore"):
            values = np.array(list(map(_integer if whole else float, words)))
            converted = values.astype(dtype)
        if whole and (converted != values).any():
            raise OverflowError
        return converted
    except (ValueError, OverflowError):
        if len(words) > 1:
            for word in words:
                _numbers([word], dtype, what)
        kind = f"an integer that fits {np.dtype(dtype)}" if whole else "a number"
        raise ValueError(f"the {what} {words[0].strip()[:40]!r} is not {kind}") from None


def _integer(word: str) -> int:
    try:
        return int(word)
    except ValueError:
        if not float(word).is_integer():
            raise
        return int(float(word))


def csv_rows(texts: list[str], width: int, dtype: Any) -> np.ndarray:
    """A row for each line. A line may end in a comma."""
    if np.dtype(dtype).kind == "f":
        try:
            rows = np.loadtxt(texts, dtype, comments=None, delimiter=",", ndmin=2)
            if rows.shape[1] == width:
                return rows
        except ValueError:
            pass
    words = []
    for text in texts:
        fields = text.split(",")
        if len(fields) == width + 1 and not fields[-1]:
            fields.pop()
        if len(fields) != width:
            raise ValueError(f"it has {len(fields)} values, but the shape needs {width}")
        words += fields
    return _numbers(words, dtype, "value").reshape(len(texts), width)


def libsvm_rows(texts: list[str], width: int, dtype: Any) -> tuple[np.ndarray, Compressed]:
    """The label that starts each line, and a csr matrix of the `index:value` pairs after it."""
    labels, pairs, ends = [], [], [0]
    for text in texts:
        label, *words = text.split()
        labels.append(label.partition(":")[0])  # a weight may follow, which iterators do not give
        pairs += [word.partition(":") for word in words if not word.startswith("qid:")]
        ends.append(len(pairs))
    columns = _numbers([pair[0] for pair in pairs], np.int64, "index")
    values = _numbers([value if colon else "1" for _, colon, value in pairs], dtype, "value")
    outside = columns[(columns < 0) | (columns >= width)]
    if outside.size:
        raise ValueError(f"the index {outside[0]} is not among the shape's 0 to {width - 1}")
    indptr = np.array(ends, np.int64)
    rows = np.repeat(np.arange(len(texts)), np.diff(indptr))
    same_row = np.diff(rows) == 0
    if (same_row & (np.diff(columns) <= 0)).any():
        order = np.lexsort((columns, rows))
        columns, values = columns[order], values[order]
        repeated = columns[1:][same_row & (np.diff(columns) == 0)]
        if repeated.size:
            raise ValueError(f"the index {repeated[0]} occurs twice")
    matrix = Compressed((len(texts), width), values, columns, indptr)
    return _numbers(labels, dtype, "label"), matrix
