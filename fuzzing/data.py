"""The values of arrays. These functions are copied into the script that reproduces a failure."""

import functools

import numpy as np


@functools.lru_cache(256)
def draw(seed: int, shape: tuple, kind: str = "normal", scale: float = 1.0) -> np.ndarray:
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(shape) * scale
    if kind == "special" and np.size(x):
        x = np.array(x)
        x.flat[rng.integers(x.size, size=2)] = rng.choice([np.nan, np.inf, -np.inf], 2)
    forms = {
        "ties": lambda: np.rint(2 * x) / 2,
        "offset": lambda: x + 8,
        "positive": lambda: abs(x) + 0.5,
        "integers": lambda: np.rint(3 * x / scale),
        "naturals": lambda: np.rint(abs(x / scale)),
        "indices": lambda: rng.integers(scale, size=shape),
    }
    return np.asarray(forms[kind]() if kind in forms else x, "float32")
