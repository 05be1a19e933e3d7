"""Each folder in samples/ was written by the MXNet release in its name, and lists what it holds."""

import json
from pathlib import Path

import numpy as np

from mxnet import nd
from remx.core.dtypes import as_dtype

SAMPLES = Path(__file__).parent / "samples"
EXPECTED = {
    f"{listing.parent.name}/{name}": entry
    for listing in sorted(SAMPLES.glob("*/expected.json"))
    for name, entry in json.loads(listing.read_text()).items()
}


def named(kind, part=""):
    return [name for name, entry in EXPECTED.items() if entry["kind"] == kind and part in name]


def beside(name, other):
    return f"{name.split('/')[0]}/{other}"


def array(entry):
    return nd.array(np.reshape(entry["values"], entry["shape"]), dtype=entry["dtype"])


def check(found, expected):
    if expected is None:
        assert found is None
    elif isinstance(expected, list):
        for part, entry in zip(found, expected, strict=True):
            check(part, entry)
    elif "values" not in expected:
        assert set(map(str, found)) == expected.keys()
        for key in found:
            check(found[key], expected[str(key)])
    else:
        assert as_dtype(found.dtype).name == expected["dtype"]
        assert list(found.shape) == expected["shape"]
        assert found.stype == expected.get("stype", "default")
        assert found.asnumpy().reshape(-1).tolist() == expected["values"]
        for part in expected.keys() & {"indices", "indptr"}:
            assert getattr(found, part).asnumpy().tolist() == expected[part]


def check_close(found, entry):
    np.testing.assert_allclose(found.asnumpy(), array(entry).asnumpy(), rtol=1e-4, atol=1e-5)
