"""A Symbol as a table of layers."""

import math
from collections.abc import Mapping, Sequence

from mxnet.symbol import Symbol
from mxnet.visualization.network import Network, kind_of

_HEADINGS = ("Layer (type)", "Output Shape", "Param #", "Previous Layer")


def print_summary(
    symbol: Symbol,
    shape: Mapping[str, Sequence[int]] | None = None,
    line_length: int = 120,
    positions: Sequence[float] = (0.44, 0.64, 0.74, 1.0),
) -> None:
    """Print each layer with its output's shape, how many numbers it learns, and what feeds it.

    `shape` has the inputs' shapes; without it, only weights of known size are counted. `positions`
    are where the four columns end, as fractions of `line_length` or in characters.
    """
    if len(positions) != len(_HEADINGS):
        raise ValueError(f"positions must give the ends of {len(_HEADINGS)} columns")
    network = Network(symbol, shape)
    ends = [int(end * line_length if positions[-1] <= 1 else end) for end in positions]
    widths = [max(end - start, 0) for start, end in zip([0, *ends], ends)]

    def row(*cells: object) -> str:
        return "".join(f"{cell!s:{width}.{width}}" for cell, width in zip(cells, widths))

    sizes = {}
    for weight in network.learnt:
        dims = network.shapes[weight, 0]
        sizes[weight] = math.prod(dims) if dims and min(dims) > 0 else 0
    layers = []
    for position, node in enumerate(network.nodes):
        is_input = node.op is None and (position == 0 or node.name in (shape or ()))
        if node in network.weights or (node.op is None and not is_input):
            continue
        sources = [source for source, _ in node.inputs]
        count = sum(sizes.get(source, 0) for source in set(sources))
        feeders = [
            source.name
            for source in sources
            if source not in network.weights
            and (
                source.op is not None or source is network.nodes[0] or source.name in (shape or ())
            )
        ]
        output = "" if shape is None else network.sample_shape((node, 0))
        lines = [row(f"{node.name}({kind_of(node)})", output, count, "".join(feeders[:1]))]
        layers.append("\n".join(lines + [row("", "", "", name) for name in feeders[1:]]))
    thin, thick = "_" * line_length, "=" * line_length
    total = f"Total params: {sum(sizes.values())}"
    print(thin, row(*_HEADINGS), thick, f"\n{thin}\n".join(layers), thick, total, thin, sep="\n")
