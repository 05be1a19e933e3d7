"""The networks, in Gluon. This file runs on remx and on MXNet alike."""

from typing import Any

import numpy as np

import mxnet as mx
from benchmarks.cases import ENCODER_HEADS, ENCODER_LAYERS, ENCODER_WIDTH, NETWORKS, Case
from mxnet.gluon import HybridBlock, nn
from mxnet.gluon.model_zoo import vision


class EncoderLayer(HybridBlock):
    """Self-attention and a feed-forward pair, each added to its input and then normalised."""

    def __init__(self, width: int, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width, self.heads = width, heads
        with self.name_scope():
            self.query, self.key, self.value, self.merge = (
                nn.Dense(width, flatten=False, prefix=f"{name}_")
                for name in ("query", "key", "value", "merge")
            )
            self.widen = nn.Dense(4 * width, flatten=False, prefix="widen_")
            self.narrow = nn.Dense(width, flatten=False, prefix="narrow_")
            self.gelu = nn.GELU()
            self.norm1, self.norm2 = nn.LayerNorm(prefix="norm1_"), nn.LayerNorm(prefix="norm2_")

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        def by_head(tokens: Any) -> Any:
            split = tokens.reshape((0, 0, self.heads, -1))
            return F.transpose(split, (0, 2, 1, 3)).reshape((-3, 0, 0))

        queries = by_head(self.query(x)) * (self.width / self.heads) ** -0.5
        attention = F.softmax(F.batch_dot(queries, by_head(self.key(x)), transpose_b=True))
        heads = F.batch_dot(attention, by_head(self.value(x))).reshape((-4, -1, self.heads, 0, 0))
        x = self.norm1(x + self.merge(F.transpose(heads, (0, 2, 1, 3)).reshape((0, 0, -3))))
        return self.norm2(x + self.narrow(self.gelu(self.widen(x))))


def _interleave(F: Any, maps: Any) -> Any:
    cells = maps.reshape((0, -4, -1, 4, 0, 0)).reshape((0, 0, -4, 2, 2, 0, 0))
    return F.transpose(cells, (0, 1, 4, 2, 5, 3)).reshape((0, 0, -3, -3))


def define(network: str) -> HybridBlock:
    """Uninitialised, with the same parameter names in every process."""
    if zoo_name := NETWORKS[network].zoo_name:
        return vision.get_model(zoo_name, prefix="net_")
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        if network == "bert":
            sizes = ENCODER_WIDTH, ENCODER_HEADS
            net.add(*(EncoderLayer(*sizes, prefix=f"{i}_") for i in range(ENCODER_LAYERS)))
        elif network == "conv3d":
            net.add(nn.Conv3D(45, (1, 7, 7), (1, 2, 2), (0, 3, 3), use_bias=False), nn.BatchNorm())
        else:
            net.add(nn.Conv2D(8, 5, prefix="conv_"), nn.HybridLambda(_interleave))
    return net


def load(case: Case) -> HybridBlock:
    """With its exported weights, read one at a time so that they do not count twice in memory."""
    net = define(str(case.network))
    parameters = net.collect_params()
    with np.load(case.folder / "weights.npz") as weights:
        for name in parameters:
            parameters.load_dict({name: mx.nd.array(weights[name])}, mx.cpu(), allow_missing=True)
    mx.nd.waitall()
    return net
