"""The operators of `npx`. Most are those of `mx.nd`, with the same parameters."""

from mxnet._numpy.operators import make_function
from remx.graph.op import find_op

_OPERATORS = {
    "activation": "Activation",
    "arange_like": "_contrib_arange_like",
    "batch_flatten": "Flatten",
    "batch_norm": "BatchNorm",
    "cast": "Cast",
    "convolution": "Convolution",
    "deconvolution": "Deconvolution",
    "dropout": "Dropout",
    "embedding": "Embedding",
    "fully_connected": "FullyConnected",
    "layer_norm": "LayerNorm",
    "leaky_relu": "LeakyReLU",
    "multibox_detection": "_contrib_MultiBoxDetection",
    "multibox_prior": "_contrib_MultiBoxPrior",
    "multibox_target": "_contrib_MultiBoxTarget",
    "pooling": "Pooling",
    "rnn": "RNN",
    "roi_pooling": "ROIPooling",
    "sequence_mask": "SequenceMask",
}
_SAME_NAME = """
    batch_dot erf erfinv gamma gammaln gather_nd log_softmax one_hot pick reshape_like shape_array
    slice smooth_l1 softmax topk
"""
_OPERATORS |= {name: name for name in _SAME_NAME.split()}
_OPERATORS |= {
    name: f"_npx_{name}" for name in ("constraint_check", "nonzero", "relu", "reshape", "sigmoid")
}

__all__ = list(_OPERATORS)
globals().update({name: make_function(name, find_op(op)) for name, op in _OPERATORS.items()})
