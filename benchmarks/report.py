"""Results as Markdown tables."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from benchmarks.cases import FRAMEWORKS
from benchmarks.summary import records_of, speedup, typical

Record = Mapping[str, Any]

# Each group's title, and the peers whose fastest remx is compared with.
GROUPS: dict[str, tuple[str, dict[str, Sequence[str]]]] = {
    "inference": ("Inference", {"fastest peer": list(FRAMEWORKS)}),
    "untuned": ("Networks not tuned on", {"fastest peer": list(FRAMEWORKS)}),
    "training": (
        "Training step",
        {"MXNet or PyTorch": ["mxnet", "torch"], "torch.compile": ["compile"]},
    ),
    "int8": ("int8", {"MXNet": ["mxnet"], "OpenVINO": ["openvino"], "float32": ["float32"]}),
    "bfloat16": ("bfloat16", {"OpenVINO": ["openvino"], "float32": ["float32"]}),
    "bfloat16-training": ("Training step in bfloat16", {"float32": ["float32"]}),
    "eager": ("Not hybridized", {"MXNet": ["mxnet"]}),
    "operators": ("Eager operators on 8x8 arrays", {"MXNet": ["mxnet"], "PyTorch": ["torch"]}),
}
_DETAILS: dict[str, Callable[[Record, Record], str]] = {
    "peak memory, MiB": lambda record, run: f"{run['memory'] / 2**20:.0f}",
    "first call, s": lambda record, run: f"{run['first_call']:.2f}",
    "share of the FMA peak": lambda record, run: (
        f"{record['flops'] / typical(run) / (record['peak'] * 1e9):.0%}"
    ),
}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(4, *map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    padded = ([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])] for line in lines)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g}" if seconds < 0.1 else f"{seconds * 1e3:.0f}"


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"


def _tables(results: Record, group: str) -> Iterator[str]:
    (title, rivals), records = GROUPS[group], records_of(results, group)
    if not records:
        return
    present = [name for name in FRAMEWORKS if any(name in record["runs"] for _, record in records)]
    names = [FRAMEWORKS[name] for name in present]

    def rows(cell: Callable[[Record, Record], str]) -> list[list[str]]:
        return [
            [
                case.title,
                *(cell(r, r["runs"][name]) if name in r["runs"] else "" for name in present),
            ]
            for case, r in records
        ]

    ratios = [
        [speedup(record["runs"], peers) for peers in rivals.values()] for _, record in records
    ]
    timed = rows(lambda record, run: milliseconds(typical(run)))
    timed = [[*row, *map(_times, own)] for row, own in zip(timed, ratios)]
    if len(records) > 1:
        means = [statistics.geometric_mean(c) if all(c) else None for c in zip(*ratios)]
        timed.append(["Geometric mean", *[""] * len(names), *map(_times, means)])
    yield table([f"{title}: ms", *names, *(f"vs {rival}" for rival in rivals)], timed)
    if group != "operators":
        for detail, cell in _DETAILS.items():
            yield table([f"{title}: {detail}", *names], rows(cell))


def setting(results: Record) -> str:
    """The machine and the versions, in a line. Parts measured under several list them all."""
    records = results["cases"].values()
    threads = "/".join(map(str, sorted({record["threads"] for record in records})))
    versions = dict.fromkeys(
        f"{FRAMEWORKS['torch' if name == 'compile' else name]} {run['version']}"
        for record in records
        for name, run in record["runs"].items()
        if name != "float32"
    )
    peak = statistics.median(record["peak"] for record in records)
    return (
        f"{results['processor']}, {threads} threads, float32 FMA peak {peak:.0f} GFLOP/s. "
        f"{', '.join(versions)}."
    )


def markdown(results: Record) -> str:
    parts = [setting(results)] if results["cases"] else []
    parts += [text for group in GROUPS for text in _tables(results, group)]
    if "startup" in results:
        rows = [[title, f"{seconds:.3f}"] for title, seconds in results["startup"].items()]
        parts.append(table(["To ResNet-50's first result", "s"], rows))
    return "\n\n".join(parts)
