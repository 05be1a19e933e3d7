"""A Symbol as a Graphviz graph."""

import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mxnet.symbol import Symbol
from mxnet.symbol.nodes import Output, SymbolNode
from mxnet.visualization.network import Network, kind_of

_BOX = {"shape": "box", "style": "filled", "fixedsize": "true", "width": "1.3", "height": "0.8034"}
# ColorBrewer's Set3.
_COLOR_OF_OTHERS = "#fccde5"
_COLORS = {
    "null": "#8dd3c7",
    "BatchNorm": "#bebada",
    "Pooling": "#80b1d3",
    **dict.fromkeys(("Convolution", "FullyConnected"), "#fb8072"),
    **dict.fromkeys(("Activation", "LeakyReLU"), "#ffffb3"),
    **dict.fromkeys(("Concat", "Flatten", "Reshape"), "#fdb462"),
}
_PLAIN_NAME = re.compile(r"[\w.\-/]+")


def plot_network(
    symbol: Symbol,
    title: str = "plot",
    save_format: str = "pdf",
    shape: Mapping[str, Sequence[int]] | None = None,
    dtype: Mapping[str, Any] | None = None,
    node_attrs: Mapping[str, str] | None = None,
    hide_weights: bool = True,
) -> Any:
    """A `graphviz.Digraph` of the network, to `render`, `view` or show in a notebook.

    Given the inputs' `shape` or `dtype`, the edges are labelled with theirs. `node_attrs` are
    Graphviz attributes for every node.
    """
    try:
        import graphviz  # type: ignore[import-not-found, import-untyped, unused-ignore]
    except ImportError as error:
        raise ImportError(
            "plot_network needs the graphviz package: pip install graphviz"
        ) from error

    network = Network(symbol, shape, dtype)
    shown = [node for node in network.nodes if not (hide_weights and node in network.weights)]
    _warn_of_repeated_names(network.nodes)
    identifiers = _identifiers(shown)
    drawing = graphviz.Digraph(name=graphviz.escape(title), format=save_format)
    for node, identifier in identifiers.items():
        look = {**_BOX, "fillcolor": _COLORS.get(kind_of(node), _COLOR_OF_OTHERS)}
        look |= {**(node_attrs or {}), **({} if node.op else {"shape": "oval"})}
        drawing.node(identifier, **{"label": graphviz.escape(_caption(node)), **look})
    for node, identifier in identifiers.items():
        for source, index in node.inputs:
            if source in identifiers:
                label = _edge_label(network, (source, index), shape is not None)
                # Drawn backwards, which puts the inputs at the bottom.
                drawing.edge(identifier, identifiers[source], label, dir="back", arrowtail="open")
    return drawing


def _warn_of_repeated_names(nodes: Sequence[SymbolNode]) -> None:
    counts = Counter(node.name for node in nodes)
    if repeated := ", ".join(name for name, count in counts.items() if count > 1):
        message = f"There are multiple variables with the same name in your graph: {repeated}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def _identifiers(nodes: Sequence[SymbolNode]) -> dict[SymbolNode, str]:
    """A node's name, unless it is taken or Graphviz could read a port or markup into it."""
    owners = {node.name: node for node in reversed(nodes) if _PLAIN_NAME.fullmatch(node.name)}
    return {
        node: node.name if owners.get(node.name) is node else f"node {number}"
        for number, node in enumerate(nodes)
    }


def _caption(node: SymbolNode) -> str:
    op: Any = node.op
    match kind := kind_of(node):
        case "Convolution":
            return f"{kind}\n{_window(op)}, {op.num_filter}"
        case "Pooling":
            return f"{kind}\n{op.pool_type}, {'global' if op.global_pool else _window(op)}"
        case "FullyConnected":
            return f"{kind}\n{op.num_hidden}"
        case "Activation" | "LeakyReLU":
            return f"{kind}\n{op.act_type}"
        case "Custom":
            return node.attrs["op_type"]
    return node.name


def _window(op: Any) -> str:
    return "/".join("x".join(map(str, sizes or (1,))) for sizes in (op.kernel, op.stride))


def _edge_label(network: Network, output: Output, with_shape: bool) -> str | None:
    shape = network.sample_shape(output) if with_shape else ""
    dtype = f"({np.dtype(network.dtypes[output]).name})" if network.dtypes else ""
    return shape + dtype or None
