"""Draws the distribution of the layers' speeds as SVG: a dot for each, and a row for each kind."""

import math
import random
from collections.abc import Sequence
from statistics import geometric_mean

from benchmarks.layers.generator import KINDS, Layer

_COLORS = {"float32": "#3b82c4", "float64": "#d55e00"}
_WIDTH, _LEFT, _TOP, _ROW = 760, 110, 28, 44


def _text(x: float, y: float, words: str, anchor: str = "middle", color: str = "#1f2328") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{color}">{words}</text>'


def _upright(x: float, top: float, height: float, color: str) -> str:
    return f'<path d="M{x:.1f} {top:.0f}v{height:.0f}" stroke="{color}"/>'


def svg(speeds: Sequence[tuple[Layer, float]]) -> str:
    kinds = [kind for kind in KINDS if any(layer.kind == kind for layer, _ in speeds)]
    doublings = [math.log2(ratio) for _, ratio in speeds]
    least, most = math.floor(min(*doublings, -1)), math.ceil(max(*doublings, 1))
    bottom, jitter = _TOP + _ROW * len(kinds), random.Random(0)

    def x_of(ratio: float) -> float:
        return _LEFT + (math.log2(ratio) - least) / (most - least) * (_WIDTH - _LEFT - 24)

    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for ratio in (2**power for power in range(least, most + 1)):
        color = "#656d76" if ratio == 1 else "#e4e8ec"
        parts.append(_upright(x_of(ratio), _TOP, bottom - _TOP, color))
        parts.append(_text(x_of(ratio), bottom + 16, f"{ratio:g}&#215;"))
    for row, kind in enumerate(kinds):
        middle, own = _TOP + _ROW * (row + 0.5), [x for x in speeds if x[0].kind == kind]
        parts.append(_text(_LEFT - 12, middle + 4, kind, "end"))
        for layer, ratio in own:
            place = f'cx="{x_of(ratio):.0f}" cy="{middle + jitter.uniform(-14, 14):.0f}"'
            parts.append(f'<circle {place} r="2.5" fill="{_COLORS[layer.dtype]}"/>')
        mean = geometric_mean(ratio for _, ratio in own)
        parts.append(_upright(x_of(mean), middle - 19, 38, "black"))
    for number, (dtype, color) in enumerate(_COLORS.items()):
        parts.append(_text(_LEFT + 80 * number, 18, f"&#9679; {dtype}", "start", color))
    caption = "Speed relative to MXNet 1.9.1. Each dot is a layer, and each bar a geometric mean."
    parts.append(_text((_LEFT + _WIDTH) / 2, bottom + 38, caption))
    frame = f'viewBox="0 0 {_WIDTH} {bottom + 48}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])
