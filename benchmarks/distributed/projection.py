"""A model of a training step on many hosts, from what was measured on one."""

import math

from benchmarks.distributed.ranks import RESNET18_BYTES, Times
from remx.cluster.buckets import BUCKET_BYTES

# The ranks compare notes this often in a Trainer's step.
_SMALL_CALLS = 5


def all_reduce_seconds(size: int, hosts: int, latency: float, bandwidth: float) -> float:
    """By recursive halving and doubling, as MPICH does for large messages."""
    return 2 * math.log2(hosts) * latency + 2 * (hosts - 1) / hosts * size / bandwidth


def scaling(alone: Times, hosts: int, cores: int, latency: float, bandwidth: float) -> float:
    """If a host's cores divide the measured step evenly, and no host is slower than the others.

    The buckets leave at an even pace during backward, so the last one at least is waited for.
    """
    step, backward = alone.whole / cores, alone.backward / cores
    bucket = all_reduce_seconds(BUCKET_BYTES, hosts, latency, bandwidth)
    count = RESNET18_BYTES / BUCKET_BYTES
    waiting = max(bucket, bucket * count - backward * (count - 1) / count)
    return step / (step + waiting + _SMALL_CALLS * math.log2(hosts) * latency)
