"""Time a model's predictions on random inputs. OMP_NUM_THREADS sets the threads."""

import argparse
import time

import numpy as np

from remx.runtime.thread_control import thread_count
from remx_cli.helpers.arguments import count, seconds
from remx_cli.helpers.model import add_model_arguments, load_model
from remx_cli.helpers.output import Report, progress, shapes_text
from remx_cli.helpers.shape_inference import input_shapes

_WARM_UP_CALLS = 2
_FEWEST_CALLS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--batch", type=count, help="replaces the first axis of every input")
    parser.add_argument("--seconds", type=seconds, default=3.0, help="how long (default: 3)")


def run(options: argparse.Namespace) -> Report:
    model = load_model(options)
    shapes = input_shapes(model, options.shape)
    if options.batch:
        shapes = {name: (options.batch, *shape[1:]) for name, shape in shapes.items()}
    inputs, predict = model.random_inputs(shapes), model.predictor(shapes)

    def timed() -> float:
        start = time.perf_counter()
        predict(inputs)
        return time.perf_counter() - start

    first, *_ = [timed() for _ in range(1 + _WARM_UP_CALLS)]
    times: list[float] = []
    spent = 0.0
    with progress(total=options.seconds, bar_format="{l_bar}{bar}| {elapsed}") as bar:
        while spent < options.seconds or len(times) < _FEWEST_CALLS:
            times.append(timed())
            bar.update(max(0, min(times[-1], options.seconds - spent)))
            spent += times[-1]
    fastest, median, slow = np.percentile(times, [0, 50, 90]).tolist()
    batch = next((shape[0] for shape in shapes.values() if shape), 1)
    return {
        "inputs": shapes,
        "threads": thread_count(),
        "calls": len(times),
        "first_ms": first * 1000,
        "min_ms": fastest * 1000,
        "median_ms": median * 1000,
        "p90_ms": slow * 1000,
        "samples_per_second": batch / median,
    }


def show(report: Report) -> str:
    return (
        "inputs      {0}\n"
        "threads     {threads}\n"
        "first call  {first_ms:.1f} ms, with compilation\n"
        "latency     {median_ms:.3f} ms (median of {calls:,}; fastest {min_ms:.3f}, 90% {p90_ms:.3f})\n"
        "throughput  {samples_per_second:,.1f} samples a second"
    ).format(shapes_text(report["inputs"]), **report)
