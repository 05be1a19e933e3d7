"""What a thread does to fill rows of batches."""

import contextlib
import itertools
import random
from collections.abc import Iterator
from typing import Any, Protocol, runtime_checkable

import numpy as np

from mxnet.io.records.examples import Examples
from mxnet.io.records.order import Plan
from remx.core.errors import MXNetError
from remx.core.memory import empty
from remx.runtime.pictures.picture import Picture

# This many rows of a batch share a stream of random numbers, so it must not depend on the threads.
RUN = 8


class Recipe(Protocol):
    dtype: np.dtype
    label_shape: tuple[int, ...]

    def write(self, picture: Picture, label: Any, out: np.ndarray, chance: random.Random) -> Any:
        """Puts an example's planes in `out`, and gives its label."""


@runtime_checkable
class BulkRecipe(Recipe, Protocol):
    """One that keeps labels as they are, and so can take small images many at a time."""

    # Whether that usually needs no Python for each image.
    takes_one_call: bool

    def write_together(
        self, pixels: np.ndarray, sizes: list[tuple[int, int]], out: np.ndarray, chances: Any
    ) -> None:
        """The same values and draws as from `write` for each, given what `small_images` decodes."""


class Rows:
    """Those of one batch, or of several that follow each other. A task takes whole runs of them."""

    def __init__(
        self,
        examples: Examples,
        recipe: Any,
        plans: list[Plan],
        shape: tuple[int, ...],
        seeds: tuple[int, ...],
    ) -> None:
        self._examples, self._recipe, self._seeds = examples, recipe, seeds
        self._first, self._batch_size = plans[0].first, shape[0]
        self.places = [place for plan in plans for place in plan.places]
        count = len(plans) * self._batch_size
        self.data = empty((count, *shape[1:]), recipe.dtype)
        self.data[len(self.places) :] = 0
        self.labels = np.zeros((count, *recipe.label_shape), np.float32)
        self.ids = np.zeros(count, np.uint64)
        # By row, so that each spoils only its own batch.
        self.faults: dict[int, MXNetError] = {}

    def _chances(self, rows: range) -> Iterator[random.Random]:
        """The stream of each row."""

        def runs() -> Iterator[list[random.Random]]:
            row = rows.start
            while row < rows.stop:
                length = min(RUN, self._batch_size - row % self._batch_size)
                yield [random.Random(hash((*self._seeds, self._first + row)))] * length
                row += length

        return itertools.chain.from_iterable(runs())

    def fill_together(self, rows: range) -> None:
        part = slice(rows.start, rows.stop)
        labels = self.labels[part].reshape(len(rows), -1)
        with contextlib.suppress(MXNetError):
            if found := self._examples.together(self.places[part], labels.shape[1]):
                self.ids[part], labels[...], (pixels, sizes) = found
                self._recipe.write_together(pixels, sizes, self.data[part], self._chances(rows))
                return
        self.fill(rows)  # the general case, and the one that locates a fault

    def fill(self, rows: range) -> None:
        for row, chance in zip(rows, self._chances(rows)):
            try:
                self._examples.visit(self.places[row], self._write, row, chance)
            except MXNetError as error:
                self.faults[row] = error

    def _write(self, key: int, label: Any, content: bytes, row: int, chance: random.Random) -> None:
        picture = self._examples.picture(content)
        self.labels[row] = self._recipe.write(picture, label, self.data[row], chance)
        self.ids[row] = key
