"""Runs the sample calls of tests/ops on the NumPy kernels in float64, on MXNet 1.9.1 and on PyTorch."""

import argparse
import contextlib
import json
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))

from ops.harness import eagerly, gradient_graph, graph_of, run, run_kernel, with_seed
from ops.samples import SMALL

from fuzzing.reference.known import REASONS
from fuzzing.reference.peer import decoded, encoded
from remx.graph.evaluate import evaluate

# MXNet holds attributes and many constants in float32, and has some kernels in that alone.
_TOLERANCE, _HALF_TOLERANCE = 1e-5, 2e-3
Groups = dict[str, list[np.ndarray]]


class Peer:
    """A script in another environment, which is started again if a call kills it."""

    def __init__(self, python: str, script: str) -> None:
        self.command = [python, str(Path(__file__).with_name(script))]
        self.process: Any = None

    def ask(self, call: dict[str, Any]) -> dict[str, Any]:
        if self.process is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.process = subprocess.Popen(
                self.command, text=True, stderr=subprocess.DEVNULL, **pipes
            )
            if not self.process.stdout.readline():
                sys.exit(f"{' '.join(self.command)} does not start")
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(call), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if line:
            return json.loads(line)
        code, self.process = self.process.wait(), None
        return {"error": f"it crashed with {code}"}


def _ours(sample: Any) -> tuple[dict[str, Any], Groups]:
    """The call, and the NumPy kernel's answer."""
    np_shape = sample.name.startswith("_np")
    op, arrays = sample.op(np_shape), sample.arrays("float64", "int64" if np_shape else "float64")
    results = run(eagerly(op), arrays)[0] if op.dynamic else run_kernel(op, arrays)
    outputs = results[: op.visible_outputs()]
    positions = [] if op.dynamic or op.is_random() else sample.differentiable()
    rng = np.random.default_rng(0)
    heads = [np.asarray(rng.standard_normal(y.shape), np.float32).astype(y.dtype) for y in outputs]
    ours = {"outputs": outputs}
    if op.updates():
        ours["updates"] = results[-len(op.updates()) :]
    if positions:
        backward = gradient_graph(graph_of(op, arrays), positions)
        ours["gradients"] = evaluate(backward, with_seed(op, arrays) + heads)
    call = {
        "name": sample.name,
        "attributes": {name: str(value) for name, value in sample.attributes.items()},
        "inputs": list(map(encoded, arrays)),
        "heads": list(map(encoded, heads)),
        "positions": positions,
        "updated": op.updates(),
        "training": sample.training,
        "np_shape": np_shape,
    }
    return call, ours


def _differences(ours: Groups, answer: dict[str, Any]) -> dict[str, str]:
    """What is wrong with each group of results, if anything."""
    if "error" in answer:
        return dict.fromkeys(ours, answer["error"])
    found = {group: "it gives none" for group in ours if group not in answer}
    for group in ours.keys() & answer.keys():
        if len(ours[group]) != len(answer[group]):
            found[group] = f"it gives {len(answer[group])}, not {len(ours[group])}"
        for number, (x, y) in enumerate(zip(ours[group], map(decoded, answer[group]))):
            tolerance = _HALF_TOLERANCE if np.float16 in (x.dtype, y.dtype) else _TOLERANCE
            x, y = (np.atleast_1d(z).astype(np.float64) for z in (x, y))
            allowed = tolerance * abs(x).max(initial=1, where=np.isfinite(x))
            if x.shape != y.shape:
                found[group] = f"{group}[{number}] is {y.shape}, not {x.shape}"
            elif not (close := np.isclose(x, y, 0, allowed, equal_nan=True)).all():
                found[group] = f"{group}[{number}] has {y[~close][:3]}, not {x[~close][:3]}"
    return found


def _verdict(sample: Any, mxnet: Peer, torch: Peer) -> tuple[str, str]:
    call, ours = _ours(sample)
    is_random = sample.op().is_random()
    answer = mxnet.ask(call)
    if is_random and "outputs" in answer:
        shapes = [np.atleast_1d(decoded(y)).shape for y in answer["outputs"]]
        if shapes == [np.atleast_1d(y).shape for y in ours["outputs"]]:
            return "random: the shapes agree with MXNet", ""
    differences = _differences(ours, answer)
    if not differences:
        return "agree with MXNet", ""
    details = "MXNet: " + "; ".join(set(differences.values()))
    others = _differences({group: ours[group] for group in differences}, torch.ask(call))
    if not others:
        return "agree with PyTorch where MXNet differs or fails", details
    if differences == others == {"gradients": "it gives none"}:
        return "agree with MXNet in value, with no gradient to compare", details
    details += ". PyTorch: " + "; ".join(set(others.values()))
    return (
        "differ for a known reason" if sample.op().title() in REASONS else "UNEXPLAINED"
    ), details


def main() -> int:
    parser = argparse.ArgumentParser("python -m fuzzing.reference", description=__doc__)
    parser.add_argument("--mxnet", required=True, metavar="PYTHON", help="one that has MXNet 1.9.1")
    parser.add_argument("--torch", required=True, metavar="PYTHON", help="one that has PyTorch")
    parser.add_argument("--verbose", action="store_true", help="show every difference")
    parser.add_argument("names", nargs="*", help="only these operators")
    options = parser.parse_args()
    mxnet, torch = Peer(options.mxnet, "on_mxnet.py"), Peer(options.torch, "on_torch.py")
    calls: Counter[str] = Counter()
    names: dict[str, set[str]] = defaultdict(set)
    for sample in SMALL:
        if sample.name in options.names or not options.names:
            verdict, details = _verdict(sample, mxnet, torch)
            calls[verdict] += 1
            names[verdict].add(sample.op().title())
            if verdict == "UNEXPLAINED" or (details and options.verbose):
                print(f"{sample}: {details}", flush=True)
    for verdict, count in calls.most_common():
        listed = "" if verdict.endswith("with MXNet") else ": " + " ".join(sorted(names[verdict]))
        print(f"{verdict}: {count} calls of {len(names[verdict])} operators{listed}")
    for name in sorted(names["differ for a known reason"] & REASONS.keys()):
        print(f"  {name}: {REASONS[name]}")
    print(f"in all: {calls.total()} calls of {len(set().union(*names.values()))} operators")
    return int("UNEXPLAINED" in calls)


if __name__ == "__main__":
    sys.exit(main())
