"""Runs the same cases under MXNet 1.9.1 and then under remx, and compares them step by step."""

import argparse
import json
import shutil
import sys
import traceback
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import mxnet as mx
from benchmarks.cases import BUILD
from benchmarks.environments import BenchmarkError, Environments

TOLERANCE = 1e-3
# The arrays of a step whose names start so hold random draws along their first axis.
DRAWS = "draws"


class Record:
    """What one framework did in one case: each step's error or arrays, and its files."""

    def __init__(self, root: Path, framework: str, case: str) -> None:
        self.folder, self.mxnet_folder = root / framework / case, root / "mxnet" / case
        self.errors: dict[str, str | None] = {}

    @contextmanager
    def step(self, name: str) -> Iterator[dict[str, np.ndarray]]:
        """Notes a failure and goes on. The arrays put in the dictionary are compared."""
        arrays: dict[str, Any] = {}
        try:
            yield arrays
            np.savez(self.folder / f"{name}.npz", **arrays)
            self.errors[name] = None
        except Exception:
            self.errors[name] = traceback.format_exc()
        (self.folder / "steps.json").write_text(json.dumps(self.errors))


def set_weights(net: Any, scale: float = 0.1) -> None:
    """The same random weights in every framework and process. Their shapes must be known."""
    for name, parameter in net._collect_params_with_prefix().items():
        if parameter.grad_req != "null":
            random = np.random.default_rng(zlib.crc32(name.encode()))
            values = (random.random(parameter.shape, np.float32) * 2 - 1) * scale
            parameter.set_data(mx.nd.array(values + name.endswith("gamma")))


def gradients(net: Any) -> np.ndarray:
    """All in one vector, so that one which should be zero is judged on the others' scale."""
    parameters = sorted(net._collect_params_with_prefix().items())
    return np.concatenate(
        [p.grad().asnumpy().ravel() for _, p in parameters if p.grad_req != "null"]
    )


def disagreement(name: str, ours: np.ndarray, theirs: np.ndarray) -> str | None:
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return f"{name} is {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
    if name.startswith(DRAWS):
        from scipy.stats import ks_2samp

        columns = zip(*(draws.reshape(len(draws), -1).T for draws in (ours, theirs)))
        chance = min(ks_2samp(*pair).pvalue for pair in columns) * ours[0].size
        return None if chance > 1e-4 else f"{name} have another distribution (p = {chance:.1e})"
    error = np.abs(ours.astype(float) - theirs).max() / max(np.abs(theirs).max(), 1e-30)
    return None if error <= TOLERANCE else f"{name} differs by {error:.1e} of its largest value"


def _verdicts(root: Path, case: str) -> Iterator[tuple[str, str | None, str | None]]:
    """Each step, with remx's fault and MXNet's."""
    folders = [root / framework / case for framework in ("remx", "mxnet")]
    ours, theirs = (json.loads((folder / "steps.json").read_text()) for folder in folders)
    for step in {**theirs, **ours}:
        fault, excuse = ours.get(step, "not reached"), theirs.get(step, "not reached")
        if not fault and not excuse:
            a, b = (np.load(folder / f"{step}.npz") for folder in folders)
            fault = "; ".join(filter(None, (disagreement(key, a[key], b[key]) for key in b)))
        yield step, fault, excuse


def _report(root: Path, names: list[str], verbose: bool) -> int:
    """Prints a table, and counts the steps that only MXNet gets right."""
    total = failed = 0
    print("| Case | Steps passed | Failed under remx | Failed under MXNet |\n" + "| --- " * 4 + "|")
    for name in names:
        steps = list(_verdicts(root, name))
        passed = [step for step, fault, _ in steps if not fault]
        ours = [f"{step}: {fault.splitlines()[-1][:150]}" for step, fault, _ in steps if fault]
        theirs = [step for step, _, excuse in steps if excuse]
        print(f"| {name} | {', '.join(passed)} | {'; '.join(ours)} | {', '.join(theirs)} |")
        faults = [fault for _, fault, excuse in steps if fault and not excuse]
        total, failed = total + len(steps) - len(theirs), failed + len(faults)
        if verbose:
            print(*faults, sep="\n", end="", file=sys.stderr)
    print(f"\nremx passes {total - failed} of the {total} steps that MXNet passes.")
    return failed


def main(module: str, description: str, cases: Mapping[str, Callable[[Record], None]]) -> None:
    parser = argparse.ArgumentParser(f"python -m {module}", description=description)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(cases)}")
    parser.add_argument("--mxnet-python", help="one that has MXNet 1.9.1 and the library")
    parser.add_argument("--reuse", action="store_true", help="keep MXNet's earlier results")
    parser.add_argument("--verbose", action="store_true", help="print tracebacks")
    parser.add_argument("--side", choices=("remx", "mxnet"), help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(cases):
        parser.error(f"there is no case {min(unknown)}")
    names, root = options.names or list(cases), BUILD / module.rpartition(".")[2]
    if options.side:
        for name in names:
            record = Record(root, options.side, name)
            shutil.rmtree(record.folder, ignore_errors=True)
            record.folder.mkdir(parents=True)
            cases[name](record)
        return
    done = [name for name in names if (root / "mxnet" / name / "steps.json").exists()]
    for_mxnet = [name for name in names if not (options.reuse and name in done)]
    if for_mxnet and not options.mxnet_python:
        parser.error("--mxnet-python is required")
    environments = Environments(1, options.mxnet_python)
    try:
        for framework, wanted in (("mxnet", for_mxnet), ("remx", names)):
            if wanted:
                environments.run(framework, "-m", module, "--side", framework, *wanted)
    except BenchmarkError as error:
        sys.exit(str(error))
    sys.exit(1 if _report(root, names, options.verbose) else 0)
