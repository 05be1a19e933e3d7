"""List the public modules, names and members of MXNet that remx lacks without a stated reason."""

import argparse
import importlib
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scripts.names.absent import REASONS


def wanted_names(theirs: dict[str, Any]) -> Iterator[str]:
    """All but what the module takes from other libraries for its own use."""
    for name, origin in theirs["origins"].items():
        if origin is None or origin.startswith("mxnet") or name in theirs["star"]:
            yield name


def gaps(survey: dict[str, Any]) -> Iterator[str]:
    """`module`, `module.name`, `module.Class.member`, or `module.*name` if only `*` lacks it."""
    for path, theirs in survey.items():
        try:
            module = importlib.import_module(path)
        except ModuleNotFoundError:
            yield path
            continue
        starred = getattr(module, "__all__", vars(module))
        for name in wanted_names(theirs):
            if not hasattr(module, name):
                yield f"{path}.{name}"
                continue
            if name in theirs["star"] and name not in starred:
                yield f"{path}.*{name}"
            for member in theirs["members"].get(name, ()):
                if not hasattr(getattr(module, name), member):
                    yield f"{path}.{name}.{member}"


def reason_for(gap: str) -> str | None:
    for reason, patterns in REASONS.items():
        if any(re.fullmatch(rf"(.*\.)?(?:{pattern})", gap) for pattern in patterns.split()):
            return reason
    return None


def main() -> None:
    parser = argparse.ArgumentParser("python -m scripts.names", description=__doc__)
    parser.add_argument("reference", help="a Python interpreter that has Apache MXNet 1.9.1")
    parser.add_argument("--all", action="store_true", help="list those with a reason too")
    arguments = parser.parse_args()
    command = [arguments.reference, "-I", str(Path(__file__).with_name("survey.py"))]
    survey = json.loads(subprocess.check_output(command))
    found = {gap: reason_for(gap) for gap in gaps(survey)}
    for gap, reason in found.items():
        if reason is None or arguments.all:
            print(f"{gap}: {reason or 'no reason is stated'}")
    counts = Counter(found.values())
    for reason in REASONS:
        print(f"{counts[reason]:4} {reason}")
    total = sum(len(list(wanted_names(theirs))) for theirs in survey.values())
    print(
        f"{len(survey)} modules, {total} names: {len(found)} gaps, {counts[None]} without a reason"
    )
    sys.exit(counts[None] > 0)


if __name__ == "__main__":
    main()
