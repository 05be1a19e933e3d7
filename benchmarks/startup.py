"""What remx costs before it is up to speed, each figure from a fresh process."""

import json
import statistics
import tempfile
import time

from benchmarks.cases import Case
from benchmarks.environments import Environments

_CASE = Case("resnet50")
_IMPORTS = {
    "`import mxnet`": "import mxnet",
    "The same, with `nd` and `gluon` loaded": "from mxnet import nd; from mxnet.gluon import nn",
}
_TIMED = "import time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"


def measure(environments: Environments, repeats: int) -> dict[str, float]:
    """Median seconds."""
    environments.prepare(_CASE)
    samples = [_sample(environments) for _ in range(repeats)]
    return {title: statistics.median(s[title] for s in samples) for title in samples[0]}


def _sample(environments: Environments) -> dict[str, float]:
    seconds = {
        title: float(environments.run("remx", "-c", _TIMED.format(statement)))
        for title, statement in _IMPORTS.items()
    }
    with tempfile.TemporaryDirectory() as cache:
        # Only the second process meets the other size, so its kernels are not on disk.
        (cold,), (warm, resized) = (
            json.loads(environments.run("remx", "-c", _first_calls_of(sizes), REMX_CACHE_DIR=cache))
            for sizes in ([224], [224, 256])
        )
    return seconds | {
        "ResNet-50's first call, empty kernel cache": cold,
        "ResNet-50's first call, warm kernel cache": warm,
        "Then its first call at 256x256": resized,
    }


def _first_calls_of(sizes: list[int]) -> str:
    return f"from benchmarks.startup import first_calls; print(first_calls({sizes}))"


def first_calls(sizes: list[int]) -> list[float]:
    import mxnet as mx
    from benchmarks import networks

    net, times = networks.load(_CASE), []
    net.hybridize()
    for size in sizes:
        image = mx.nd.random.normal(shape=(1, 3, size, size))
        start = time.perf_counter()
        net(image).wait_to_read()
        times.append(time.perf_counter() - start)
    return times
