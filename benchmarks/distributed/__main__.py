"""Measures how two ranks scale on ResNet-18 and what communication costs, and prints tables.

The figures between network namespaces need root and iproute2, and are left out without them.
"""

import argparse
import json
from collections.abc import Sequence
from typing import Any

from benchmarks.distributed import projection
from benchmarks.distributed.hosts import OneHost, can_make_hosts, two_hosts
from benchmarks.distributed.ranks import MESSAGE_BYTES, RESNET18_BYTES, Times

TARGET = 0.85
_SLOW_LINK = 1  # Gbit/s
_HOSTS = 64
# Typical of a switched network. Namespaces have no wire, so this is added to what they measure.
_WIRE_LATENCY = 25e-6


def measure(hosts: OneHost, *task: object) -> dict[str, Any]:
    return json.loads(hosts.run(2, "-m", "benchmarks.distributed.ranks", *task).splitlines()[-1])


def steps_of(hosts: OneHost, *task: object) -> dict[str, Times]:
    return {name: Times(*times) for name, times in measure(hosts, *task).items()}


def show(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    print(title, "", *lines, "", sep="\n", flush=True)


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} µs"
    return f"{seconds * 1e3:.{1 if seconds < 0.1 else 0}f} ms"


def show_scaling(steps: dict[str, Times], batch: int) -> None:
    titles = {
        "alone": "One process",
        "independent": "Two processes that do not communicate",
        "joined": "Two ranks, `dist_sync`",
    }
    share = {name: steps["alone"].whole / times.whole for name, times in steps.items()}
    verdict = "met" if share["joined"] >= TARGET else "MISSED"
    show(
        f"ResNet-18, {batch} images and one thread to a rank. The target of {TARGET:.0%} is {verdict}.",
        ["", "Training step", "Scaling"],
        [[titles[name], duration(steps[name].whole), f"{share[name]:.0%}"] for name in titles],
    )


def show_all_reduce(links: dict[str, list[float]]) -> None:
    show(
        "The all-reduce of float32 between two ranks. The last size is ResNet-18's gradients.",
        ["", *(f"{size:,} bytes" for size in MESSAGE_BYTES), "Bandwidth"],
        [
            [name, *map(duration, seconds), f"{RESNET18_BYTES / seconds[-1] / 1e9:.1f} GB/s"]
            for name, seconds in links.items()
        ],
    )


def show_overlap(steps: dict[str, Times]) -> None:
    titles = {"during": "Sent during backward", "after": "Sent afterwards (`REMX_DIST_OVERLAP=0`)"}
    show(
        f"The same step between namespaces, on a link limited to {_SLOW_LINK} Gbit/s.",
        ["", "Training step", "Of that, in `Trainer.step`"],
        [[titles[name], duration(own.whole), duration(own.step)] for name, own in steps.items()],
    )


def show_projection(alone: Times, tcp: list[float]) -> None:
    latency, cores, rows = tcp[0] + _WIRE_LATENCY, (1, 8, 32), []
    bandwidths = {"One TCP stream, as measured": RESNET18_BYTES / tcp[-1]}
    bandwidths |= {f"{gigabits} Gbit/s, kept full": gigabits * 1e9 / 8 for gigabits in (1, 10, 100)}
    for name, bandwidth in bandwidths.items():
        link = latency, bandwidth
        whole = projection.all_reduce_seconds(RESNET18_BYTES, _HOSTS, *link)
        shares = [f"{projection.scaling(alone, _HOSTS, count, *link):.0%}" for count in cores]
        rows.append([name, duration(whole), *shares])
    show(
        f"PROJECTED, not measured: {_HOSTS} hosts with that batch each, at {duration(latency)} a hop.",
        ["Link", "All-reduce", *(f"Scaling, {count}-core hosts" for count in cores)],
        rows,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.distributed", description=__doc__)
    parser.add_argument("--batch", type=int, default=32, help="images for each rank")
    parser.add_argument("--rounds", type=int, default=5, help="alternating steps of each kind")
    args = parser.parse_args()
    if min(args.batch, args.rounds) < 1:
        parser.error("--batch and --rounds must be at least 1")
    steps = steps_of(OneHost(), "scaling", args.batch, args.rounds)
    show_scaling(steps, args.batch)
    links = {"Shared memory": list(measure(OneHost(), "all_reduce").values())}
    if not can_make_hosts():
        show_all_reduce(links)
        print("TCP, the overlap and the projection need root and iproute2.")
        return
    with two_hosts() as hosts:
        tcp = links["TCP between namespaces"] = list(measure(hosts, "all_reduce").values())
        show_all_reduce(links)
        hosts.limit(_SLOW_LINK)
        show_overlap(steps_of(hosts, "overlap", args.batch, min(args.rounds, 3)))
    show_projection(steps["alone"], tcp)


if __name__ == "__main__":
    main()
