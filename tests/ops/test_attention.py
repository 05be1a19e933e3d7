"""The interleaved attention products against einsum."""

import numpy as np
import pytest
from ops.harness import assert_close, call

from remx.core.errors import MXNetError

PREFIX = "_contrib_interleaved_matmul_"


def interleaved(*parts):
    return np.stack(parts, 3).reshape(*parts[0].shape[:2], -1)


@pytest.mark.parametrize("kind, length", [("selfatt", 5), ("encdec", 7)])
def test_products(kind, length):
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((n, 3, 2, 4)) for n in (length, 5, 5))
    inputs = [interleaved(q, k, v)] if kind == "selfatt" else [interleaved(q), interleaved(k, v)]
    scores = np.einsum("qbhd,kbhd->bhqk", q, k) / 2
    found = call(f"{PREFIX}{kind}_qk", *inputs, heads=2)
    assert_close(found, scores.reshape(6, length, 5))
    mixed = np.einsum("bhqk,kbhd->qbhd", scores, v)
    assert_close(call(f"{PREFIX}{kind}_valatt", inputs[-1], found, heads=2), interleaved(mixed))


def test_heads_must_divide_the_projection():
    with pytest.raises(MXNetError, match="multiple of 6"):
        call(f"{PREFIX}selfatt_qk", np.zeros((2, 2, 9)), heads=2)
