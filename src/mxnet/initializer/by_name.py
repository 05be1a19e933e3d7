"""Initializers that treat each parameter according to its whole name."""

import logging
import os
import re
from collections.abc import Callable, Mapping, Sequence

from mxnet import ndarray
from mxnet.ndarray import NDArray

Fill = Callable[[str, NDArray], None]


class Load:
    """Copies from a dict or a file of arrays, and leaves the other parameters to `default_init`."""

    def __init__(
        self,
        param: str | os.PathLike[str] | Mapping[str, NDArray],
        default_init: Fill | None = None,
        verbose: bool = False,
    ) -> None:
        arrays = ndarray.load(param) if isinstance(param, (str, os.PathLike)) else param
        if not isinstance(arrays, Mapping):
            raise AssertionError("Load needs arrays with names: a dict, or a file that holds one")
        self.param = {re.sub("^(arg|aux):", "", name): array for name, array in arrays.items()}
        self.default_init, self.verbose = default_init, verbose

    def __call__(self, name: str, arr: NDArray) -> None:
        saved = self.param.get(name)
        if saved is not None:
            if saved.shape != arr.shape:
                raise AssertionError(f"{name} is {arr.shape}, but was saved as {saved.shape}")
            arr[...] = saved
        elif self.default_init is not None:
            self.default_init(name, arr)
        else:
            raise AssertionError(f"{name} was not saved, and there is no default_init")
        if self.verbose:
            logging.info("Initialized %s by %s", name, "default" if saved is None else "loading")


class Mixed:
    """Uses the initializer of the first regular expression that matches the start of the name."""

    def __init__(self, patterns: Sequence[str], initializers: Sequence[Fill]) -> None:
        if len(patterns) != len(initializers):
            raise AssertionError(f"{len(patterns)} patterns for {len(initializers)} initializers")
        self.map = [(re.compile(text), fill) for text, fill in zip(patterns, initializers)]

    def __call__(self, name: str, arr: NDArray) -> None:
        fill = next((fill for pattern, fill in self.map if pattern.match(name)), None)
        if fill is None:
            raise ValueError(f"no pattern matches {name}; a last pattern '.*' would catch it")
        fill(name, arr)
