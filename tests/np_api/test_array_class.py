import copy
import pickle
import threading

import numpy as onp
import pytest
from numpy import s_
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import autograd, np, npx

VALUES = onp.arange(24, dtype="float32").reshape(2, 3, 4)
BASIC = [
    1, -1, (), s_[1, 2, 3], s_[:, -1], s_[::-1, 1:, ::2], s_[..., 1], s_[None, 1, None],
    s_[1, ..., None, -2:], s_[:, 2:1], s_[..., None],
]  # fmt: skip
ADVANCED = [
    [1, 0], s_[:, [2, 0], [1, 3]], s_[[[0], [1]], :, [1, 2]], VALUES % 5 == 0, [True, False],
    s_[:, VALUES[0] > 6], True, False, s_[0, True, ..., [1, 2]], s_[True, VALUES[:, :, 0] > 5],
]  # fmt: skip


def ours(key):
    if isinstance(key, tuple):
        return tuple(map(ours, key))
    return np.array(key) if isinstance(key, onp.ndarray) else key


@pytest.mark.parametrize("key", BASIC + ADVANCED, ids=lambda _: "")
def test_reading_writing_and_gradients_follow_numpy(key):
    x, expected = np.array(VALUES), VALUES[key]
    x.attach_grad()
    with autograd.record():
        part = x[ours(key)]
    part.backward(np.array(onp.asarray(expected + 1)))
    assert type(part) is type(x.grad) is np.ndarray and part.shape == expected.shape
    assert_array_equal(part.asnumpy(), expected)
    spread = onp.zeros_like(VALUES)
    spread[key] = expected + 1
    assert_array_equal(x.grad.asnumpy(), spread)
    target = np.zeros(VALUES.shape)
    target[ours(key)] = part + 1
    assert_array_equal(target.asnumpy(), spread)


@pytest.mark.parametrize("key", BASIC, ids=str)
def test_symbols_are_indexed_like_arrays(key):
    block = mx.gluon.nn.HybridLambda(lambda F, x: x[key] * 1)
    block.hybridize()
    found = block(np.array(VALUES))
    assert type(found) is np.ndarray and found.shape == VALUES[key].shape
    assert_array_equal(found.asnumpy(), VALUES[key])


def test_a_symbol_refuses_what_needs_its_values():
    x = mx.sym.var("x").as_np_ndarray()
    for attempt, error in ((len, TypeError), (list, TypeError), (lambda x: x[[0]], IndexError)):
        with pytest.raises(error):
            attempt(x)


def test_bad_keys_change_nothing():
    x = np.array(VALUES)
    for key in (2, s_[0, 0, 0, 0], np.array([True], dtype=bool), [0, 5]):
        with pytest.raises(IndexError):
            x[key] = 0
    assert x.tolist() == VALUES.tolist()


def test_views_share_memory_and_copies_do_not():
    x = np.array(VALUES)
    x[1][0] += 100
    x.as_nd_ndarray()[0, 0, 0] = -1
    assert (x.item(1, 0, 0), x.item(0)) == (112, -1)
    assert np.shares_memory(x, x[1]) and not np.shares_memory(x[0], x[1])
    for other in (x.copy(), x.flatten(), x.astype("float32"), np.array(x), copy.deepcopy(x)):
        assert type(other) is np.ndarray and not np.may_share_memory(x, other)


def test_the_dtype_defaults_to_an_arrays_own_or_float32():
    sources = ([1], onp.array([1]), onp.ones(1), np.array([1], dtype="int8"), True)
    assert [np.array(x).dtype for x in sources] == [
        "float32",
        "int64",
        "float64",
        "int8",
        "float32",
    ]
    with pytest.raises(TypeError, match="safe"):
        np.ones(1).astype("int32", casting="safe")


def test_text():
    assert repr(np.array([[1, 2], [3, 4]])) == "array([[1., 2.],\n       [3., 4.]])"
    assert repr(np.array(3, dtype="int64")) == "array(3, dtype=int64)"
    assert repr(np.zeros((0, 2))) == "array([], shape=(0, 2))"
    assert f"{np.array(0.125):.2f} {np.ones(2)}" == "0.12 [1. 1.]"


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_pickles_and_files(shape, tmp_path):
    x = np.full(shape, 7, dtype="int32")
    npx.save(tmp_path / "x", {"x": x})
    for again in (pickle.loads(pickle.dumps(x)), npx.load(tmp_path / "x")["x"]):
        assert (type(again), again.shape, again.dtype) == (np.ndarray, shape, "int32")
        assert type(again + 1) is np.ndarray and again.tolist() == x.tolist()


def test_in_place_signs_keep_the_array_and_its_dtype():
    x = alias = np.array([3, 1, 2])
    x *= x > 1
    x += np.ones(3, dtype="float64")
    x.sort()
    assert x is alias and x.dtype == "float32" and x.tolist() == [1, 3, 4]
    whole = np.array([3], dtype="int32")
    with pytest.raises(TypeError):
        whole /= 2
    assert whole.item() == 3


def test_numpys_functions_run_ours_and_keep_the_gradient():
    x = np.array([1, 2])
    x.attach_grad()
    with autograd.record():
        total = onp.sum(onp.float32(3) * onp.square(onp.concatenate([x, x])))
        with pytest.raises(ValueError, match="no gradient"):
            np.cov(x)
    total.backward()
    assert x.grad.tolist() == [12, 24]


def test_numpy_computes_the_rest():
    x = np.array(VALUES[0])
    for found, expected in (
        (np.cov(x), onp.cov(VALUES[0])),
        (onp.add.reduce(x), VALUES[0].sum(0)),
        (np.linalg.qr(x)[1], onp.linalg.qr(VALUES[0])[1]),
        (np.in1d(x, [1]), VALUES[0].ravel() == 1),
    ):
        assert type(found) is np.ndarray
        assert_allclose(found.asnumpy(), expected, atol=1e-6)
    assert np.allclose(x, x) is True
    assert onp.logaddexp2(x, x, out=x) is x
    assert_allclose(x.asnumpy(), VALUES[0] + 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("shape", "codes", "reverse", "expected"),
    [
        ((2, 1, 6), (-2, -3, -6, -1, 2), False, (2, 3, 2)),
        ((2, 3, 4), (-4, -5), True, (2, 12)),
        ((1, 0, 3), (-3, -4), False, (0, 3)),
        ((2, 0), (-2, 5, 0), False, (2, 5, 0)),
    ],
)
def test_reshape_codes(shape, codes, reverse, expected):
    assert npx.reshape(np.zeros(shape), codes, reverse).shape == expected


def test_npx_refuses_what_does_not_hold():
    for codes in ((-3, -4), (0,), (-7,), (4,)):
        with pytest.raises(mx.MXNetError):
            npx.reshape(np.zeros((2, 3)), codes)
    with pytest.raises(ValueError, match="must be positive"):
        npx.constraint_check(np.array([1, -1]) > 0, "must be positive")


def test_the_switches_are_scoped_and_belong_to_a_thread():
    seen = []

    def look():
        seen.append((mx.is_np_shape(), mx.is_np_array()))

    @mx.use_np
    def scoped():
        look()
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()

    scoped()
    look()
    assert seen == [(True, True), (False, False), (False, False)]
