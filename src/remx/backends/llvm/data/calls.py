"""The words that data kernels are called with, for one image or for many."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from remx.backends.llvm import sequence
from remx.backends.llvm.jit import Compiled
from remx.backends.llvm.language.arguments import Arguments
from remx.core.memory import address_of

# The words about threads, for a kernel that stays on its caller's.
ONE_THREAD: tuple[int, ...] = (1, 0)


def declared(names: Sequence[str], *tables: str) -> Arguments:
    """For a kernel whose callers pack a NamedTuple of words themselves, which is quicker."""
    return Arguments(**{name: np.empty(0) if name in tables else 0 for name in names})


def call_each(
    kinds: np.ndarray, code_of: Callable[[int], Compiled], words: Sequence[Any], numbers: np.ndarray
) -> None:
    """Runs a kernel for each of `kinds`, while the GIL is released once.

    A word is one integer, or has one for each call. A row of `numbers` follows a call's words.
    """
    count, distinct = len(kinds), sorted(set(kinds.tolist()))
    codes = list(map(code_of, distinct))  # which must outlive the calls
    tails = np.ascontiguousarray(numbers).reshape(count, -1).view(np.int64)
    arguments = np.empty((count, len(words) + tails.shape[1]), np.int64)
    for place, word in enumerate(words):
        arguments[:, place] = word
    arguments[:, len(words) :] = tails
    table = np.empty((count, 2), np.int64)
    table[:, 0] = np.array([code.address for code in codes])[np.searchsorted(distinct, kinds)]
    table[:, 1] = address_of(arguments) + np.arange(count) * arguments.strides[0]
    sequence.launch_of(table)()
