"""MXNet's graph files. Every generation is read; what is written is the form of 1.9.1."""

import itertools
import json
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import remx.ops  # noqa: F401  (registers the operators)
from remx.core.errors import MXNetError, located
from remx.graph.op import Mode, Op, find_op

VERSION = 10901
# Settings for optimizers and executors, which files keep between double underscores.
RESERVED_KEYS = ("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage")

# A node's subgraphs are held among its attributes, under this key, as a JSON list of whole graphs.
SUBGRAPHS = "subgraphs"

# A node's position, and which of its outputs is meant.
Reference = tuple[int, int]

_UNVERSIONED = 800
_LISTS_AUXILIARY_INPUTS = 900
_ARGMAX_AXIS_IS_OPTIONAL = 905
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


def is_annotation(key: str) -> bool:
    """Keys of the form `__x__` are the user's own, and no operator reads them."""
    return key[:2] == "__" == key[-2:]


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
    try:
        # MXNet writes control characters in strings as they are.
        document = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise MXNetError(f"this is not a symbol's JSON: {error}") from None
    if not isinstance(document, dict) or not isinstance(document.get("nodes"), list):
        raise MXNetError('this JSON is not a symbol: it has no list of "nodes"')
    _check_keys(document, _GRAPH_KEYS)
    np_shape = bool(_graph_setting(document, "is_np_shape", 0))
    reader = _Reader(_graph_setting(document, "mxnet_version", _UNVERSIONED), np_shape)
    for position, entry in enumerate(document["nodes"]):
        try:
            reader.read_node(entry)
        except MXNetError as error:
            name = f" ({entry['name']!r})" if isinstance(entry, dict) and "name" in entry else ""
            raise located(error, f"node {position}{name} of the symbol") from None
    heads = reader.references(document.get("heads"), "heads")
    if not heads:
        raise MXNetError('the symbol has no outputs: "heads" is empty')
    return GraphRecord(reader.nodes, heads, np_shape)


def _output_count(node: NodeRecord) -> int:
    return 1 if node.op is None else len(node.op.output_names()) - len(node.op.updates())


def _check_keys(entry: Mapping[str, Any], allowed: set[str]) -> None:
    if not allowed.issuperset(entry):
        raise MXNetError(f"a symbol's JSON has no key {min(set(entry) - allowed)!r}")


def _graph_setting(document: Mapping[str, Any], key: str, default: int) -> int:
    settings = document.get("attrs", {})
    match settings.get(key, ["int", default]) if isinstance(settings, dict) else None:
        case [str(), int(number)]:
            return number
    raise MXNetError(f'the symbol\'s "attrs" must give {key} as ["int", a number]')


class _Reader:
    def __init__(self, version: int, np_shape: bool) -> None:
        self.version, self.mode = version, Mode(np_shape=np_shape)
        self.nodes: list[NodeRecord] = []
        # Where each of the file's nodes went; variables that old files omit come in between.
        self.positions: list[int] = []

    def read_node(self, entry: Any) -> None:
        if not isinstance(entry, dict):
            raise MXNetError(f"it must be an object, not {entry!r}")
        _check_keys(entry, _NODE_KEYS)
        title, name = entry.get("op"), entry.get("name")
        if not isinstance(title, str) or not isinstance(name, str):
            raise MXNetError('"op" and "name" must be strings')
        if title.startswith("_sg_"):
            raise MXNetError(
                f"{title} is a node fused by MXNet's MKL-DNN backend, which remx cannot load; "
                "use the model as it was saved before optimize_for or quantization"
            )
        attrs, inputs = _attributes(entry), self.references(entry.get("inputs"), "inputs")
        if bodies := entry.get(SUBGRAPHS):
            if not isinstance(bodies, list) or not all(isinstance(x, dict) for x in bodies):
                raise MXNetError(f'"{SUBGRAPHS}" must be a list of graphs')
            about = {"mxnet_version": self.version, "is_np_shape": int(self.mode.np_shape)}
            settings = {key: ["int", number] for key, number in about.items()}
            attrs[SUBGRAPHS] = json.dumps([body | {"attrs": settings} for body in bodies])
        if title == "null" and inputs:
            raise MXNetError("a variable cannot have inputs")
        op = None if title == "null" else self._operator(find_op(title), name, attrs, inputs)
        self.positions.append(len(self.nodes))
        self.nodes.append(NodeRecord(op, name, attrs, inputs))

    def references(self, listed: Any, key: str) -> list[Reference]:
        if not isinstance(listed, list):
            raise MXNetError(f'"{key}" must be a list of [node, output] references')
        return [self._reference(item, key) for item in listed]

    def _reference(self, item: Any, key: str) -> Reference:
        if not isinstance(item, list) or list(map(type, item)) not in ([int] * 2, [int] * 3):
            raise MXNetError(f'{item!r} in "{key}" is not a [node, output] reference')
        if not 0 <= item[0] < len(self.positions):
            raise MXNetError(f'{item} in "{key}" does not refer to an earlier node')
        position = self.positions[item[0]]
        if item[1] and not 0 < item[1] < _output_count(self.nodes[position]):
            name = self.nodes[position].name
            raise MXNetError(f'{item} in "{key}" refers to an output that {name!r} does not have')
        return position, item[1]

    def _operator(
        self, kind: type[Op], name: str, attrs: dict[str, str], inputs: list[Reference]
    ) -> Op:
        """Parses the operator; `attrs` and `inputs` are brought up to date in place."""
        for_inputs = _take_input_settings(attrs)
        old_extremum = self.version < _ARGMAX_AXIS_IS_OPTIONAL and kind.title() in _EXTREMA
        if old_extremum and attrs.get("axis") == "-1":
            del attrs["axis"]
        if kind.variadic:
            count = attrs.setdefault(kind.variadic, str(len(inputs))).strip()
            # Checked before anything is built for each of a corrupt number of inputs.
            if count.isdecimal() and (len(count) > 9 or int(count) > len(inputs) + 1):
                raise MXNetError(f"{kind.variadic} is {count}, but it has {len(inputs)} inputs")
        op = parse_operator(kind, attrs, self.mode)
        roles = op.input_names()
        omitted = roles[len(inputs) :]
        if self.version < _LISTS_AUXILIARY_INPUTS and set(omitted) <= set(op.auxiliary):
            for role in omitted:
                inputs.append((len(self.nodes), 0))
                inherited = {key: text for key, text in attrs.items() if is_annotation(key)}
                self.nodes.append(NodeRecord(None, f"{name}_{role}", inherited, []))
        if len(inputs) != len(roles):
            expected = ", ".join(roles) or "no inputs"
            raise MXNetError(f"{op} takes {expected}, but it has {len(inputs)} inputs")
        for role, key, text in for_inputs:
            source = self.nodes[inputs[roles.index(role)][0]] if role in roles else None
            if source is not None and source.op is None:
                source.attrs[f"__{key}__"] = text
            else:
                attrs[f"__{role}_{key}__"] = text
        return op


_EXTREMA = ("argmax", "argmin")


def _attributes(entry: Mapping[str, Any]) -> dict[str, str]:
    attrs = {}
    for section in ("param", "attr", "attrs"):
        given = entry.get(section, {})
        if not isinstance(given, dict):
            raise MXNetError(f'"{section}" must be an object')
        for key, text in given.items():
            if not isinstance(text, str):
                raise MXNetError(f"the attribute {key} must be a string, not {text!r}")
            attrs[f"__{key}__" if key in RESERVED_KEYS else key] = text
    return attrs


def _take_input_settings(attrs: dict[str, str]) -> list[tuple[str, str, str]]:
    """Removes old keys such as `weight_lr_mult`, and gives each as (input, key, value)."""
    return [
        (name.removesuffix(f"_{key}"), key, attrs.pop(name))
        for name in [name for name in attrs if name.endswith(RESERVED_KEYS)]
        for key in RESERVED_KEYS
        if name.endswith(f"_{key}")
    ]
