"""Shows whether a change to remx changed any kernel of the benchmark's networks.

Run `record FILE` before the change and `compare FILE` after it, on the same machine.
`compare --without-onednn` shows likewise whether they need oneDNN or libgomp.
"""

import argparse
import functools
import hashlib
import json
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from benchmarks import runners
from benchmarks.cases import CASES, ROOT, Case, select
from benchmarks.environments import BenchmarkError, Environments
from remx.backends.llvm.language.builder import Builder
from remx.diagnostics.measuring import measure

# For each case, the kernel of every step and a hash of the LLVM IR of every kernel.
Record = dict[str, list[str]]
_THREADS = 2


def record_of(case: Case) -> Record:
    texts, write = set(), Builder.module

    def noted(builder: Builder) -> str:
        texts.add(text := write(builder))
        return text

    with mock.patch.object(Builder, "module", noted):
        runner = runners.create("remx", case, _THREADS)
        runner.compile()
        steps = measure(runner.call, 1).steps
    hashes = [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts]
    return {"kernels": [step.about.kernel for step in steps], "IR": sorted(hashes)}


def differences(before: Record, after: Record) -> Iterator[str]:
    for part in before:
        old, new = Counter(before[part]), Counter(after[part])
        if old != new:
            yield f"{part}: lost {dict(old - new)}, gained {dict(new - old)}"
        elif before[part] != after[part]:
            yield f"{part}: in another order"


def _hiding_onednn(folder: str) -> dict[str, str]:
    """The loader gives up at the first file of a name, and oneDNN's wheel needs libgomp."""
    for name in ("libdnnl.so.3", "libgomp.so.1"):
        Path(folder, name).touch()
    return {"LD_LIBRARY_PATH": folder, "REMX_ONEDNN_LIBRARY": ""}


def _in_own_process(case: Case, without_onednn: bool) -> Record:
    environments = Environments(_THREADS)
    environments.prepare(case)
    program = f"from benchmarks.kernels import *; print(json.dumps(record_of({case!r})))"
    # With the checks on, a kernel's IR is written even if its code is in the cache.
    variables = {"PYTHONPATH": str(ROOT / "src"), "REMX_CHECK_GRAPHS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        if without_onednn:
            variables |= _hiding_onednn(folder)
            program += "; import mxnet; assert not mxnet.runtime.Features()['MKLDNN'].enabled"
        return json.loads(environments.run("remx", "-c", program, **variables))


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.kernels", description=__doc__)
    parser.add_argument("action", choices=("record", "compare"))
    parser.add_argument("file", type=Path)
    parser.add_argument("cases", nargs="*", help="names, groups or networks (all)")
    parser.add_argument("--without-onednn", action="store_true", help="and without libgomp")
    options = parser.parse_args()
    record = functools.partial(_in_own_process, without_onednn=options.without_onednn)
    cases = [case for pattern in options.cases for case in select(pattern)] or CASES
    if options.action == "record":
        options.file.write_text(json.dumps({case.name: record(case) for case in cases}))
        return 0
    recorded, changed = json.loads(options.file.read_text()), False
    for case in cases:
        found = list(differences(recorded[case.name], record(case)))
        print(f"{case.name}: {'; '.join(found) or 'the same'}", flush=True)
        changed |= bool(found)
    return int(changed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchmarkError as error:
        sys.exit(str(error))
