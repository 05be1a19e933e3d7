"""Time reading and decoding RecordIO files beside MXNet, and check that memory stays constant."""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from benchmarks.environments import BenchmarkError, Environments
from benchmarks.records.worker import BATCH, CASES
from benchmarks.sweep.client import Worker
from mxnet import recordio
from remx.backends.threads import thread_count


class _Set(NamedTuple):
    height: int
    width: int
    batches: int
    extension: str = ".jpg"
    label: Any = 7
    # The sides exceed the given ones by less than this.
    spread: int = 1
    # The number of distinct images.
    scenes: int = 8


# The lengths of the header and of an object, then each object's class and corners.
_BOXES = (2, 5, 0, 0.1, 0.2, 0.6, 0.9, 1, 0.5, 0.4, 0.8, 0.7)
_SETS = {
    "photos": _Set(375, 500, 8),
    "PNG photos": _Set(375, 500, 4, ".png"),
    "photos with boxes": _Set(375, 500, 8, label=_BOXES),
    "faces": _Set(112, 112, 48),
    "thumbnails": _Set(32, 32, 160),
    "PNG thumbnails": _Set(32, 32, 160, ".png"),
    "mixed thumbnails": _Set(32, 32, 160, spread=8, scenes=256),
    "mixed PNG thumbnails": _Set(32, 32, 160, ".png", spread=8, scenes=256),
}
_MEMORY_CASES = ("read in order, photos", "ImageRecordIter, random crop", "ImageIter, random crop")
_WORKER = "benchmarks.records.worker"


def _scene(height: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Noise at several scales, which compresses about as well as a photograph."""
    total = np.full((height, width, 3), 128.0)
    for cell, strength in ((64, 0.6), (16, 0.3), (4, 0.15), (1, 0.04)):
        noise = rng.integers(256, size=(height // cell + 2, width // cell + 2, 3), dtype=np.uint8)
        total += (np.asarray(Image.fromarray(noise).resize((width, height))) - 128.0) * strength
    return total


def _write(stem: Path, kind: _Set) -> str:
    rng, quality = np.random.default_rng(0), 95 if kind.extension == ".jpg" else 3
    sizes = rng.integers(kind.spread, size=(kind.scenes, 2)).tolist()
    scenes = (_scene(kind.height + down, kind.width + across, rng) for down, across in sizes)
    packed = [recordio.pack_img((0, 0, 0, 0), x, quality, kind.extension) for x in scenes]
    with recordio.MXIndexedRecordIO(f"{stem}.idx", f"{stem}.rec", "w") as writer:
        for key in range(kind.batches * BATCH):
            content = recordio.unpack(packed[key % len(packed)])[1]
            writer.write_idx(key, recordio.pack((0, kind.label, key, 0), content))
    return str(stem)


def _speeds(environments: Environments, stems: dict[str, str], options: Any) -> None:
    print(
        f"| Case | µs for a record: remx, MXNet ({options.clock}) | Speed |\n| --- | --- | ---: |"
    )
    workers = [Worker(environments, framework, _WORKER) for framework in ("remx", "mxnet")]
    for name, (images, _) in CASES.items():
        if options.only in name:
            request, rounds = (name, stems[images], environments.threads, True), []
            for number in range(options.rounds):
                step = -1 if number % 2 else 1
                rounds.append([x.ask(*request)[options.clock] for x in workers[::step]][::step])
            times = ", ".join(f"{median(column) * 1e6:.4g}" for column in zip(*rounds))
            ratio = geometric_mean(theirs / ours for ours, theirs in rounds)
            print(f"| {name} | {times} | {ratio:.2f}x |", flush=True)
    for worker in workers:
        worker.close()


def _memory(environments: Environments, stems: list[str]) -> None:
    print("\n| Case | remx's peak MB | At ten times the size |\n| --- | ---: | ---: |")
    for name in _MEMORY_CASES:
        peaks = []
        for stem in stems:  # each in a new process, since a peak is for the life of one
            worker = Worker(environments, "remx", _WORKER)
            peaks.append(worker.ask(name, stem, environments.threads, False)["megabytes"])
            worker.close()
        print(f"| {name} | {peaks[0]:.0f} | {peaks[1]:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.records", description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="part of a case's name, or 'memory'")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=thread_count())
    parser.add_argument("--clock", choices=("wall", "processor"), default="wall")
    parser.add_argument("--mxnet-python", help="one that has MXNet 1.9.1")
    options = parser.parse_args()
    environments = Environments(options.threads, options.mxnet_python)
    with tempfile.TemporaryDirectory() as folder:
        stems = {name: _write(Path(folder, name), kind) for name, kind in _SETS.items()}
        if options.only != "memory":
            _speeds(environments, stems, options)
        if options.only in ("", "memory"):
            photos = _SETS["photos"]
            larger = _write(Path(folder, "larger"), photos._replace(batches=10 * photos.batches))
            _memory(environments, [stems["photos"], larger])


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
