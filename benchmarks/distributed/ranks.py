"""What each rank runs. Rank 0 prints the median seconds as JSON."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd
from remx.cluster.buckets import BUCKET_BYTES
from remx.cluster.world import join
from remx.core.settings import settings

RESNET18_BYTES = 11_689_512 * 4
MESSAGE_BYTES = (4, 1 << 16, BUCKET_BYTES, RESNET18_BYTES)


class Times(NamedTuple):
    whole: float
    backward: float
    # Trainer.step: what is left of the communication, and the update.
    step: float


def training(kvstore: str, batch: int, overlaps: bool = True) -> Callable[[], Times]:
    net = gluon.model_zoo.vision.resnet18_v1()
    net.initialize(mx.init.Xavier())
    net.hybridize()
    options = {"learning_rate": 0.001, "momentum": 0.9}
    trainer = gluon.Trainer(net.collect_params(), "sgd", options, kvstore)
    criterion = gluon.loss.SoftmaxCrossEntropyLoss()
    images, labels = nd.random.normal(shape=(batch, 3, 224, 224)), nd.arange(batch)

    def step(count: int = batch) -> Times:
        settings.dist_overlap = overlaps
        start = time.perf_counter()
        with autograd.record():
            loss = criterion(net(images[:count]), labels[:count])
        forward = time.perf_counter()
        loss.backward()
        backward = time.perf_counter()
        trainer.step(count)
        end = time.perf_counter()
        return Times(end - start, backward - forward, end - backward)

    # The first two steps find the order of the buckets, and the third compiles for the batch.
    step(1), step(1), step()
    return step


def alternating(steps: dict[str, Callable[[], Times]], rounds: int) -> dict[str, Times]:
    samples: dict[str, list[Times]] = {name: [] for name in steps}
    for _ in range(rounds):
        for name, step in steps.items():
            join().meet("the start of a step")
            own = step()
            slowest = float(join().meet("the end of a step", number=own.whole).max())
            samples[name].append(own._replace(whole=slowest))
    return {name: Times(*map(statistics.median, zip(*found))) for name, found in samples.items()}


def scaling(batch: int, rounds: int) -> dict[str, Times]:
    local, joined = training("local", batch), training("dist_sync", batch)
    alone = local if join().rank == 0 else lambda: Times(0, 0, 0)
    return alternating({"alone": alone, "independent": local, "joined": joined}, rounds)


def overlap(batch: int, rounds: int) -> dict[str, Times]:
    steps = {"during": True, "after": False}
    return alternating(
        {name: training("dist_sync", batch, on) for name, on in steps.items()}, rounds
    )


def all_reduce() -> dict[int, float]:
    world, seconds = join(), {}
    for size in MESSAGE_BYTES:
        values, samples = np.zeros(size // 4, np.float32), []
        for _ in range(200 if size < BUCKET_BYTES else 15):
            world.meet("a sum")
            start = time.perf_counter()
            world.add_up(values)
            samples.append(time.perf_counter() - start)
        seconds[size] = statistics.median(samples)
    return seconds


if __name__ == "__main__":
    task, *numbers = sys.argv[1:]
    tasks: dict[str, Callable[..., object]] = {
        f.__name__: f for f in (scaling, overlap, all_reduce)
    }
    result = tasks[task](*map(int, numbers))
    if join().rank == 0:
        print(json.dumps(result))
