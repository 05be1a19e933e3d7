import copy
import gc
import inspect
import operator
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import nd

A, B = np.array([[1, 2, 3], [4, 2, 6]], "float32"), np.array([2, 2, 5], "float32")
SIGNS = "add sub mul truediv mod pow eq ne lt le gt ge"
FUNCTIONS = {
    **{name: name for name in ("add", "subtract", "multiply", "divide", "true_divide", "power")},
    **{name: name for name in ("maximum", "minimum", "equal", "not_equal", "greater")},
    **{name: name for name in ("greater_equal", "logical_and", "logical_or", "logical_xor")},
    "modulo": "mod",
    "lesser": "less",
    "lesser_equal": "less_equal",
}


def ours(value):
    return nd.array(value) if isinstance(value, np.ndarray) else value


@pytest.mark.parametrize(
    "function, reference",
    [(getattr(operator, name),) * 2 for name in SIGNS.split()]
    + [(getattr(nd, name), getattr(np, theirs)) for name, theirs in FUNCTIONS.items()],
)
def test_arithmetic_agrees_with_numpy(function, reference):
    for other in (B, 2, 2.5, True, np.float64(2), np.int8(3)):
        for lhs, rhs in ((A, other), (other, A)):
            result = function(ours(lhs), ours(rhs))
            assert isinstance(result, nd.NDArray) and result.dtype is np.float32
            assert_allclose(result.asnumpy(), reference(lhs, rhs).astype(float), rtol=1e-6)
    assert function(3, 2) == reference(3, 2)


@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "itruediv", "imod"])
def test_in_place_forms_write_through_views(name):
    whole, expected, sign = nd.array(A), A.copy(), getattr(operator, name)
    for other in (B, 3):
        row = whole[1]
        assert sign(row, ours(other)) is row
        sign(expected[1], other)
    assert_allclose(whole.asnumpy(), expected, rtol=1e-6)


def test_bad_operands_are_refused_and_change_nothing():
    array = nd.array(B)
    for other in (B, [1], "1", None):
        with pytest.raises(TypeError):
            array += other
    with pytest.raises(TypeError):
        B + array
    for other in (nd.array(A), nd.ones(3, dtype="int32")):
        with pytest.raises(mx.MXNetError, match="broadcast_add"):
            array += other
    assert_array_equal(array.asnumpy(), B)
    assert array not in (None, "text")


def test_large_integers_stay_exact():
    assert int(nd.array([1], dtype="int64") + (2**60 + 1)) == 2**60 + 2
    assert int(nd.full(1, 2**60 + 1, dtype="int64")) == 2**60 + 1


def test_creation():
    assert nd.array(np.arange(2)).dtype is np.float32
    assert nd.array(nd.ones(1, dtype="int8")).dtype is np.int8
    assert nd.array([300, -1], dtype="uint8").asnumpy().tolist() == [44, 255]
    assert nd.zeros((0, 3)).shape == (0, 3)
    assert nd.ones((1,) * 12).ndim == 12
    assert nd.arange(1, 3, repeat=2).asnumpy().tolist() == [1, 1, 2, 2]
    assert nd.full((2, 2), [1, 2]).asnumpy().tolist() == [[1, 2], [1, 2]]
    assert_array_equal(nd.eye(2, 3, 1), np.eye(2, 3, 1))
    assert_array_equal(nd.linspace(0, 1, 4, endpoint=False), [0, 0.25, 0.5, 0.75])
    source = A.copy()
    array = nd.array(source)
    source[:] = array.asnumpy()[:] = 0
    assert_array_equal(array, A)


def test_repr():
    assert repr(nd.array([[1, 2]], mx.cpu(1))) == "\n[[1. 2.]]\n<NDArray 1x2 @cpu(1)>"


def test_python_protocols():
    assert float(nd.array([[2.5]])) == 2.5 and int(nd.array([2.5])) == 2
    assert "abc"[nd.array([1], dtype="int32")] == "b"
    assert nd.ones(1) and not nd.zeros(1) and not nd.array([])
    assert [row.asnumpy().tolist() for row in nd.array(A)] == A.tolist()
    assert np.asarray(nd.array(A), "int64").dtype == np.int64
    for convert in (float, bool, nd.NDArray.asscalar):
        with pytest.raises(ValueError):
            convert(nd.ones(2))
    with pytest.raises(TypeError):
        operator.index(nd.ones(1))


@pytest.mark.parametrize(
    "derive, shape, shared",
    [
        (lambda x: x.reshape(0, -4, 1, -1, -2), (2, 1, 3, 1), True),
        (lambda x: x.reshape(shape=(-1, 0), reverse=True), (6, 1), True),
        (lambda x: x.flatten(inplace=True), (2, 3), True),
        (lambda x: x.squeeze(inplace=True), (2, 3), True),
        (lambda x: x.expand_dims(0, inplace=True), (1, 2, 3, 1), True),
        (lambda x: x.detach(), (2, 3, 1), True),
        (lambda x: x.flatten(), (2, 3), False),
        (lambda x: nd.reshape(x, -1), (6,), False),
        (lambda x: x.T, (1, 3, 2), False),
        (lambda x: x.broadcast_to((4, 2, 0, 5)), (4, 2, 3, 5), False),
        (lambda x: x.astype("float32"), (2, 3, 1), False),
        (lambda x: x.as_in_context(mx.cpu(1)), (2, 3, 1), False),
        (lambda x: pickle.loads(pickle.dumps(x)), (2, 3, 1), False),
        (copy.deepcopy, (2, 3, 1), False),
        (nd.NDArray.copy, (2, 3, 1), False),
    ],
)
def test_what_shares_memory(derive, shape, shared):
    array = nd.ones((2, 3, 1))
    derived = derive(array)
    derived += 1
    array *= 3
    assert derived.shape == shape
    assert (array.asnumpy() == (6 if shared else 3)).all()
    assert (derived.asnumpy() == (6 if shared else 2)).all()


def test_rearranging_functions():
    source = np.arange(24.0).reshape(2, 3, 4)
    array = nd.array(source)
    assert_array_equal(nd.moveaxis(array, [0, 1], [-1, 0]), np.moveaxis(source, [0, 1], [-1, 0]))
    assert_array_equal(nd.concatenate([array, array], 1), np.concatenate([source, source], 1))
    for where in (2, (1, 3)):
        for part, expected in zip(nd.split_v2(array, where, 2), np.split(source, where, 2)):
            assert_array_equal(part, expected)
    with pytest.raises(ValueError):
        nd.split_v2(array, 3, 2)


def test_the_ways_of_calling_an_operator():
    array, out = nd.array(A), nd.zeros((2, 1))
    for result in (
        nd.sum(array, 1, True),
        nd.sum(data=array, axis="1", keepdims="True", name="total"),
        array.sum(axis=np.int64(1), keepdims=1, exclude=mx.base._Null),
        nd.sum(array, [1], True, False, out),
        out,
    ):
        assert_array_equal(result, A.sum(1, keepdims=True))
    assert_array_equal(nd.FullyConnected(array, array, None, 2, no_bias=True), A @ A.T)
    assert_array_equal(nd.add_n(array, array, array), 3 * A)
    assert list(inspect.signature(nd.clip).parameters)[:4] == ["data", "a_min", "a_max", "out"]
    assert "keepdims" in nd.sum.__doc__


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda x: nd.sum(x, axes=1), "unknown attribute axes"),
        (lambda x: nd.sum(x, 0, axis=0), "two values for axis"),
        (lambda x: nd.relu(A), "NDArray, not ndarray"),
        (lambda x: nd.concat([x, x]), "NDArray, not list"),
        (lambda x: nd.relu(x, out=A), "out must hold NDArrays"),
        (lambda x: nd.relu(x, out=nd.ones(1)), "but out is"),
        (lambda x: x.reshape(4), "6 elements"),
        (lambda x: nd.NDArray([1]), "mx.nd.array"),
    ],
)
def test_bad_calls_say_what_is_wrong(call, words):
    with pytest.raises(mx.MXNetError, match=words):
        call(nd.array(A))


def test_dlpack_shares_memory_both_ways():
    array = nd.array(A)
    seen = np.from_dlpack(array)
    twin = nd.from_dlpack(array.to_dlpack_for_write())
    twin += 1
    nd.waitall()
    array *= 2
    nd.waitall()
    del array
    gc.collect()
    assert_array_equal(seen, 2 * (A + 1))
    assert_array_equal(nd.from_dlpack(nd.to_dlpack_for_read(twin[1])), seen[1])
    source = A.copy()
    nd.from_dlpack(source)[:] = 9
    nd.waitall()
    assert (source == 9).all()


def test_from_numpy_takes_over_the_memory():
    source = np.zeros(2)
    array = nd.from_numpy(source)
    array += 1
    nd.waitall()
    assert source.tolist() == [1, 1] and not source.flags.writeable and array.dtype is np.float64
    with pytest.raises(ValueError, match="contiguous"):
        nd.from_numpy(np.zeros((2, 2)).T)


def test_a_seed_repeats_random_arrays():
    def draw(seed):
        mx.random.seed(seed)
        return np.array([mx.random.uniform(shape=4), nd.random.randn(4), nd.random.randn(4)])

    assert_array_equal(draw(1), draw(1))
    assert np.unique([draw(1), draw(2)]).size == 24


def test_random_front_ends():
    mx.random.seed(0)
    assert nd.random.normal().shape == (1,)
    out = nd.zeros(4000, dtype="float64")
    assert nd.random.exponential(4, out=out) is out
    assert out.asnumpy().mean() == pytest.approx(4, rel=0.1)
    rows = nd.random.normal(nd.array([0, 9]), nd.array([1, 0]), shape=3)
    assert rows[1].asnumpy().tolist() == [9, 9, 9]
    assert set(nd.random.randint(2, 4, 50).asnumpy()) == {2, 3}
    assert nd.random.multinomial(nd.array([0, 0, 1])).asscalar() == 2
    with pytest.raises(TypeError):
        nd.random.uniform(rows, 1)
