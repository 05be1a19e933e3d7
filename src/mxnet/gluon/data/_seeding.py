"""Random streams for worker processes.

Each batch gets its own, so that its contents depend neither on which worker makes it nor on how
many there are. A library's stream in a worker follows from that library's state in the parent.
"""

import itertools
import random
from collections.abc import Iterator

import numpy as np

from remx.runtime.seeds import seeds

# The entropy of MXNet's, NumPy's and Python's streams, the number of the pass and of the batch.
BatchSeed = tuple[int, int, int, int, int]


def seeds_for_one_pass() -> Iterator[BatchSeed]:
    ours, draw = seeds.draw().read().tolist()
    # NumPy's and Python's are read without advancing them: workers must not change the shuffling.
    numpy_state, python_state = np.random.get_state(), random.getstate()
    theirs = int.from_bytes(np.random.bytes(8), "little"), random.getrandbits(64)
    np.random.set_state(numpy_state)
    random.setstate(python_state)
    return ((ours, *theirs, draw, batch) for batch in itertools.count())


def reseed(seed: BatchSeed) -> None:
    *sources, draw, batch = seed
    ours, numpys, pythons = (
        np.random.SeedSequence([source, library, draw, batch]).generate_state(2)
        for library, source in enumerate(sources)
    )
    seeds.reset(int.from_bytes(ours.tobytes(), "little"))
    np.random.seed(numpys)
    random.seed(pythons.tobytes())
