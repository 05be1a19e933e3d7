"""The names of MXNet's graph backends, and what each does to a Symbol."""

import os
from collections.abc import Sequence

from mxnet.symbol.nodes import Output, copied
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
    from mxnet._fusion.absorbing import absorb_conversions
    from mxnet._fusion.grouping import group_layers

    check_backend(backend)
    if backend == "default":
        return copied(heads)
    if backend == "MKLDNN":
        return group_layers(heads, for_quantizing=False)
    return absorb_conversions(group_layers(heads, for_quantizing=True))
