"""The values of arrays. These functions are copied into the script that reproduces a failure."""

import functools

import numpy as np


@functools.lru_cache(256)
def draw(seed: int, shape: tuple, kind: str = "normal", scale: float = 1.0) -> np.ndarray:
    rng = np.random.default_rng(seed)
    x = np.array(rng.standard_normal(shape) * scale)
    # One pixel in all its channels, or one row of a matrix.
    pixels = tuple(1 if axis == 1 else length for axis, length in enumerate(shape))
    channels = tuple(length if axis == 1 else 1 for axis, length in enumerate(shape))

    def marked(*markers: float) -> np.ndarray:
        places = np.zeros(pixels if rng.random() < 0.5 else shape)
        if places.size:
            places.flat[rng.integers(places.size, size=2)] = rng.choice(markers, 2)
        return np.where(places == 0, x, places)

    def outside_a_box() -> np.ndarray:
        starts = [rng.integers(n // 2 + 1) for n in shape]
        box = [slice(start, start + (2 * n + 2) // 3) for start, n in zip(starts, shape)]
        x[tuple(slice(None) if axis == 1 else part for axis, part in enumerate(box))] = 0
        return x

    forms = {
        "ties": lambda: np.rint(2 * x) / 2,
        "offset": lambda: x + 8,
        "large mean": lambda: x + rng.choice([300, 10_000]),
        "constant": lambda: np.full(shape, rng.choice([0.1, 1, -3.3])),
        "no data": lambda: marked(-9999),
        "huge": lambda: marked(1e20, -1e20),
        "not finite": lambda: marked(np.nan, np.inf, -np.inf),
        "infinite": lambda: np.copysign(np.inf, x),
        "uneven": lambda: x * 10 ** rng.uniform(-3, 1, pixels if seed % 3 else channels),
        "zero region": outside_a_box,
        "sparse": lambda: np.where(rng.random(shape if seed % 3 else pixels) < 0.15, x, 0),
        "positive": lambda: abs(x) + 0.5,
        "integers": lambda: np.rint(3 * x / scale),
        "naturals": lambda: np.rint(abs(x / scale)),
        "indices": lambda: rng.integers(scale, size=shape),
    }
    return np.asarray(forms[kind]() if kind in forms else x, "float32")
