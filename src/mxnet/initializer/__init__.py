"""Ways to give parameters their first values. Also known as `mx.init`."""

from mxnet.initializer.base import InitDesc, Initializer, alias, create, register
from mxnet.initializer.by_name import Load, Mixed
from mxnet.initializer.fixed import Bilinear, Constant, LSTMBias, One, Zero
from mxnet.initializer.recurrent import FusedRNN
from mxnet.initializer.sampled import MSRAPrelu, Normal, Orthogonal, Uniform, Xavier

__all__ = [
    "Bilinear",
    "Constant",
    "FusedRNN",
    "InitDesc",
    "Initializer",
    "LSTMBias",
    "Load",
    "MSRAPrelu",
    "Mixed",
    "Normal",
    "One",
    "Orthogonal",
    "Uniform",
    "Xavier",
    "Zero",
    "alias",
    "create",
    "register",
]
