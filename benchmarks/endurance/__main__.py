"""Runs the endurance checks, each in a process of its own. Linux only.

    python -m benchmarks.endurance [NAME ...]

MXNET_ENGINE_TYPE chooses the engine. The large-tensor checks need 5 GB of free memory.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable

from benchmarks.endurance import interrupts, large, memory

# Each says what it measured, or raises.
CHECKS: dict[str, Callable[[], str]] = memory.CHECKS | large.CHECKS | interrupts.CHECKS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"beginnings of: {', '.join(CHECKS)}")
    parser.add_argument("--here", choices=CHECKS, help="run one check in this process")
    options = parser.parse_args()
    if options.here:
        print(f"{options.here}: {CHECKS[options.here]()}")
        return 0
    if unknown := [n for n in options.names if not any(c.startswith(n) for c in CHECKS)]:
        parser.error(f"no check's name begins with {unknown[0]!r}")
    chosen = [name for name in CHECKS if name.startswith(tuple(options.names or [""]))]
    command = [sys.executable, "-m", "benchmarks.endurance", "--here"]
    failed = [name for name in chosen if subprocess.run([*command, name]).returncode]
    print(f"{len(chosen) - len(failed)} passed, {len(failed)} failed", *failed)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
