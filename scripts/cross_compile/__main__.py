"""python -m scripts.cross_compile [--assembly FOLDER] [PROCESSOR...]"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from scripts.cross_compile.checks import PROCESSORS, check


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--assembly", type=Path, metavar="FOLDER", help="keep it, as for llvm-mca")
    parser.add_argument("processors", nargs="*", help=", ".join(PROCESSORS))
    options = parser.parse_args()
    names = options.processors or list(PROCESSORS)
    if unknown := set(names) - set(PROCESSORS):
        parser.error(f"unknown processors: {', '.join(unknown)}")
    if options.assembly:
        options.assembly.mkdir(parents=True, exist_ok=True)
    pools = [ProcessPoolExecutor(1, get_context("spawn")) for _ in names]
    jobs = [pool.submit(check, name, options.assembly) for pool, name in zip(pools, names)]
    faults = [fault for job in jobs for fault in job.result()]
    print(*faults, sep="\n", end="\n" * bool(faults))
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
