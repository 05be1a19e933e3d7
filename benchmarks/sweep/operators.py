"""The operators that MXNet's libraries and examples use most, each at a realistic size."""

from collections.abc import Callable
from typing import Any

import numpy as np

import mxnet as mx
from mxnet import nd

MAPS, CHANNELS, TOKENS = (16, 64, 56, 56), (1, 64, 1, 1), (16, 128, 768)
LOGITS, IMAGE, SMALL_MAPS = (256, 10000), (480, 640, 3), (2, 256, 38, 50)

# The function, then its arguments: a shape for positive numbers with a gradient, or an array.
CASES: dict[str, tuple[Any, ...]] = {}
_random = np.random.RandomState(0)


def _indices(limit: int, *shape: int) -> np.ndarray:
    return _random.randint(limit, size=shape).astype(np.float32)


def _boxes(count: int, extent: float) -> np.ndarray:
    corners = _random.uniform(0, 0.7 * extent, (count, 2))
    return np.hstack([corners, corners + _random.uniform(0.1, 0.3, (count, 2)) * extent])


def add(names: str, *arguments: Any, **attributes: Any) -> None:
    for name in names.split():

        def call(*arrays: Any, name: str = name) -> Any:
            function: Any = nd
            for part in name.split("."):
                function = getattr(function, part)
            return function(*arrays, **attributes)

        CASES[name] = (call, *arguments)


_ROIS = np.hstack([_indices(2, 128, 1), _boxes(128, 600)])
_DETECTIONS = np.hstack([_indices(20, 5000, 1), _random.rand(5000, 1), _boxes(5000, 1)])

# fmt: off
add("log relu sqrt sigmoid tanh square exp abs sign floor cos sin gammaln ones_like zeros_like "
    "identity BlockGrad stop_gradient Flatten random.uniform_like", MAPS)
add("broadcast_mul broadcast_div broadcast_add broadcast_sub broadcast_equal broadcast_mod "
    "broadcast_greater broadcast_greater_equal broadcast_lesser broadcast_lesser_equal "
    "broadcast_minimum broadcast_maximum", MAPS, CHANNELS)
add("elemwise_add maximum minimum power greater reshape_like concat stack", MAPS, MAPS)
add("add_n", MAPS, MAPS, MAPS)
add("zeros ones random.uniform random.normal", shape=MAPS)
add("full", shape=MAPS, val=2)
add("arange", start=0, stop=1e6)
add("eye", N=1024)
add("sum mean max min norm argmax", TOKENS, axis=-1)
add("prod", (4096, 64), axis=-1)
add("softmax log_softmax SoftmaxActivation", LOGITS)
add("slice_axis", TOKENS, axis=2, begin=256, end=512)
add("slice", MAPS, begin=(None, 8, 4, 4), end=(None, 56, 52, 52))
add("slice_like", MAPS, (16, 64, 48, 48))
add("split SliceChannel", TOKENS, num_outputs=3, axis=2)
add("reshape", MAPS, shape=(0, -1))
add("transpose", MAPS, axes=(0, 2, 3, 1))
add("swapaxes", TOKENS, dim1=0, dim2=1)
add("expand_dims", TOKENS, axis=1)
add("squeeze", (16, 1, 128, 768))
add("flip", MAPS, axis=3)
add("tile", (16, 1, 768), reps=(1, 128, 1))
add("repeat", (16, 32, 768), repeats=4, axis=1)
add("broadcast_to", CHANNELS, shape=MAPS)
add("broadcast_like", CHANNELS, MAPS)
add("broadcast_axis", (16, 1, 768), axis=1, size=128)
add("pad", MAPS, mode="reflect", pad_width=(0, 0, 0, 0, 1, 1, 1, 1))
add("cast", MAPS, dtype="float64")
add("clip", MAPS, a_min=0.7, a_max=1.2)
add("smooth_l1", MAPS, scalar=1.0)
add("where", _indices(2, *MAPS), MAPS, MAPS)
add("take", (30000, 256), _indices(30000, 16, 128))
add("Embedding", _indices(30000, 16, 128), (30000, 256), input_dim=30000, output_dim=256)
add("gather_nd", TOKENS, _indices(16, 2, 512))
add("pick", LOGITS, _indices(10000, 256))
add("one_hot", _indices(10000, 256), depth=10000)
add("topk", LOGITS, k=5)
add("argsort", (256, 1000))
add("contrib.arange_like", TOKENS, axis=1)
add("SequenceMask", (128, 16, 768), _indices(128, 16), use_sequence_length=True)
add("sample_multinomial", np.full((256, 1000), 1e-3))
add("sample_gamma", _random.uniform(1, 3, 50000), _random.uniform(1, 3, 50000))
add("dot", (512, 768), (768, 768))
add("batch_dot linalg.gemm2", (48, 128, 64), (48, 64, 128))
add("FullyConnected", (256, 1024), (1024, 1024), (1024,), num_hidden=1024)
add("Convolution", MAPS, (64, 64, 3, 3), (64,), kernel=(3, 3), num_filter=64, pad=(1, 1))
add("Pooling", MAPS, kernel=(3, 3), stride=(2, 2), pad=(1, 1))
add("BatchNorm", MAPS, (64,), (64,), np.zeros(64), np.ones(64), fix_gamma=False)
add("L2Normalization", (256, 2048))
add("LRN", MAPS, nsize=5)
add("Activation", MAPS, act_type="relu")
add("LeakyReLU Dropout", MAPS)
add("UpSampling", SMALL_MAPS, scale=2, sample_type="nearest")
add("contrib.BilinearResize2D", SMALL_MAPS, height=76, width=100)
add("contrib.AdaptiveAvgPooling2D", SMALL_MAPS, output_size=6)
add("SoftmaxOutput", LOGITS, _indices(10000, 256))
add("LinearRegressionOutput", LOGITS, _random.rand(*LOGITS))
add("ROIPooling contrib.ROIAlign", SMALL_MAPS, _ROIS, pooled_size=(7, 7), spatial_scale=1 / 16)
add("contrib.box_nms", _DETECTIONS[None], topk=400, id_index=0)
add("image.to_tensor", _indices(255, *IMAGE).astype(np.uint8))
add("image.normalize", (3, 480, 640), mean=(0.5, 0.4, 0.4), std=(0.2, 0.2, 0.2))
# fmt: on


def _array(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return nd.array(argument, dtype="uint8" if argument.dtype == np.uint8 else "float32")
    array = nd.array(np.random.RandomState(len(argument)).uniform(0.5, 1.5, argument))
    array.attach_grad()
    return array


def prepare(name: str, backward: bool) -> Callable[[], Any] | None:
    """A call that gives the first result, or None if nothing here has a gradient."""
    function, *arguments = CASES[name]
    arrays = list(map(_array, arguments))
    if backward and not any(isinstance(argument, tuple) for argument in arguments):
        return None

    def call() -> Any:
        with mx.autograd.record() if backward else mx.autograd.train_mode():
            result = function(*arrays)
        results = result if isinstance(result, list) else [result]
        if backward:
            mx.autograd.backward(results)
        nd.waitall()
        return results[0]

    return call
