"""The names of MXNet's graph backends, and what each does to a Symbol."""

import os
from collections.abc import Sequence

from mxnet.symbol.nodes import Output, copied
from mxnet.symbol.translation import from_graph, to_graph
from remx.core.errors import MXNetError

BACKENDS = ("MKLDNN", "MKLDNN_QUANTIZE", "default")


def check_backend(backend: str, where: str = "") -> None:
    if backend not in BACKENDS:
        raise MXNetError(f"remx has no backend {backend!r}{where}; use {' or '.join(BACKENDS[:2])}")


def check_environment() -> None:
    """Every graph is fused when it is bound, so all that is left is to refuse another backend."""
    backend = os.environ.get("MXNET_SUBGRAPH_BACKEND", "")
    if backend not in ("", "NONE"):
        check_backend(backend, ", which MXNET_SUBGRAPH_BACKEND names")


def for_backend(heads: Sequence[Output], backend: str) -> Sequence[Output]:
    # Few programs need their operators.
    from remx.transforms.absorbing import absorb_conversions
    from remx.transforms.grouping import group_layers

    check_backend(backend)
    if backend == "default":
        return copied(heads)
    for_quantizing = backend == "MKLDNN_QUANTIZE"
    graph = group_layers(to_graph(heads), for_quantizing)
    return from_graph(absorb_conversions(graph) if for_quantizing else graph)
