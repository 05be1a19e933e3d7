"""MXNet's graph files. Every generation is read; what is written is the form of 1.9.1."""

import importlib
import itertools
import json
import reprlib
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import remx.ops  # noqa: F401  (registers the operators)
from remx.core.errors import MXNetError, located
from remx.formats.models import symbol_upgrades as upgrades
from remx.formats.models.symbol_upgrades import RESERVED_KEYS, is_annotation
from remx.formats.models.wrong_files import hint
from remx.graph.op import Mode, Op

__all__ = ["RESERVED_KEYS", "dumps", "is_annotation", "loads", "parse_operator"]

VERSION = 10901
DEEPEST_NESTING = 16
# What the attributes that count inputs or outputs may add up to, beyond the inputs listed.
MOST_DECLARED_PORTS = 1_000_000

# A node's subgraphs are held among its attributes, under this key, as a JSON list of whole graphs.
SUBGRAPHS = "subgraphs"

# A node's position, and which of its outputs is meant.
Reference = tuple[int, int]

_UNVERSIONED = 800
_LISTS_AUXILIARY_INPUTS = 900
_COUNTS = ("num_outputs", "num_args", "num_weights", "num_arrays", "sections")
# These compute just what their one subgraph does, which the compiler fuses again in its own way.
_FUSED = ("_sg_mkldnn_", "_sg_onednn_", "_CachedOp")
_GRAPH_KEYS = {"nodes", "arg_nodes", "heads", "node_row_ptr", "attrs"}
_NODE_KEYS = {
    *("op", "name", "inputs", "attrs", "attr", "param"),
    *("backward_source_id", "control_deps", "subgraphs"),
}


class NodeRecord(NamedTuple):
    """An operator, or without one a variable. `attrs` has the strings that `op` was parsed from."""

    op: Op | None
    name: str
    attrs: dict[str, str]
    inputs: list[Reference]


class GraphRecord(NamedTuple):
    """Nodes, each after its inputs, and the outputs. `np_shape` says how shapes are spelt."""

    nodes: list[NodeRecord]
    heads: list[Reference]
    np_shape: bool


def parse_operator(kind: type[Op], attrs: Mapping[str, str], mode: Mode) -> Op:
    """The operator that a node's attributes describe."""
    # On an operator that has no settings, MXNet takes any key as an annotation.
    if not attrs or not kind.schema().attributes:
        return kind.parse({}, mode)
    return kind.parse({key: text for key, text in attrs.items() if not is_annotation(key)}, mode)


def dumps(graph: GraphRecord) -> str:
    """The text of a file, with a line for each node."""
    writes: Counter[int] = Counter()
    lines = []
    for op, name, attrs, inputs in graph.nodes:
        if op is not None and not op.names:
            raise MXNetError(f"a file cannot hold {name!r}: MXNet has no operator for {op}")
        entry: dict[str, Any] = {"op": "null" if op is None else op.title(), "name": name}
        if attrs:
            entry["attrs"] = {key: attrs[key] for key in sorted(attrs) if key != SUBGRAPHS}
        entry["inputs"] = [[*reference, 0] for reference in inputs]
        if SUBGRAPHS in attrs:
            bodies = json.loads(attrs[SUBGRAPHS])
            entry[SUBGRAPHS] = [{k: v for k, v in body.items() if k != "attrs"} for body in bodies]
        if op is not None and op.auxiliary:
            for role, reference in zip(op.input_names(), entry["inputs"]):
                if role in op.auxiliary and graph.nodes[reference[0]].op is None:
                    writes[reference[0]] += 1
                    reference[2] = writes[reference[0]]
        # MXNet's reader knows no \u escapes.
        lines.append(json.dumps(entry, ensure_ascii=False))
    about = {"is_np_shape": ["int", 1]} if graph.np_shape else {}
    rest = {
        "arg_nodes": [i for i, node in enumerate(graph.nodes) if node.op is None],
        "node_row_ptr": [0, *itertools.accumulate(map(_output_count, graph.nodes))],
        "heads": [[*reference, 0] for reference in graph.heads],
        "attrs": about | {"mxnet_version": ["int", VERSION]},
    }
    nodes = ",\n    ".join(lines)
    tail = ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in rest.items())
    return f'{{\n  "nodes": [\n    {nodes}\n  ],\n{tail}\n}}'


def loads(text: str | bytes) -> GraphRecord:
    """The graph in a file of any age, checked and brought up to date."""
    if isinstance(text, str):
        text = text.removeprefix("\ufeff")
    try:
        # MXNet writes control characters in strings as they are.
        document = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        start = text[:256].encode(errors="replace") if isinstance(text, str) else text
        raise MXNetError(f"this is not a symbol's JSON: {error}{hint(start)}") from None
    if not isinstance(document, dict) or not isinstance(document.get("nodes"), list):
        raise MXNetError('this JSON is not a symbol: it has no list of "nodes"')
    _check_nesting(document)
    np_shape = bool(_graph_setting(document, "is_np_shape", 0))
    reader = _Reader(_graph_setting(document, "mxnet_version", _UNVERSIONED), np_shape)
    heads = reader.read_graph(document)
    return GraphRecord(reader.nodes, heads, np_shape)


def _output_count(node: NodeRecord) -> int:
    return 1 if node.op is None else len(node.op.output_names()) - len(node.op.updates())


def _check_keys(entry: Mapping[str, Any], allowed: set[str]) -> None:
    if not allowed.issuperset(entry):
        raise MXNetError(f"a symbol's JSON has no key {min(set(entry) - allowed)!r}")


def _check_nesting(document: dict[str, Any]) -> None:
    def parts(owners: list[dict[str, Any]], key: str) -> list[dict[str, Any]]:
        lists = [owner[key] for owner in owners if isinstance(owner.get(key), list)]
        return [part for listed in lists for part in listed if isinstance(part, dict)]

    graphs = [document]
    for _ in range(DEEPEST_NESTING + 1):
        graphs = parts(parts(graphs, "nodes"), SUBGRAPHS)
    if graphs:
        raise MXNetError(f"the symbol's subgraphs are nested more than {DEEPEST_NESTING} deep")


def _graph_setting(document: Mapping[str, Any], key: str, default: int) -> int:
    settings = document.get("attrs", {})
    match settings.get(key, ["int", default]) if isinstance(settings, dict) else None:
        case [str(), int(number)]:
            return number
    raise MXNetError(f'the symbol\'s "attrs" must give {key} as ["int", a number]')


# For each node of a file's graph, its outputs among the nodes read. The two lists differ by the
# variables that old files omit, and by the contents of fused nodes.
_Placed = list[list[Reference]]


class _Reader:
    def __init__(self, version: int, np_shape: bool) -> None:
        self.version, self.mode = version, Mode(np_shape=np_shape)
        self.nodes: list[NodeRecord] = []
        self.spare_ports = MOST_DECLARED_PORTS

    def read_graph(
        self, graph: dict[str, Any], arguments: list[Reference] | None = None
    ) -> list[Reference]:
        """Reads the nodes and gives the heads. `arguments`, if given, stand for the variables."""
        _check_keys(graph, _GRAPH_KEYS)
        entries = graph.get("nodes")
        if not isinstance(entries, list):
            raise MXNetError('it has no list of "nodes"')
        unused = None if arguments is None else arguments[::-1]
        placed: _Placed = []
        for position, entry in enumerate(entries):
            try:
                placed.append(self._node(entry, placed, unused))
            except MXNetError as error:
                name = entry.get("name") if isinstance(entry, dict) else None
                label = f" ({name!r})" if isinstance(name, str) else ""
                whole = "the symbol" if arguments is None else "its subgraph"
                raise located(error, f"node {position}{label} of {whole}") from None
        if unused:
            raise MXNetError("it has more inputs than its subgraph has variables")
        heads = _references(graph.get("heads"), "heads", placed)
        if not heads:
            raise MXNetError('the symbol has no outputs: "heads" is empty')
        return heads

    def _node(self, entry: Any, placed: _Placed, unused: list[Reference] | None) -> list[Reference]:
        if not isinstance(entry, dict):
            raise MXNetError(f"it must be an object, not {reprlib.repr(entry)}")
        _check_keys(entry, _NODE_KEYS)
        title, name = entry.get("op"), entry.get("name")
        if not isinstance(title, str) or not isinstance(name, str):
            raise MXNetError('"op" and "name" must be strings')
        attrs = upgrades.attributes_of(entry)
        inputs = _references(entry.get("inputs"), "inputs", placed)
        bodies = entry.get(SUBGRAPHS) or []
        if not isinstance(bodies, list) or not all(isinstance(x, dict) for x in bodies):
            raise MXNetError(f'"{SUBGRAPHS}" must be a list of graphs')
        if SUBGRAPHS in attrs:
            raise MXNetError(f'"{SUBGRAPHS}" belongs beside the attributes, not among them')
        if title == "null":
            if inputs:
                raise MXNetError("a variable cannot have inputs")
            if unused == []:
                raise MXNetError("the fused node has no input for this variable")
            return [unused.pop()] if unused else self._add(NodeRecord(None, name, attrs, []))
        if title.startswith(_FUSED) and attrs.get("quantized", "").lower() not in ("true", "1"):
            return self._unfused(name, bodies, inputs)
        if title == "_onnx":  # it holds graphs of this module's, and few files have it
            importlib.import_module("remx.formats.onnx.importing.deferred")
        if bodies:
            about = {"mxnet_version": self.version, "is_np_shape": int(self.mode.np_shape)}
            settings = {key: ["int", number] for key, number in about.items()}
            attrs[SUBGRAPHS] = json.dumps([body | {"attrs": settings} for body in bodies])
        return self._add(NodeRecord(self._operator(entry, attrs, inputs), name, attrs, inputs))

    def _add(self, node: NodeRecord) -> list[Reference]:
        self.nodes.append(node)
        return [(len(self.nodes) - 1, index) for index in range(max(1, _output_count(node)))]

    def _unfused(self, name: str, bodies: list[Any], inputs: list[Reference]) -> list[Reference]:
        if len(bodies) != 1:
            raise MXNetError(f"a fused node needs one subgraph, but it has {len(bodies)}")
        first = len(self.nodes)
        heads = self.read_graph(bodies[0], inputs)
        last = heads[0][0]
        if len(heads) == 1 and last >= first:  # so that its output keeps its name
            self.nodes[last] = self.nodes[last]._replace(name=name)
        return heads

    def _check_counts(self, kind: type[Op], attrs: dict[str, str], listed: int) -> None:
        """Runs before anything is built for each of a corrupt number of inputs or outputs."""
        for key in attrs.keys() & {*_COUNTS, kind.variadic}:
            try:
                count = float(attrs[key].strip().removesuffix("L"))
            except ValueError:
                continue  # the operator words this error
            if key == kind.variadic and count > listed + 1:
                raise MXNetError(f"{key} is {attrs[key]}, but it has {listed} inputs")
            if count > listed:
                self.spare_ports -= int(min(count - listed, MOST_DECLARED_PORTS + 1))
            if self.spare_ports < 0:
                raise MXNetError(
                    f"{key} is {attrs[key]}, but a file may declare {MOST_DECLARED_PORTS} in all"
                )

    def _operator(
        self, entry: dict[str, Any], attrs: dict[str, str], inputs: list[Reference]
    ) -> Op:
        """Parses the operator; `attrs` and `inputs` are brought up to date in place."""
        for_inputs = upgrades.take_input_settings(attrs)
        kind = upgrades.upgraded(entry, attrs, self.version)
        if kind.variadic:
            attrs.setdefault(kind.variadic, str(len(inputs)))
        self._check_counts(kind, attrs, len(inputs))
        op = parse_operator(kind, attrs, self.mode)
        roles = op.input_names()
        omitted = roles[len(inputs) :]
        if omitted and self.version < _LISTS_AUXILIARY_INPUTS and set(omitted) <= set(op.auxiliary):
            for role in omitted:
                inherited = {key: text for key, text in attrs.items() if is_annotation(key)}
                name = upgrades.omitted_state_name(entry, role)
                inputs += self._add(NodeRecord(None, name, inherited, []))
        if len(inputs) != len(roles):
            expected = ", ".join(roles[:20]) or "no inputs"
            raise MXNetError(f"{op} takes {expected}, but it has {len(inputs)} inputs")
        for role, key, text in for_inputs:
            source = self.nodes[inputs[roles.index(role)][0]] if role in roles else None
            if source is not None and source.op is None:
                source.attrs[f"__{key}__"] = text
            else:
                attrs[f"__{role}_{key}__"] = text
        return op


def _references(listed: Any, key: str, placed: _Placed) -> list[Reference]:
    if not isinstance(listed, list):
        raise MXNetError(f'"{key}" must be a list of [node, output] references')
    for item in listed:
        if not isinstance(item, list) or list(map(type, item)) not in ([int] * 2, [int] * 3):
            raise MXNetError(f'{reprlib.repr(item)} in "{key}" is not a [node, output] reference')
        if not 0 <= item[0] < len(placed):
            raise MXNetError(f'{item} in "{key}" does not refer to an earlier node')
        if not 0 <= item[1] < len(placed[item[0]]):
            raise MXNetError(f'{item} in "{key}" refers to an output that its node does not have')
    return [placed[item[0]][item[1]] for item in listed]
