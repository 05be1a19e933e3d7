"""The operators that MXNet's libraries and examples use most, each at a realistic size."""

import tempfile
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

import mxnet as mx
from mxnet import nd


class Case(NamedTuple):
    function: Callable[..., Any]
    # A shape for positive numbers with a gradient, or a function that makes a constant array.
    arguments: tuple[Any, ...]


def _random(shape: tuple[int, ...]) -> np.random.RandomState:
    return np.random.RandomState(len(shape))


@lru_cache(8)
def _numbers(low: float, high: float, shape: tuple[int, ...]) -> np.ndarray:
    return _random(shape).uniform(low, high, shape).astype(np.float32)


def _uniform(low: float, high: float, *shape: int) -> Callable[[], Any]:
    return lambda: nd.array(_numbers(low, high, shape))


def _indices(limit: int, *shape: int, first: int = 0, dtype: str = "float32") -> Callable[[], Any]:
    return lambda: nd.array(_random(shape).randint(first, limit, shape), dtype=dtype)


def _boxes(count: int, extent: float, classes: int, scored: bool) -> Any:
    """Rows of a class, perhaps a score, and four corners."""
    random = np.random.RandomState(0)
    corners = random.uniform(0, 0.7 * extent, (count, 2))
    sizes = random.uniform(0.1, 0.3, (count, 2)) * extent
    labels = [random.randint(classes, size=(count, 1)), random.rand(count, int(scored))]
    return nd.array(np.hstack([*labels, corners, corners + sizes]))


def _csr(rows: int, columns: int, stored: int) -> Any:
    band = columns // stored
    indices = np.random.RandomState(0).randint(band, size=(rows, stored)) + np.arange(stored) * band
    parts = np.full(indices.size, 0.5, np.float32), indices.ravel(), np.arange(rows + 1) * stored
    return nd.sparse.csr_matrix(parts, shape=(rows, columns))


def _libsvm_batches(rows: int, columns: int, stored: int) -> Any:
    indices = _csr(rows, columns, stored).indices.asnumpy().reshape(rows, stored)
    values = _numbers(0, 1, indices.shape)
    lines = (" ".join(map("{}:{:.4f}".format, *row)) for row in zip(indices, values))
    file = tempfile.NamedTemporaryFile("w")  # noqa: SIM115
    file.writelines(f"{number % 2} {line}\n" for number, line in enumerate(lines))
    file.flush()
    batches = mx.io.LibSVMIter(data_libsvm=file.name, data_shape=(columns,), batch_size=rows // 20)
    batches.file = file  # which is deleted with it
    return batches


def _epoch(batches: Any) -> Any:
    batches.reset()
    return [batch.data[0].data for batch in batches][-1]


def _call(path: str, attributes: dict[str, Any], *arrays: Any) -> Any:
    function: Any = nd
    for part in path.split("."):
        function = getattr(function, part)
    return function(*arrays, **attributes)


def cases(scale: float = 1) -> dict[str, Case]:
    """By name: the operator's, and after a slash that of a variant. `scale` multiplies dimensions."""
    found = {}

    def add(names: str, *arguments: Any, **attributes: Any) -> None:
        for name in names.split():
            found[name] = Case(partial(_call, name.partition("/")[0], attributes), arguments)

    def scaled(*sizes: int) -> tuple[int, ...]:
        return tuple(size if size == 1 else max(round(size * scale), 2) for size in sizes)

    maps, tokens, logits = scaled(16, 64, 56, 56), scaled(16, 128, 768), scaled(256, 10000)
    (images, channels, side, _), (batch, steps, width), (rows, classes) = maps, tokens, logits
    planes, image, heads = scaled(2, 256, 38, 50), scaled(480, 640), scaled(48, 128, 64)
    words, features, units, boxes, draws, symbols = scaled(30000, 256, 1024, 5000, 50000, 40)
    biases, table, text = (1, channels, 1, 1), (words, features), _indices(words, batch, steps)
    embedding = {"input_dim": words, "output_dim": features}
    regions = partial(_boxes, steps, 12 * planes[3], 2, False)
    examples = partial(_csr, units, words, symbols)

    def definite() -> Any:
        return nd.array(np.tile(np.eye(symbols) + 0.1, (rows, 1, 1)))

    def anchors() -> Any:
        return _boxes(boxes, 1, 1, False)[:, 1:].reshape((1, boxes, 4))

    def truths() -> Any:
        return _boxes(batch * symbols, 1, 20, False).reshape((batch, symbols, 5))

    # fmt: off
    add("log relu sqrt sigmoid tanh square exp abs sign floor cos sin gammaln ones_like zeros_like "
        "identity BlockGrad stop_gradient Flatten random.uniform_like log1p expm1 erf reciprocal "
        "gamma arctan log2 cbrt", maps)
    add("erfinv", _uniform(-0.9, 0.9, *tokens))
    add("broadcast_mul broadcast_div broadcast_add broadcast_sub broadcast_equal broadcast_mod "
        "broadcast_greater broadcast_greater_equal broadcast_lesser broadcast_lesser_equal "
        "broadcast_minimum broadcast_maximum broadcast_logical_and", maps, biases)
    add("elemwise_add maximum minimum power greater reshape_like concat stack", maps, maps)
    add("add_n", maps, maps, maps)
    add("zeros ones random.uniform random.normal", shape=maps)
    add("full", shape=maps, val=2)
    add("arange", start=0, stop=units * units)
    add("eye", N=units)
    add("sum mean max min norm argmax", tokens, axis=-1)
    add("argmax/channels", maps, axis=1)
    add("sum/rows max/rows argmin/rows cumsum/rows", logits, axis=0)
    add("cumsum", tokens, axis=2)
    add("softmax/channels", maps, axis=1)
    add("softmax/heads", (heads[0], steps, steps))
    add("softmax/short norm/short argmax/short", (4 * draws, 2), axis=1)
    add("prod", scaled(4096, 64), axis=-1)
    add("softmax log_softmax SoftmaxActivation", logits)
    add("slice_axis", tokens, axis=2, begin=width // 3, end=2 * width // 3)
    add("slice", maps, begin=(None, 1, 1, 1), end=(None, -1, -1, -1))
    add("slice_like", maps, scaled(16, 64, 48, 48))
    add("split SliceChannel", (batch, steps, 3 * features), num_outputs=3, axis=2)
    add("reshape", maps, shape=(0, -1))
    add("transpose", maps, axes=(0, 2, 3, 1))
    add("swapaxes", tokens, dim1=0, dim2=1)
    add("expand_dims", tokens, axis=1)
    add("squeeze", (batch, 1, steps, width))
    add("flip", maps, axis=3)
    add("tile", (batch, 1, width), reps=(1, steps, 1))
    add("repeat", scaled(16, 32, 768), repeats=4, axis=1)
    add("broadcast_to", biases, shape=maps)
    add("broadcast_like", biases, maps)
    add("broadcast_axis", (batch, 1, width), axis=1, size=steps)
    add("pad", maps, mode="reflect", pad_width=(0, 0, 0, 0, 1, 1, 1, 1))
    add("cast", maps, dtype="float64")
    add("clip", maps, a_min=0.7, a_max=1.2)
    add("smooth_l1", maps, scalar=1.0)
    add("where", _indices(2, *maps), maps, maps)
    add("take", table, text)
    add("take/narrow", (words, 8), _indices(words, draws))
    add("take/columns", logits, _indices(classes, units), axis=1)
    add("Embedding", text, table, **embedding)
    add("Embedding/sparse", text, table, sparse_grad=True, **embedding)
    add("gather_nd", tokens, _indices(batch, 2, 2 * rows))
    add("pick", logits, _indices(classes, rows))
    add("pick/pixels", maps, _indices(channels, images, side, side), axis=1)
    add("one_hot", _indices(classes, rows), depth=classes)
    add("topk", logits, k=5)
    add("argsort", (rows, units))
    add("argsort/short", (boxes, symbols), is_ascend=False)
    add("argsort/vector", (units * steps,))
    add("sort", _uniform(0, 1, rows, units))
    add("random.shuffle", _uniform(0, 1, *table))
    add("scatter_nd", (2 * rows, width), _indices(batch, 2, 2 * rows), shape=tokens)
    add("diag", (units, units))
    add("depth_to_space", (images, 4 * channels, side // 2, side // 2), block_size=2)
    add("contrib.boolean_mask", table, _indices(2, words))
    add("cast_storage", lambda: _csr(units, units, symbols).tostype("default"), stype="csr")
    add("contrib.arange_like", tokens, axis=1)
    add("SequenceMask SequenceLast SequenceReverse", (steps, batch, width),
        _indices(steps, batch, first=1), use_sequence_length=True)
    add("sample_multinomial", _uniform(1 / units, 1 / units, rows, units))
    add("sample_multinomial/many", _uniform(1 / steps, 1 / steps, rows, steps), shape=symbols)
    add("sample_gamma sample_normal", _uniform(1, 3, draws), _uniform(1, 3, draws))
    add("random.poisson", lam=4, shape=(draws,))
    add("random.randint", low=0, high=words, shape=logits)
    add("dot", (2 * rows, width), (width, width))
    add("dot/sparse", examples, (words, channels))
    add("dot/sparse_vector", examples, (words, 1))
    add("dot/sparse_transposed", examples, (units, channels), transpose_a=True)
    add("batch_dot linalg.gemm2", heads, (heads[0], heads[2], heads[1]))
    add("linalg.syrk", heads)
    add("linalg.potrf", definite)
    add("linalg.trsm linalg.trmm", definite, (rows, symbols, symbols))
    add("contrib.interleaved_matmul_selfatt_qk", (steps, batch, 12 * channels), heads=4)
    add("FullyConnected", (rows, units), (units, units), (units,), num_hidden=units)
    add("Convolution", maps, (channels, channels, 3, 3), (channels,), kernel=(3, 3),
        num_filter=channels, pad=(1, 1))
    add("Pooling", maps, kernel=(3, 3), stride=(2, 2), pad=(1, 1))
    add("FullyConnected/row", (1, units), (units, units), (units,), num_hidden=units)
    add("FullyConnected/column", (boxes, units), (1, units), (1,), num_hidden=1)
    add("FullyConnected/long", (4, 4 * draws), (4, 4 * draws), (4,), num_hidden=4)
    add("batch_dot/row", (rows, 1, steps), (rows, steps, channels))
    add("batch_dot/column", (rows, steps, channels), (rows, channels, 1))
    small = scaled(4, 64, 28, 28)
    photos = (small[0], 3, *scaled(224, 224))
    square: dict[str, Any] = {"kernel": (3, 3), "num_filter": channels, "no_bias": True}
    add("Convolution/float64", small, (channels, channels, 3, 3), (channels,),
        **square | {"no_bias": False})
    add("Convolution/dilated", small, (channels, channels, 3, 3), dilate=(2, 2), pad=(2, 2), **square)
    add("Convolution/grouped", (small[0], 4 * channels, *small[2:]), (4 * channels, 4, 3, 3),
        **square | {"num_filter": 4 * channels, "num_group": channels})
    add("Convolution/depthwise", small, (channels, 1, 51, 51),
        **square | {"kernel": (51, 51), "pad": (25, 25), "num_group": channels})
    add("Convolution/text", (batch, 1, symbols, features), (channels, 1, 3, features),
        **square | {"kernel": (3, features)})
    add("Convolution/video", (1, images, batch, *small[2:]), (channels, images, 3, 3, 3),
        **square | {"kernel": (3, 3, 3), "pad": (1, 1, 1)})
    add("Deconvolution", small, (channels, channels, 3, 3), **square)
    add("Deconvolution/strided", small, (channels, 3, 4, 4),
        **square | {"kernel": (4, 4), "stride": (2, 2), "num_filter": 3})
    add("Pooling/average", maps, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="avg")
    add("Pooling/photos", photos, kernel=(2, 2), stride=(2, 2))
    add("Pooling/wide", photos, kernel=(15, 15), stride=(3, 3), pool_type="avg")
    add("BatchNorm", maps, (channels,), (channels,), _uniform(0, 0, channels),
        _uniform(1, 1, channels), fix_gamma=False)
    add("LayerNorm", tokens, (width,), (width,))
    add("InstanceNorm", maps, (channels,), (channels,))
    add("GroupNorm", maps, (1,), (1,), num_groups=1)
    add("L2Normalization", scaled(256, 2048))
    add("LRN", maps, nsize=5)
    add("Activation", maps, act_type="relu")
    add("Activation/softrelu", maps, act_type="softrelu")
    add("LeakyReLU Dropout", maps)
    add("LeakyReLU/gelu", tokens, act_type="gelu")
    add("BilinearSampler", planes, _uniform(-1, 1, planes[0], 2, *planes[2:]))
    add("BilinearSampler/photos", photos, _uniform(-1, 1, photos[0], 2, *photos[2:]))
    add("UpSampling", planes, scale=2, sample_type="nearest")
    add("contrib.BilinearResize2D", planes, height=2 * planes[2], width=2 * planes[3])
    add("contrib.AdaptiveAvgPooling2D", planes, output_size=min(6, planes[2]))
    add("SoftmaxOutput", logits, _indices(classes, rows))
    add("LinearRegressionOutput", logits, _uniform(0, 1, *logits))
    add("CTCLoss", (steps, 2 * images, symbols), _indices(symbols, 2 * images, side // 2, first=1))
    add("CTCLoss/words", (side, images, boxes), _indices(boxes, images, images, first=1))
    add("ROIPooling contrib.ROIAlign", planes, regions, pooled_size=(7, 7), spatial_scale=1 / 16)
    add("contrib.box_nms", partial(_boxes, boxes, 1, 20, True), topk=10 * symbols, id_index=0)
    add("contrib.box_nms/batch", lambda: _boxes(batch * units, 1, 20, True).reshape((batch, -1, 6)),
        topk=steps, id_index=0)
    add("contrib.box_nms/all", partial(_boxes, units, 1, 1, True))
    add("contrib.box_iou", anchors, lambda: truths()[0, :, 1:])
    add("contrib.MultiBoxPrior", _uniform(0, 1, *planes), sizes=(0.2, 0.3), ratios=(1, 2, 0.5))
    add("contrib.MultiBoxTarget", anchors, truths, _uniform(0, 1, batch, 21, boxes),
        negative_mining_ratio=3)
    add("contrib.MultiBoxDetection", _uniform(0, 0.1, batch, 21, boxes),
        _uniform(-1, 1, batch, 4 * boxes), anchors, nms_topk=10 * symbols)
    add("image.resize", _indices(255, *image, 3, dtype="uint8"), size=scaled(224, 224))
    add("image.flip_left_right", _indices(255, *image, 3, dtype="uint8"))
    add("image.to_tensor", _indices(255, *image, 3, dtype="uint8"))
    add("image.normalize", (3, *image), mean=(0.5, 0.4, 0.4), std=(0.2, 0.2, 0.2))
    # fmt: on
    layers = [(width, features), (features,), (features, steps), (steps,), (steps, 10), (10,)]
    examples_and_labels = _uniform(0, 1, channels, width), _indices(10, channels)
    found["mlp"] = Case(_dense_layers, (*examples_and_labels, *layers))
    found["mlp/step"] = Case(_training_step, (partial(_perceptron, layers), *examples_and_labels))
    found["LibSVMIter"] = Case(_epoch, (partial(_libsvm_batches, 20 * rows, words, symbols),))
    return found


def _dense_layers(data: Any, labels: Any, *weights: Any) -> Any:
    """The loss of a multilayer perceptron, written with single operators."""
    for weight, bias in zip(weights[::2], weights[1::2]):
        data = nd.relu(nd.dot(data, weight) / len(weight) + bias)
    return -nd.pick(nd.log_softmax(data), labels).mean()


def _perceptron(shapes: list[tuple[int, ...]]) -> tuple[list[Any], Any]:
    weights = [mx.gluon.Parameter(f"w{i}", shape=shape) for i, shape in enumerate(shapes)]
    for weight in weights:
        weight.initialize()
        weight.set_data(_uniform(0.5, 1.5, *weight.shape)())
    return weights, mx.gluon.Trainer(weights, "sgd", {"learning_rate": 0.01, "momentum": 0.9})


def _training_step(model: tuple[list[Any], Any], data: Any, labels: Any) -> Any:
    weights, trainer = model
    with mx.autograd.record():
        loss = _dense_layers(data, labels, *[weight.data() for weight in weights])
    loss.backward()
    trainer.step(1)
    return loss


def _variable(shape: tuple[int, ...], dtype: str, stype: str | None) -> Any:
    array = _uniform(0.5, 1.5, *shape)().astype(dtype, copy=False)
    array.attach_grad(stype=stype)
    return array


def prepare(name: str, backward: bool, scale: float = 1) -> Callable[[], Any] | None:
    """A call that gives the first result, or None if nothing here has a gradient."""
    function, arguments = cases(scale)[name]
    if backward and all(map(callable, arguments)):
        return None
    stype = "row_sparse" if name.endswith(("/sparse", "/sparse_vector")) else None
    dtype = "float64" if name.endswith("/float64") else "float32"
    arrays = [x() if callable(x) else _variable(x, dtype, stype) for x in arguments]

    def call() -> Any:
        with mx.autograd.record() if backward else mx.autograd.train_mode():
            result = function(*arrays)
        results = result if isinstance(result, list) else [result]
        if backward:
            mx.autograd.backward(results)
        nd.waitall()
        return results[0]

    return call
