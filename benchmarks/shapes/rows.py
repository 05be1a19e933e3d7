"""What is measured: each row's calls, and their inputs. It needs only NumPy."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from benchmarks.cases import BUILD

WIDTH, LAYERS, HEADS, WORDS, BEAM = 256, 4, 4, 1000, 5
Shapes = tuple[tuple[int, ...], ...]
T = TypeVar("T")


class Row(NamedTuple):
    title: str
    network: str
    # The shapes of the inputs in the call that is not timed, and then in the others. All differ.
    warm_up: Shapes
    calls: list[Shapes]
    # "hybridized", "training" or "module".
    way: str = "hybridized"
    # Further calls, for a row that is too short to show what a new shape costs after ten.
    later: Sequence[Shapes] = ()

    @property
    def frameworks(self) -> list[str]:
        return ["remx", "mxnet", *["onnxruntime", "openvino"] * (self.way != "training")]

    @property
    def names(self) -> list[str]:
        return [f"data{i}" for i in range(len(self.warm_up))]

    def file(self, name: str) -> Path:
        return BUILD / "shapes" / self.network / name

    def inputs(self) -> Iterator[list[np.ndarray]]:
        """For the warm-up, and then for each call."""
        calls, rng = [self.warm_up, *self.calls], np.random.RandomState(0)
        count = max(math.prod(shape) for shapes in calls for shape in shapes)
        values = rng.randint(WORDS, size=count) if self.network == "bert" else rng.randn(count)
        values = values.astype(np.float32)
        for shapes in calls:
            yield [values[: math.prod(shape)].reshape(shape) for shape in shapes]


def _shuffled(items: Iterable[T]) -> list[T]:
    items = list(items)
    return random.Random(0).sample(items, len(items))


def _step(so_far: int, source: int) -> Shapes:
    return tuple((BEAM, length, WIDTH) for length in (1, so_far, source))


_SIDES = _shuffled((height, width) for height in range(100, 301) for width in range(100, 301))
_PHOTOS = [
    *((480, 640), (683, 1024), (375, 500), (768, 576), (540, 960), (612, 612)),
    *((427, 640), (800, 533), (600, 800), (333, 500), (720, 1080), (640, 479)),
]
ROWS = {
    "bert": Row(
        "A four-layer BERT, lengths 8 to 257",
        "bert",
        ((1, 7),),
        [((1, length),) for length in _shuffled(range(8, 258))],
    ),
    "mobilenet": Row(
        "MobileNet 0.25's features, sides 100 to 300",
        "mobilenet",
        ((1, 3, 96, 96),),
        [((1, 3, *sides),) for sides in _SIDES[:200]],
    ),
    "lenet": Row(
        "LeNet, batches of 1 to 200",
        "lenet",
        ((201, 1, 28, 28),),
        [((batch, 1, 28, 28),) for batch in _shuffled(range(1, 201))],
    ),
    "decoder": Row(
        "A decoder, step by step through 8 sentences",
        "decoder",
        _step(2, 3),
        [_step(step + 1, length) for length in range(8, 16) for step in range(length)],
    ),
    "retinaface": Row(
        "RetinaFace through Module, 12 photos",
        "retinaface",
        ((1, 3, 640, 640),),
        [((1, 3, *sides),) for sides in _PHOTOS],
        "module",
        [((1, 3, width, height),) for height, width in _PHOTOS if (width, height) not in _PHOTOS],
    ),
    "training": Row(
        "Training that BERT, batch 4, lengths 8 to 107",
        "bert",
        ((4, 7),),
        [((4, length),) for length in _shuffled(range(8, 108))],
        "training",
    ),
}
