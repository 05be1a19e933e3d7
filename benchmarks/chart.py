"""Draws a results file: each framework's speed as a multiple of the fastest peer's."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from benchmarks.cases import FRAMEWORKS, Case
from benchmarks.report import GROUPS, milliseconds, setting
from benchmarks.summary import records_of, speedup, typical

_BAR, _INK, _FAINT = "#a9cdf2", "#1f2328", "#656d76"
_MARKS = {
    "mxnet": ("o", "#d55e00"),
    "openvino": ("D", "#5b3a9e"),
    "onnxruntime": ("s", "#57606a"),
    "ncnn": ("P", "#b0306a"),
    "torch": ("v", "#b98300"),
    "compile": ("^", "#00805e"),
}


def _panel(axes: Any, title: str, records: Sequence[tuple[Case, Mapping[str, Any]]]) -> None:
    for row, (_, record) in enumerate(records):
        runs = record["runs"]
        lead = speedup(runs, FRAMEWORKS)
        assert lead is not None
        axes.barh(row, lead, 0.66, color=_BAR, label="remx")
        for name, (marker, color) in _MARKS.items():
            if ratio := speedup(runs, [name]):
                axes.plot(
                    lead / ratio, row, marker, color=color, markersize=5, label=FRAMEWORKS[name]
                )
        beside = {"transform": axes.get_yaxis_transform(), "va": "center", "ha": "right"}
        axes.text(1.08, row, f"{lead:.2f}\N{MULTIPLICATION SIGN}", weight="bold", **beside)
        axes.text(1.21, row, f"{milliseconds(typical(runs['remx']))} ms", color=_FAINT, **beside)
    axes.axvline(1, color=_FAINT, linewidth=0.7, zorder=1.5)
    axes.set_yticks(range(len(records)), [case.title for case, _ in records])
    axes.set_ylim(len(records) - 0.4, -0.6)
    axes.set_title(title, loc="left", weight="bold", fontsize=10)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)


def draw(results: Mapping[str, Any], target: str) -> None:
    panels = {
        GROUPS[group][0]: records
        for group in ("inference", "training")
        if (records := [pair for pair in records_of(results, group) if len(pair[1]["runs"]) > 1])
    }
    if not panels:
        sys.exit("nothing to draw: no inference or training case was measured beside a peer")
    matplotlib.rcParams.update({"font.size": 9, "text.color": _INK, "svg.hashsalt": "chart"})
    heights = [len(records) + 0.2 for records in panels.values()]
    figure = Figure(figsize=(8.6, 1.7 + 0.27 * sum(heights)), layout="constrained")
    grid = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    legend = {"remx": None}
    for axes, (title, records) in zip(grid, panels.items()):
        _panel(axes, title, records)
        legend.update(zip(*reversed(axes.get_legend_handles_labels())))
    grid[-1].set_xlabel("Speed relative to the fastest peer (further right is faster)")
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=7, frameon=False)
    figure.supxlabel(setting(results).replace("/s. ", "/s.\n"), fontsize=7.5, color=_FAINT)
    figure.savefig(target, dpi=120, bbox_inches="tight", metadata={"Date": None})


if __name__ == "__main__":
    draw(json.loads(Path(sys.argv[1]).read_text()), sys.argv[2])
