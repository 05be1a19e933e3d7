"""Groups a graph's layers into fused nodes, under the names that MXNet gives them."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from mxnet._fusion.operators import ADD, FusedScores, FusedValues
from mxnet.symbol.editing import Readers, make_node, rebuilt, title_of, with_inputs
from mxnet.symbol.nodes import Output, SymbolNode, output_names
from mxnet.symbol.serialization import to_json
from remx.formats.symbol_json import SUBGRAPHS

_ATTENTION = {kind.first_layer: kind.names[0] for kind in (FusedScores, FusedValues)}


def _is_activation(op: Any) -> bool:
    if op.title() == "clip":
        return op.a_min == 0
    allowed = ("relu", "sigmoid", "tanh", "softrelu", "leaky", "gelu")
    return op.title() in ("Activation", "LeakyReLU") and op.act_type in allowed


def _does_nothing(op: Any) -> bool:
    return op.title() == "_copy" or (op.title() == "Dropout" and op.mode == "training")


class _Chain:
    """Layers that each feed only the next."""

    def __init__(self, first: SymbolNode, readers: Readers, taken: set[SymbolNode]) -> None:
        self.layers, self._readers, self._taken = [first], readers, taken
        self.attrs: dict[str, str] = {}
        self.words: list[str] = []

    def extend(self, fits: Callable[[Any], bool], flag: str = "", word: str = "") -> bool:
        last = self.layers[-1]
        node = self._readers.only(last)
        if node is None or node in self._taken or not fits(node.op):
            return False
        if node.inputs[0] != (last, 0) and title_of(node) != ADD:
            return False
        self.layers.append(node)
        if flag:
            self.attrs[flag] = "true"
            self.words.append(word)
        return True


def _commutes_with_scaling(op: Any) -> bool:
    return op.title() == "clip" or getattr(op, "act_type", "") in ("relu", "leaky")


def _grow_convolution(chain: _Chain, for_quantizing: bool) -> None:
    chain.extend(
        lambda op: op.title() == "BatchNorm" and op.axis == 1 and not op.output_mean_var,
        *("with_bn", "bn"),
    )
    has_sum = chain.extend(lambda op: op.title() == ADD, "with_sum", "add")

    def fits(op: Any) -> bool:
        # MXNet, which must be able to read the result, gets the others wrong once quantized.
        is_safe = _commutes_with_scaling(op) and not (has_sum and op.title() == "clip")
        return _is_activation(op) and (is_safe or not for_quantizing)

    chain.extend(fits, "with_postsum_act" if has_sum else "with_act", "act")


def _grow_dense(chain: _Chain, for_quantizing: bool) -> None:
    def fits(op: Any) -> bool:
        is_known = _is_activation(op) or op.title() in ("square", "sqrt", "exp", "abs")
        return is_known and (_commutes_with_scaling(op) or not for_quantizing)

    while chain.extend(_does_nothing):
        pass
    if not chain.extend(fits, "with_eltwise", "eltwise"):
        del chain.layers[1:]


def _fused(title: str, name: str, chain: _Chain, find: Callable[[Output], Output]) -> SymbolNode:
    outside: list[Output] = []
    inner: list[Output] = []
    for previous, layer in zip([None, *chain.layers], chain.layers):
        if _does_nothing(layer.op):
            continue
        own = [output for output in layer.inputs if output[0] is not previous]
        names = [f"{name}{len(outside) + i}" for i, name in enumerate(output_names(own))]
        variables = [(SymbolNode(None, name, {}), 0) for name in names]
        inner, outside = [(with_inputs(layer, inner + variables), 0)], outside + own
    body = json.loads(to_json(inner, remove_amp_cast=False))
    attrs = chain.attrs | {SUBGRAPHS: json.dumps([body])}
    return make_node(title, name, attrs, list(map(find, outside)))


def group_layers(heads: Sequence[Output], for_quantizing: bool) -> list[Output]:
    readers, taken = Readers(heads), set[SymbolNode]()
    counts: Counter[str] = Counter()
    chains: dict[SymbolNode, tuple[str, str, _Chain]] = {}
    for node in readers.nodes:
        op: Any = node.op
        chain, title = _Chain(node, readers, taken), title_of(node)
        if title == "Convolution" and len(op.kernel) > 1 and not op.channels_last():
            _grow_convolution(chain, for_quantizing)
            title = "_sg_mkldnn_conv"
        elif title == "FullyConnected":
            _grow_dense(chain, for_quantizing)
            title = "_sg_mkldnn_fully_connected"
        elif title in _ATTENTION:
            title, chain.attrs = _ATTENTION[title], {"heads": str(op.heads)}
        else:
            continue
        taken.update(chain.layers)
        name = "_".join([title[1:], *chain.words, str(counts[title])])
        chains[chain.layers[-1]] = title, name, chain
        counts[title] += 1
    return rebuilt(
        heads, lambda node, find: _fused(*chains[node], find) if node in chains else None
    )
