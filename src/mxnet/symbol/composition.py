"""Connects nodes: an operator to its inputs, and a graph's variables to other graphs."""

from collections.abc import Mapping, Sequence

from mxnet.symbol.nodes import Output, SymbolNode, ordered, qualified
from remx.core.errors import MXNetError

_MOVING_STATISTICS = {"moving_mean": '["zero", {}]', "moving_var": '["one", {}]'}
# The `__init__` that a variable gets by being an operator's input, unless it has one.
_INITIALIZERS = {
    "BatchNorm": _MOVING_STATISTICS,
    "BatchNorm_v1": _MOVING_STATISTICS,
    "_contrib_BatchNormWithReLU": _MOVING_STATISTICS,
    "_contrib_SyncBatchNorm": _MOVING_STATISTICS,
    "IdentityAttachKLSparseReg": {"moving_avg": '["zero", {}]'},
    "LeakyReLU": {"gamma": '["Constant", {"value": 0.25}]'},
    "UpSampling": {"weight": '["bilinear", {}]'},
}


def connect(node: SymbolNode, positional: Sequence[Output], named: Mapping[str, Output]) -> None:
    """Gives an operator its inputs. Each one that is left out becomes a new variable."""
    op = node.op
    assert op is not None
    roles = op.input_names()
    if not positional and tuple(named) == roles:
        positional = list(named.values())
    elif named or len(positional) != len(roles):
        left = roles[len(positional) :]
        if len(positional) > len(roles) or not set(left).issuperset(named):
            given = ", ".join([*(source.name for source, _ in positional), *named])
            raise MXNetError(f"{op} takes {', '.join(roles) or 'no inputs'}, but got {given}")
        positional = [
            *positional,
            *(
                named.get(role) or (SymbolNode(None, qualified(node.name, role), {**node.attrs}), 0)
                for role in left
            ),
        ]
    node.inputs = tuple(positional)
    initializers = _INITIALIZERS.get(op.title())
    if initializers:
        for role, (source, _) in zip(roles, positional):
            if role in initializers and source.op is None:
                source.attrs.setdefault("__init__", initializers[role])


def is_unconnected(node: SymbolNode) -> bool:
    return node.op is not None and not node.inputs and bool(node.op.input_names())


def substitute(
    heads: Sequence[Output], positional: Sequence[Output], named: Mapping[str, Output]
) -> tuple[Output, ...]:
    """Replaces variables in place, chosen by their order or by name, and gives the new heads."""
    nodes = ordered(heads)
    variables = [node for node in nodes if node.op is None]
    names = [variable.name for variable in variables]
    if len(positional) > len(variables) or not set(names).issuperset(named):
        given = ", ".join(named) or f"{len(positional)} symbols"
        raise MXNetError(f"the symbol takes {abridged(names)}, but got {given}")
    replacements = dict(zip(variables, positional))
    replacements.update((v, named[v.name]) for v in variables if v.name in named)
    rewired = [node for node in nodes if any(source in replacements for source, _ in node.inputs)]
    if not set(rewired).isdisjoint(ordered(replacements.values())):
        raise MXNetError("a symbol cannot be composed with itself in place: that makes a cycle")
    for node in rewired:
        node.inputs = tuple([replacements.get(output[0], output) for output in node.inputs])
    return tuple([replacements.get(head[0], head) for head in heads])


def abridged(names: Sequence[str], limit: int = 12) -> str:
    """Names for an error message."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more or "nothing"
