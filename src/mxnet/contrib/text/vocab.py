"""Numbering tokens."""

from collections import Counter
from numbers import Integral
from typing import Any


class Vocabulary:
    """Numbers the unknown token 0, then the reserved tokens, then the counter's, commonest first.

    It takes at most `most_freq_count` of the counter's tokens, and none rarer than `min_freq`.
    Equally common tokens are sorted. A token is anything hashable.
    """

    def __init__(
        self,
        counter: Counter[Any] | None = None,
        most_freq_count: int | None = None,
        min_freq: int = 1,
        unknown_token: Any = "<unk>",
        reserved_tokens: list[Any] | None = None,
    ) -> None:
        if min_freq <= 0:
            raise AssertionError(f"min_freq must be positive, not {min_freq}")
        if most_freq_count is not None and most_freq_count < 0:
            raise AssertionError(f"most_freq_count cannot be negative, but is {most_freq_count}")
        if not isinstance(counter, Counter | None):
            raise AssertionError(f"counter must be a collections.Counter, not {type(counter)}")
        special = [unknown_token, *(reserved_tokens or ())]
        taken = set(special)
        if len(taken) < len(special):
            raise AssertionError(f"the unknown and reserved tokens must all differ: {special}")
        counts = (counter or Counter()).items()
        ranked = sorted((-n, token) for token, n in counts if n >= min_freq and token not in taken)
        self._unknown_token = unknown_token
        self._reserved_tokens = None if reserved_tokens is None else special[1:]
        self._idx_to_token = special + [token for _, token in ranked[:most_freq_count]]
        self._token_to_idx = {token: i for i, token in enumerate(self._idx_to_token)}

    def __len__(self) -> int:
        return len(self._idx_to_token)

    @property
    def token_to_idx(self) -> dict[Any, int]:
        """Each token's index."""
        return self._token_to_idx

    @property
    def idx_to_token(self) -> list[Any]:
        """The tokens, by index."""
        return self._idx_to_token

    @property
    def unknown_token(self) -> Any:
        """The token that stands for all that have no index."""
        return self._unknown_token

    @property
    def reserved_tokens(self) -> list[Any] | None:
        """The tokens that have an index however rare they are."""
        return self._reserved_tokens

    def to_indices(self, tokens: Any) -> Any:
        """The index of a token, or those of a list of tokens; 0 for an unknown one."""
        if isinstance(tokens, list):
            return [self._token_to_idx.get(token, 0) for token in tokens]
        return self._token_to_idx.get(tokens, 0)

    def to_tokens(self, indices: Any) -> Any:
        """The token at an index, or those at a list of indices."""
        if isinstance(indices, list):
            return [self.to_tokens(index) for index in indices]
        if not (isinstance(indices, Integral) and 0 <= int(indices) < len(self)):
            raise ValueError(f"{indices!r} is not an index of a vocabulary of {len(self)} tokens")
        return self._idx_to_token[int(indices)]
