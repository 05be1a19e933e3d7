"""What the peers' scripts share. Calls and answers are JSON, since NumPy's versions differ."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np


def encoded(array: Any) -> list[Any]:
    array = np.asarray(array)
    return [array.dtype.name, array.shape, array.ravel().tolist()]


def decoded(description: list[Any]) -> np.ndarray:
    dtype, shape, values = description
    return np.array(values, dtype).reshape(shape)


def serve(answer: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """An answer may have `outputs`, the `updates` of inputs, `gradients`, or an `error`."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Libraries print too.
    print("ready", file=answers, flush=True)
    for line in sys.stdin:
        call = json.loads(line)
        call |= {key: list(map(decoded, call[key])) for key in ("inputs", "heads")}
        try:
            found: dict[str, Any] = {k: list(map(encoded, v)) for k, v in answer(call).items()}
        except Exception as error:
            found = {"error": str(error).strip().splitlines()[-1][-200:]}
        print(json.dumps(found), file=answers, flush=True)
