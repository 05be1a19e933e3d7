"""A small network with each kind of layer that stays in low precision."""

import numpy as np

import mxnet as mx
from mxnet.gluon import nn


class Network(nn.HybridBlock):
    def __init__(self):
        super().__init__(prefix="net_")
        with self.name_scope():
            self.stem, self.branch = nn.HybridSequential(), nn.HybridSequential()
            self.stem.add(nn.Conv2D(16, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"))
            self.stem.add(nn.MaxPool2D())
            self.branch.add(nn.Conv2D(16, 3, padding=1, groups=16), nn.Activation("tanh"))
            self.branch.add(nn.Conv2D(16, 1), nn.BatchNorm())
            self.side, self.head = nn.Conv2D(8, 1), nn.Dense(10)

    def hybrid_forward(self, F, x):
        x = self.stem(x)
        joined = F.concat(F.Activation(self.branch(x) + x, "relu"), self.side(x))
        return self.head(F.Pooling(joined, kernel=(2, 2), stride=(2, 2), pool_type="avg"))


def network_and_data():
    rng, net = np.random.RandomState(0), Network()
    data = mx.nd.array(rng.standard_normal((8, 3, 8, 8)))
    net.initialize()
    net(data)
    for name, param in net.collect_params().items():
        low = 0.5 if name.endswith(("gamma", "var")) else -0.5
        param.set_data(rng.uniform(low, low + 1, param.shape))
    return net, data


def error(found, expected):
    found, expected = (x.astype("float32").asnumpy() for x in (found, expected))
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)
