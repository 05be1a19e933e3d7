"""Runs the scenarios of test_training.py over TCP, between network namespaces.

It needs root and iproute2, so CI leaves it out. From the repository:

    PYTHONPATH=tests python -m distributed.between_namespaces
"""

import tempfile
from pathlib import Path

import numpy as np
from distributed.scenarios import SCENARIOS
from distributed.test_training import mismatches

from benchmarks.distributed.hosts import can_make_hosts, two_hosts


def main():
    if not can_make_hosts():
        raise SystemExit("making network namespaces needs root and iproute2")
    for count in (2, 4):
        with two_hosts() as hosts, tempfile.TemporaryDirectory() as folder:
            hosts.run(count, "-m", "distributed.scenarios", folder)
            ranks = [dict(np.load(f"{folder}/{rank}.npz")) for rank in range(count)]
            if problems := "\n".join(mismatches(ranks, Path(folder))):
                raise SystemExit(problems)
            sent = f"{hosts.bytes_sent():,} bytes left the first namespace"
            print(f"{count} ranks agree with one process in {len(SCENARIOS)} scenarios; {sent}")


if __name__ == "__main__":
    main()
