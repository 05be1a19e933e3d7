"""Finds and reads a checkpoint's two files, given its prefix, its folder or either file.

An .onnx file stands for both.
"""

import argparse
import re
from pathlib import Path
from typing import NamedTuple

from mxnet import ndarray as nd
from mxnet.ndarray import NDArray
from remx.core.errors import MXNetError

_GRAPH = "-symbol.json"


class Files(NamedTuple):
    """At least one of the two files exists."""

    prefix: str
    graph: Path | None
    params: Path | None
    is_onnx: bool = False


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--epoch", type=int, help="the epoch to load (default: the last)")
    which.add_argument("--params", metavar="FILE", help="the parameters, if named otherwise")


def _epochs(prefix: str) -> dict[int, Path]:
    folder, stem = Path(f"{prefix}-").parent, Path(f"{prefix}-").name
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    found = [(re.fullmatch(rf"{re.escape(stem)}(\d+)\.(?i:params)", x.name), x) for x in paths]
    return {int(match[1]): path for match, path in found if match}


def locate(model: str, options: argparse.Namespace) -> Files:
    path, prefix = Path(model), model
    graph = params = None
    if path.suffix.lower() == ".onnx" and not (path.is_dir() or Path(model + _GRAPH).is_file()):
        if options.params or options.epoch is not None:
            raise MXNetError("--params and --epoch are only for checkpoints")
        return Files(str(path.with_suffix("")), path, path, is_onnx=True)
    if path.is_dir() and not Path(model + _GRAPH).is_file():
        graphs = sorted(path.glob(f"*{_GRAPH}"))
        if len(graphs) != 1:
            names = "".join(f" {graph}" for graph in graphs[:5])
            raise MXNetError(f"{model} holds {len(graphs)} *{_GRAPH} files; name one.{names}")
        path = graphs[0]
    if path.is_file() and path.suffix.lower() == ".json":
        graph, prefix = path, re.sub(r"(?i)(-symbol)?\.json$", "", str(path))
    elif path.is_file() and (
        path.suffix.lower() == ".params" or not Path(model + _GRAPH).is_file()
    ):
        params, prefix = path, re.sub(r"(?i)(-\d+)?\.params$", "", model)
    if graph is None:
        graph = next(filter(Path.is_file, map(Path, (prefix + _GRAPH, f"{prefix}.json"))), None)
    epochs = _epochs(prefix)
    if options.params:
        params = Path(options.params)
    elif options.epoch is not None:
        if options.epoch not in epochs:
            known = ", ".join(map(str, sorted(epochs))) or "none"
            raise MXNetError(f"{prefix} has no epoch {options.epoch}; it has {known}")
        params = epochs[options.epoch]
    elif params is None and epochs:
        params = epochs[max(epochs)]
    elif params is None and Path(f"{prefix}.params").is_file():
        params = Path(f"{prefix}.params")
    if graph is None and params is None:
        raise MXNetError(f"there is no file {model}, nor a checkpoint with that prefix")
    return Files(prefix, graph, params)


def read_arrays(path: Path) -> dict[str, NDArray]:
    """By name, without `arg:` and `aux:`. A list's arrays are named by their positions."""
    loaded = nd.load(path)
    named = loaded if isinstance(loaded, dict) else {str(i): x for i, x in enumerate(loaded)}
    named = {key: array for key, array in named.items() if array is not None}
    short = {re.sub("^(arg|aux):", "", key): array for key, array in named.items()}
    return short if len(short) == len(named) else named
