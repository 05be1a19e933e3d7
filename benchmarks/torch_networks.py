"""The exported networks as PyTorch modules. Run with a network and a batch size, it writes ONNX."""

import ast
import json
import operator
import sys
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import fx, nn
from torch.fx.experimental.optimization import fuse
from torch.nn import functional

from benchmarks.cases import ENCODER_HEADS, ENCODER_LAYERS, Case

Weights = Mapping[str, np.ndarray]
_ATTRIBUTES = {"gamma": "weight", "beta": "bias"}


def _filled(module: nn.Module, weights: Weights, prefix: str) -> nn.Module:
    for suffix in ("weight", "bias", "gamma", "beta", "running_mean", "running_var"):
        if prefix + suffix in weights:
            value = torch.from_numpy(weights[prefix + suffix])
            getattr(module, _ATTRIBUTES.get(suffix, suffix)).data = value
    return module


def _linear(weights: Weights, prefix: str) -> nn.Module:
    outputs, inputs = weights[prefix + "weight"].shape
    return _filled(nn.utils.skip_init(nn.Linear, inputs, outputs), weights, prefix)


class EncoderLayer(nn.Module):
    def __init__(self, weights: Weights, prefix: str) -> None:
        super().__init__()
        for name in ("query", "key", "value", "merge", "widen", "narrow"):
            setattr(self, name, _linear(weights, f"{prefix}{name}_"))
        for name in ("norm1", "norm2"):
            norm = nn.LayerNorm(self.query.in_features)
            setattr(self, name, _filled(norm, weights, f"{prefix}{name}_"))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = (self.query(x), self.key(x), self.value(x))
        by_head = (part.unflatten(2, (ENCODER_HEADS, -1)).transpose(1, 2) for part in parts)
        heads = functional.scaled_dot_product_attention(*by_head)
        x = self.norm1(x + self.merge(heads.transpose(1, 2).flatten(2)))
        return self.norm2(x + self.narrow(functional.gelu(self.widen(x))))


def _layer(
    op: str, attrs: Mapping[str, Any], weights: Weights, prefix: str, rank: int
) -> nn.Module:
    """The module for an operator with one input besides its parameters."""
    if op == "Convolution":
        outputs, inputs, *kernel = weights[prefix + "weight"].shape
        groups, has_bias = attrs["num_group"], prefix + "bias" in weights
        geometry = (attrs["stride"], attrs["pad"], attrs["dilate"])
        kind = getattr(nn, f"Conv{rank}d")
        return _filled(
            kind(inputs * groups, outputs, kernel, *geometry, groups, has_bias), weights, prefix
        )
    if op == "BatchNorm":
        norm = getattr(nn, f"BatchNorm{rank}d")(len(weights[prefix + "gamma"]), attrs["eps"])
        _filled(norm, weights, prefix)
        if attrs["fix_gamma"]:
            norm.weight.data = torch.ones_like(norm.weight)
        return norm
    if op == "FullyConnected":
        return nn.Sequential(nn.Flatten(), _linear(weights, prefix))
    if op == "Pooling" and attrs["global_pool"] and attrs["pool_type"] == "avg":
        return nn.AdaptiveAvgPool2d(1)
    if op == "Pooling":
        kind = {"max": nn.MaxPool2d, "avg": nn.AvgPool2d}[attrs["pool_type"]]
        rounds_up = attrs["pooling_convention"] == "full"
        return kind(attrs["kernel"], attrs["stride"], attrs["pad"], ceil_mode=rounds_up)
    if op == "Activation" and attrs["act_type"] == "relu":
        return nn.ReLU()
    if op == "clip" and (attrs["a_min"], attrs["a_max"]) == (0, 6):
        return nn.ReLU6()
    if op == "Dropout":
        return nn.Dropout(attrs["p"])
    if op == "Flatten":
        return nn.Flatten()
    raise NotImplementedError(f"no translation for {op} with {attrs}")


def _parsed(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except ValueError:
        return text


def translate(symbol: Mapping[str, Any], weights: Weights, rank: int) -> fx.GraphModule:
    """Symbol JSON as modules, working in place where torchvision's models do."""
    nodes, graph, modules = symbol["nodes"], fx.Graph(), {}
    readers = Counter(entry[0] for node in nodes for entry in node["inputs"])
    values = {
        i: graph.placeholder("data") for i, node in enumerate(nodes) if node["name"] == "data"
    }
    for index, node in enumerate(nodes):
        op, sources = node["op"], [entry[0] for entry in node["inputs"]]
        if op == "null":
            continue
        inputs = tuple(values[i] for i in sources if i in values)
        attrs = {key: _parsed(text) for key, text in node.get("attrs", {}).items()}
        if op == "Concat":
            values[index] = graph.call_function(torch.cat, (inputs, attrs["dim"]))
        elif op == "elemwise_add":
            inputs = inputs if readers[sources[0]] == 1 else inputs[::-1]
            if min(readers[i] for i in sources) == 1:
                values[index] = graph.call_method("add_", inputs)
            else:
                values[index] = graph.call_function(operator.add, inputs)
        else:
            first_parameter = nodes[sources[1]]["name"] if sources[1:] else ""
            prefix = first_parameter.rpartition("_")[0] + "_"
            layer = modules[f"layer{index}"] = _layer(op, attrs, weights, prefix, rank)
            if isinstance(layer, (nn.ReLU, nn.ReLU6)):
                layer.inplace = readers[sources[0]] == 1
            values[index] = graph.call_module(f"layer{index}", inputs)
    graph.output(values[symbol["heads"][0][0]])
    return fx.GraphModule(modules, graph)


def load(case: Case) -> nn.Module:
    """For inference, BatchNorm is folded into the convolution before it."""
    with np.load(case.folder / "weights.npz") as file:
        weights = dict(file)
    # These two are written out, because PyTorch has operators for what Gluon spells in reshapes.
    if case.network == "bert":
        net = nn.Sequential(*(EncoderLayer(weights, f"net_{i}_") for i in range(ENCODER_LAYERS)))
    elif case.network == "subpixel":
        net = nn.Sequential(_filled(nn.Conv2d(3, 8, 5), weights, "net_conv_"), nn.PixelShuffle(2))
    else:
        symbol = json.loads((case.folder / "symbol.json").read_text())
        net = translate(symbol, weights, rank=case.data().ndim - 2)
        if not case.training:
            net = fuse(net.eval(), inplace=True, no_trace=True)
    return net.train(case.training)


def write_onnx(case: Case) -> None:
    inputs, partial = (torch.from_numpy(case.data()),), case.onnx_file.with_suffix(".partial")
    program = torch.onnx.export(load(case), inputs, dynamo=True, optimize=True, opset_version=20)
    program.save(partial, external_data=False)
    partial.replace(case.onnx_file)


if __name__ == "__main__":
    write_onnx(Case(sys.argv[1], int(sys.argv[2])))
