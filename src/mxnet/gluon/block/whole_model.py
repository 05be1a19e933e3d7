"""The `-model.json` file of `Block.save`: a record for each block, with its trace if it has one."""

import itertools
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from remx.formats.atomic import atomic_write

if TYPE_CHECKING:
    from mxnet.gluon.block.base import Block


def _key(block: "Block", numbers: Iterator[int]) -> str:
    return f"{type(block).__name__.lower()}{next(numbers)}"


def _describe(block: Any, numbers: Iterator[int]) -> dict[str, Any]:
    """The block's record under its key. It holds its children's in the same way."""
    key, record = _key(block, numbers), {"orig_name": block.name}
    if hasattr(block, "_cached_graph"):
        record["hybridized"] = block._active and bool(block._cached_graph)
    if record.get("hybridized"):
        inputs, output = block._get_graph()
        record |= {"in_format": block._in_format, "out_format": block._out_format}
        record |= {"inputs": [x.tojson() for x in inputs], "symbol": output.tojson()}
    record["children"] = {child.name: name for name, child in block._children.items()}
    for child in block._children.values():
        record |= _describe(child, numbers)
    return {key: record}


def write_model(network: "Block", path: str) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(_describe(network, itertools.count())).encode())


def hybridized_blocks(network: "Block", path: str) -> list["Block"]:
    """Those of the network's blocks that were hybridized when the file was written."""
    with open(path, encoding="utf-8") as file:
        return list(_hybridized(network, json.load(file), itertools.count()))


def _hybridized(block: "Block", outer: dict[str, Any], numbers: Iterator[int]) -> Iterator["Block"]:
    key = _key(block, numbers)
    if key not in outer or len(outer[key]["children"]) > len(block._children):
        raise ValueError(f"the saved model is another network; they differ at {block.name}")
    if outer[key].get("hybridized"):
        yield block
    for child in block._children.values():
        yield from _hybridized(child, outer[key], numbers)
