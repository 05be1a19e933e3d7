"""The kernels whose addresses depend on the data, beside the same calls in float64."""

import numpy as np
import pytest
from compiler.ways import kernel_names

import mxnet as mx
from mxnet import nd
from remx.core.settings import settings

pytestmark = pytest.mark.needs("llvm")
random = np.random.default_rng(0)


def both_passes(function, data, dtype):
    x = nd.array(data, dtype=dtype)
    x.attach_grad()
    with mx.autograd.record():
        y = function(x)
    y.backward(nd.array(np.cos(np.arange(y.size)).reshape(y.shape), dtype=dtype))
    return y.asnumpy(), x.grad.asnumpy()


def assert_as_in_float64(function, data, tolerance=1e-5):
    data = data.astype(np.float32)
    with settings.override(accelerate=False):
        expected = both_passes(function, data, "f8")
    for found, wanted in zip(both_passes(function, data, "f4"), expected):
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("shape", "axis", "dtype", "way"),
    [
        ((400, 70), 0, "float32", "rows"),
        ((3, 90, 64), 1, "int64", "rows"),
        ((90, 70, 3), 1, "float32", "narrow"),
        ((130, 131), 1, "int32", "elements"),
        ((20000,), 0, "float32", "elements"),
    ],
)
def test_take_clips_and_its_gradient_adds_repeats(shape, axis, dtype, way, plans):
    indices = random.integers(-9, shape[axis] + 9, (7, 21)).astype(dtype)
    indices[0, :2] = np.array([-1, 1]) * (2**40 if dtype != "int32" else 2**31 - 1)
    data = random.normal(size=shape)
    data.flat[::1001] = np.nan
    assert_as_in_float64(lambda x: nd.take(x, nd.array(indices, dtype=dtype), axis=axis), data)
    gathering = "rows" if way == "narrow" else way
    assert {f"llvm:take:gather {gathering}", f"llvm:take:scatter {way}"} <= {*kernel_names(plans)}


def test_a_hybridized_embedding_takes_any_length_without_numpy(plans):
    layer = mx.gluon.nn.Embedding(50, 20)
    layer.initialize()
    layer.hybridize()
    for length in (5, 9, 11, 40_000):
        words = random.integers(3, size=(2, length))
        with mx.autograd.record():
            vectors = layer(nd.array(words))
        vectors.backward(nd.full(vectors.shape, 0.1))
        np.testing.assert_array_equal(vectors.asnumpy(), layer.weight.data().asnumpy()[words])
        counts = np.bincount(words.ravel(), minlength=50)
        np.testing.assert_allclose(layer.weight.grad().asnumpy()[:, 7], 0.1 * counts, rtol=1e-6)
    assert not any(name.startswith("numpy") for name in kernel_names(plans))


@pytest.mark.parametrize(("time", "symbols"), [(9, 5), (60, 16), (700, 90)])
def test_ctc_with_short_impossible_and_spoilt_sequences(time, symbols, plans):
    scores = random.normal(size=(time, 7, 19))
    scores[:, 0, 0] += 30  # the label's later states are then far below the range of a double
    scores[1, 1, 2], scores[:, 2, 3], scores[-1, 3] = np.nan, -np.inf, np.nan
    labels = nd.array(random.integers(1, 5, (7, symbols)))
    frames = nd.array([time, time, time, time - 1, 2, 0, 0])
    lengths = nd.array([symbols, 2, 1, 0, 3, 1, 0])
    assert_as_in_float64(lambda x: nd.CTCLoss(x, labels, frames, lengths, True, True), scores, 3e-5)
    assert "llvm:alignment:ctc" in kernel_names(plans)


@pytest.mark.parametrize(
    "options", [{}, {"id_index": 0, "background_id": 1, "topk": 70}, {"in_format": "center"}]
)
def test_suppression(options, plans):
    records = random.integers(1, 16, (3, 200, 7)) / 4  # exact in float32, with many ties
    records[..., 4:6] += records[..., 2:4] - 0.5
    records[0, ::9, 1], records[1, ::7, 3], records[2, :, 1] = np.nan, np.nan, 0
    assert_as_in_float64(lambda x: nd.contrib.box_nms(x, 0.375, 0.3, **options), records)
    assert "llvm:suppression:boxes" in kernel_names(plans)


@pytest.mark.parametrize("width", [1, 19, 64])
@pytest.mark.parametrize("transposed", [False, True])
def test_csr_products_leave_out_what_is_not_stored(width, transposed):
    matrix = (random.normal(size=(150, 90)) * (random.random((150, 90)) < 0.2)).astype("f4")
    matrix[3], matrix[:, 3] = 0, 0
    lhs = matrix.T if transposed else matrix
    factor = random.normal(size=(lhs.shape[1], width)).astype("f4")
    wanted = lhs.astype("f8") @ factor
    factor[3] = np.nan
    found = nd.dot(nd.array(matrix).tostype("csr"), nd.array(factor), transpose_a=transposed)
    np.testing.assert_allclose(found.asnumpy(), wanted, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("shape", [(300, 301), (1, 70_001), (70_000, 1)])
def test_a_large_matrix_becomes_csr(shape):
    matrix = random.choice([0, -0.0, np.nan, 1e-45, -2.5], shape, p=[0.6, 0.3, 0.01, 0.01, 0.08])
    found, (rows, columns) = nd.array(matrix).tostype("csr"), matrix.nonzero()
    np.testing.assert_array_equal(found.data.asnumpy(), matrix[rows, columns].astype("f4"))
    np.testing.assert_array_equal(found.indices.asnumpy(), columns)
    np.testing.assert_array_equal(np.diff(found.indptr.asnumpy()), (matrix != 0).sum(1))


@pytest.mark.parametrize("width", [1, 301])
def test_a_large_gradient_of_a_few_elements_is_zero_elsewhere(width):
    data, lengths = random.normal(size=(9000 // width + 40, 9, width)), np.arange(1, 10)
    nd.full(data.shape, np.nan).wait_to_read()  # its memory is used again
    last, gradient = both_passes(lambda x: nd.SequenceLast(x, nd.array(lengths), True), data, "f4")
    wanted = np.zeros(data.shape, "f4")
    wanted[lengths - 1, np.arange(9)] = np.cos(np.arange(last.size)).reshape(last.shape)
    np.testing.assert_array_equal(gradient, wanted)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint8"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((7, 5, 601), 1), ((6001, 3), 1), ((3, 9000), -1), ((40, 500), 0)]
)
def test_pick(shape, axis, dtype, plans):
    data = random.normal(size=shape)
    index = random.uniform(-3 * (dtype != "uint8"), min(shape[axis] + 3, 255), data.sum(axis).shape)
    picked, gradient = both_passes(
        lambda x: nd.pick(x, nd.array(index, dtype=dtype), axis), data, "f4"
    )
    assert "llvm:take:gather along" in kernel_names(plans)
    assert ("llvm:take:scatter along" in kernel_names(plans)) == (dtype == "float64")
    places = np.expand_dims(index.astype(dtype).astype(int).clip(0, shape[axis] - 1), axis)
    wanted = np.zeros(shape, "f4")
    np.put_along_axis(wanted, places, np.cos(np.arange(places.size)).reshape(places.shape), axis)
    np.testing.assert_array_equal(gradient, wanted)
    wanted = np.take_along_axis(data.astype("f4"), places, axis)
    np.testing.assert_array_equal(picked, wanted.squeeze(axis))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: nd.topk(x, axis=1, k=3, ret_typ="value"),
        lambda x: nd.sort(x, axis=0),
        lambda x: nd.gather_nd(x, nd.array(np.arange(9000).reshape(2, -1) % 17 - 8)),
        lambda x: nd.gather_nd(x, nd.array(np.arange(6000).reshape(3, -1) % 7)),
        lambda x: x[3, None, 2:-1:3],
        lambda x: x[..., ::-2, 1],
    ],
)
def test_gradients_of_parts_of_a_large_array(function):
    assert_as_in_float64(function, random.normal(size=(30, 90, 11)))


@pytest.mark.parametrize(("depth", "dtype"), [(3, "float32"), (21, "float64"), (130, "float16")])
def test_one_hot(depth, dtype, plans):
    indices = np.append(random.uniform(-2, depth + 2, 9000), [np.nan, np.inf, -0.5]).astype("f4")
    found = nd.one_hot(nd.array(indices), depth, on_value=5, off_value=-1, dtype=dtype)
    wanted = np.where(np.trunc(indices)[:, None] == np.arange(depth), 5, -1).astype(dtype)
    np.testing.assert_array_equal(found.asnumpy(), wanted)
    assert any(name.startswith("llvm:loop") for name in kernel_names(plans))


@pytest.mark.parametrize("channels", [1, 3, 11, 32])
@pytest.mark.parametrize("by_grid", [False, True])
def test_bilinear_sampling(channels, by_grid, plans):
    maps = random.normal(size=(3, channels, 9, 17)).astype("f4")
    grid = random.integers(-48, 48, (3, 2, 60, 70)).astype("f4") / 32  # often just on a cell
    maps[0, 0, 4, 4], maps[1, -1, 0, 16] = np.nan, np.inf
    grid[2, 0, 0, :3] = np.nan, np.inf, -1e30

    def sample(x):
        other = nd.array(maps if by_grid else grid, dtype=x.dtype)
        return nd.BilinearSampler(*((other, x) if by_grid else (x, other)))

    assert_as_in_float64(sample, grid if by_grid else maps, 1e-4)
    ways = {"gather", "slopes" if by_grid else "scatter"}
    assert {f"llvm:bilinear:{way}" for way in ways} <= set(kernel_names(plans))


@pytest.mark.parametrize("shape", [(70_001,), (301, 257), (150, 130, 5)])
def test_a_large_mask_selects_and_spreads(shape):
    data, mask = random.normal(size=shape).astype("f4"), random.random(shape[:2]) < 0.4
    x = mx.np.array(data)
    x.attach_grad()
    with mx.autograd.record():
        chosen = x[mx.np.array(mask, dtype=bool)]
    chosen.backward(chosen.detach())
    np.testing.assert_array_equal(chosen.asnumpy(), data[mask])
    data[~mask] = 0
    np.testing.assert_array_equal(x.grad.asnumpy(), data)
    assert not x[mx.np.zeros(mask.shape, bool)].size
    data.flat[[0, -1]] = np.nan, -0.0
    np.testing.assert_array_equal(mx.npx.nonzero(mx.np.array(data)).asnumpy(), np.argwhere(data))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
@pytest.mark.parametrize(
    ("bins", "ends"), [(1, (0, 1)), (10, (0, 1)), (333, (-7.3, 20.1)), (4, (2, 2))]
)
def test_a_histogram_puts_values_at_its_edges_where_numpy_does(bins, ends, dtype):
    edges = np.histogram_bin_edges([], bins, ends).astype(dtype)
    values = [edges, random.normal(size=20_001) * 5]
    if dtype != "i4":
        values += [np.nextafter(edges, edges + side) for side in (-1, 1)] + [[np.nan, np.inf]]
    values = np.concatenate(values).astype(dtype)
    counts, _ = nd.histogram(nd.array(values, dtype=dtype), bins=bins, range=ends)
    np.testing.assert_array_equal(
        counts.asnumpy(), np.histogram(values.astype("f8"), bins, ends)[0]
    )


@pytest.mark.parametrize("shares", [(0.3, 0.3), (0.01, 0.9), (1, 0.02)])
def test_the_difference_of_csr_matrices_stores_what_either_does(shares):
    a, b = (np.where(random.random((40, 37)) < x, random.normal(size=(40, 37)), 0) for x in shares)
    a[:3], b[2:5], a[-1], a[7, 0] = 0, 0, 0, np.inf
    found = nd.array(a).tostype("csr") - nd.array(b).tostype("csr")
    np.testing.assert_array_equal(found.asnumpy(), a.astype("f4") - b.astype("f4"))
    np.testing.assert_array_equal(found.indices.asnumpy(), ((a != 0) | (b != 0)).nonzero()[1])


@pytest.mark.parametrize("name", ["sgd", "adam", "adagrad"])
def test_a_lazy_update_of_many_rows_leaves_the_others(name):
    start, rows = random.normal(size=(900, 37)), np.sort(random.choice(900, 200, replace=False))
    values = random.normal(size=(200, 37))

    def updated(dtype):
        weight, optimizer = (
            nd.array(start, dtype=dtype),
            mx.optimizer.create(name, learning_rate=0.1),
        )
        gradient = nd.sparse.row_sparse_array((values, rows), start.shape, dtype=dtype)
        updater = mx.optimizer.get_updater(optimizer)
        for _ in range(2):
            updater(0, gradient, weight)
        return weight.asnumpy()

    found = updated("f4")
    with settings.override(accelerate=False):
        np.testing.assert_allclose(found, updated("f8"), atol=1e-5)
    np.testing.assert_array_equal((found != start.astype("f4")).any(1).nonzero()[0], rows)


@pytest.mark.parametrize(
    "key",
    [
        np.s_[:, 2:],
        np.s_[::-1, None, :, 1],
        np.s_[..., 1::2],
        np.s_[:, [[-1, 0, 3], [3, 5, -7]]],
        np.s_[np.arange(-5000, 5000, 7)],
        np.s_[1:, [1, 1, 2]],
    ],
)
def test_a_large_selection_is_numpys(key):
    data = random.normal(size=(6000, 7, 5)).astype("f4")
    found, gradient = both_passes(lambda x: x[key], data, "f4")
    np.testing.assert_array_equal(found, data[key])
    expected = np.zeros(data.shape)
    np.add.at(expected, key, np.cos(np.arange(found.size)).reshape(data[key].shape))
    np.testing.assert_allclose(gradient, expected, atol=1e-6)


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_large_integers_are_moved_bit_for_bit(dtype):
    data = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (301, 257), dtype)
    x = nd.array(data, dtype=dtype)
    found = x.T, nd.repeat(x, 3, axis=1), nd.tile(x, (2, 1)), x[:, ::-1]
    for result, expected in zip(
        found, (data.T, data.repeat(3, 1), np.tile(data, (2, 1)), data[:, ::-1])
    ):
        np.testing.assert_array_equal(result.asnumpy(), expected)


@pytest.mark.parametrize("bounds", [(0, 1), (-0.07, 0.07), (1e7, 1e7 + 2), (5, 2), (3, 3)])
def test_many_uniform_draws_go_on_from_numpys_few(bounds):
    def drawn(count):
        mx.random.seed(5)
        return nd.random.uniform(*bounds, shape=count).asnumpy()

    many = drawn(70_001)
    np.testing.assert_array_equal(many[:60_000], drawn(60_000))
    np.testing.assert_array_equal(many, drawn(70_016)[:70_001])
