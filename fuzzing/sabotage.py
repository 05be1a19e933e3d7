"""Breaks the rules of docs/architecture.md in a scratch copy, to show that programs notice."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

_ROOT = Path(__file__).resolve().parents[1]


class Sabotage(NamedTuple):
    # The number of a rule, or a word.
    name: str
    what: str
    # In src/remx. `old` occurs once in it.
    file: str
    old: str
    new: str


SABOTAGES = [
    Sabotage(
        "1",
        "a view shows a channels-last buffer as it lies",
        "core/tensor.py",
        "        if not self.buffer.flags.c_contiguous:\n            with",
        "        return self.buffer.ravel('K')\n        if False:\n            with",
    ),
    Sabotage(
        "2",
        "the direct kernel takes a transposed convolution, whatever its stride",
        "backends/llvm/products/choice.py",
        "is_matrix = is_dense and max(windows.kernel) == 1 and typical(result[1]) >= WIDTH",
        "is_matrix = product.groups == 1",
    ),
    Sabotage(
        "3",
        "oneDNN's primitives run on NaN and infinity",
        "compiler/plan/plan.py",
        "native if is_finite else self",
        "native",
    ),
    Sabotage(
        "4",
        "a gradient is written to its array, whatever grad_req says",
        "runtime/autograd/backward.py",
        'if leaf.request == "add" and gradient is not None:',
        "if False:",
    ),
    Sabotage(
        "5",
        "a compiled call keeps values for backward only in train mode",
        "runtime/compiled.py",
        "list(map(live_entry, inputs)) if recording else []",
        "list(map(live_entry, inputs)) if recording and "
        "__import__('mxnet').autograd.is_training() >= __import__('mxnet').autograd.is_recording() "
        "else []",
    ),
    Sabotage(
        "6",
        "folded weights follow the version of their first source only",
        "compiler/plan/derived.py",
        "for position in self.sources]\n        storage",
        "for position in self.sources[:1]]\n        storage",
    ),
    Sabotage(
        "7",
        "a fused loop overwrites a value that has another consumer",
        "compiler/schedule/scheduler.py",
        "is_last = buffer.reads_left == 1 and",
        "is_last =",
    ),
    Sabotage(
        "8",
        "every call of a plan returns the same memory",
        "compiler/plan/plan.py",
        "outputs = [empty(*description) for description in binding.outputs]",
        "outputs = vars(frame).setdefault('outputs', [empty(*d) for d in binding.outputs])",
    ),
    Sabotage(
        "tiles",
        "Winograd transforms every tile, whatever it holds",
        "backends/llvm/products/winograd.py",
        "accepted = is_even(",
        "accepted = (number >= 0) | is_even(",
    ),
    Sabotage(
        "holds",
        "a compiled backward pass reads its inputs as they are now",
        "runtime/compiled.py",
        "inputs = as_held(self.values, self.holds)",
        "inputs = self.values",
    ),
    Sabotage(
        "masks",
        "the gradient of clip multiplies by its mask, in the reference too",
        "ops/tensor/pointwise.py",
        "m.where((data < self.low) | (data > self.high), 0, grad)",
        "m.where((data < self.low) | (data > self.high), 0 * grad, grad)",
    ),
    Sabotage(
        "views",
        "a recorded write is not passed on to the arrays that share the memory",
        "runtime/autograd/aliasing.py",
        "    storage = tensor.storage\n",
        "    storage = tensor.storage\n    if tensor.offset is not None:\n        return\n",
    ),
    Sabotage(
        "ones",
        "a plan has no guard that a size is 1",
        "core/sizes/symbols.py",
        "            term.trace.pin(term)",
        "            if root != 1: term.trace.pin(term)",
    ),
    Sabotage(
        "equal",
        "a plan has no guard that two sizes are equal",
        "core/sizes/symbols.py",
        "guard.least = guard.most = root",
        "if root != 0: guard.least = guard.most = root",
    ),
    Sabotage(
        "order",
        "a plan has no guard on which of two sizes is larger",
        "core/sizes/symbols.py",
        "        if exceeds :=",
        "        guard = type(guard)()\n        if exceeds :=",
    ),
    Sabotage(
        "exact",
        "a plan has no guard on a size that was taken as a number",
        "core/sizes/symbols.py",
        "self.term.trace.pin(self.term)\n        return self.value",
        "return self.value",
    ),
]


def sabotaged(sabotage: Sabotage) -> str:
    text = (_ROOT / "src/remx" / sabotage.file).read_text()
    if text.count(sabotage.old) != 1:
        raise ValueError(f"{sabotage.file} has changed: update the sabotage {sabotage.name}")
    return text.replace(sabotage.old, sabotage.new)


def _run(sabotage: Sabotage | None, *arguments: str) -> tuple[str, Any]:
    """How many programs ran; and if the last one failed, its graph's number and what went wrong."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder, "src")
        shutil.copytree(_ROOT / "src", scratch)
        if sabotage is not None:
            (scratch / "remx" / sabotage.file).write_text(sabotaged(sabotage))
        command = [sys.executable, "-m", "fuzzing", "--stop", "--shrink", "0", "--scripts", folder]
        environment = os.environ | {"PYTHONPATH": str(scratch)}
        done = subprocess.run(
            [*command, *arguments], cwd=_ROOT, env=environment, capture_output=True, text=True
        )
    total = re.search(r"^([\d,]+) programs, ", done.stdout, re.MULTILINE)
    if total is None:
        sys.exit(done.stderr)
    failure = re.search(r"graph(\d+)\.py: (.*)", done.stdout)
    return total[1], failure and failure.groups()


def _outcome(sabotage: Sabotage, arguments: list[str]) -> tuple[bool, str]:
    count, failure = _run(sabotage, *arguments)
    if failure is None:
        return False, f"MISSED by {count} programs"
    number, message = failure
    if _run(None, *arguments, "--graph", number)[1] is not None:
        return False, f"UNKNOWN, since graph {number} fails on the unbroken source too"
    return True, f"caught at program {count} (graph {number}, {message})"


def main() -> int:
    parser = argparse.ArgumentParser("python -m fuzzing.sabotage", description=__doc__)
    parser.add_argument("names", nargs="*", help="only these")
    parser.add_argument("--programs", default="10000", help="give up after this many (10000)")
    parser.add_argument("--seed", default="0")
    options = parser.parse_args()
    arguments = ["--programs", options.programs, "--seed", options.seed]
    missed = 0
    for sabotage in SABOTAGES:
        if sabotage.name in options.names or not options.names:
            is_caught, outcome = _outcome(sabotage, arguments)
            print(f"{sabotage.name}, {sabotage.what}: {outcome}", flush=True)
            missed += not is_caught
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
