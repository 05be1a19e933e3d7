import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mxnet as mx
from mxnet import autograd, nd


def random_key(rng, shape):
    def bound(size):
        return None if rng.random() < 0.5 else int(rng.integers(-size - 2, size + 3))

    items, advanced = [], rng.random() < 0.4
    for size in shape:
        kind = rng.integers(5 if advanced else 3)
        if kind == 0:
            items.append(int(rng.integers(-size, size)))
        elif kind == 1:
            items.append(slice(None))
        elif kind == 2:
            items.append(slice(bound(size), bound(size), rng.choice([None, 1, 2, -1, -3])))
        else:
            items.append(rng.integers(-size, size, [(3,), (2, 1), (1,)][rng.integers(3)]))
    start, stop = sorted(rng.integers(0, len(shape) + 1, 2))
    items = [*items[:start], ..., *items[stop:]] if rng.random() < 0.3 else items[: stop or 1]
    for _ in range(rng.integers(3) // 2):
        items.insert(rng.integers(len(items) + 1), None)
    return tuple(items)


def respelt(rng, key):
    spellings = (np.asarray, np.ndarray.tolist, nd.array)
    key = tuple(spellings[rng.integers(3)](x) if isinstance(x, np.ndarray) else x for x in key)
    return key[0] if len(key) == 1 else key


def cases(seed):
    rng = np.random.default_rng(seed)
    for _ in range(250):
        shape = tuple(rng.integers(1, 5, rng.integers(1, 5)).tolist())
        key = random_key(rng, shape)
        yield rng, np.arange(np.prod(shape), dtype="float32").reshape(shape), key, respelt(rng, key)


@pytest.mark.parametrize("np_shape", [False, True])
def test_reading_agrees_with_numpy_and_runs_are_views(np_shape):
    with mx.np_shape(np_shape):
        for _, source, key, ours in cases(int(np_shape)):
            array, expected = nd.array(source), np.asarray(source[key])
            part = array[ours]
            assert part.shape == (expected.shape or (() if np_shape else (1,))), key
            assert_array_equal(part.asnumpy().reshape(expected.shape), expected)
            part[...] = -1
            is_basic = not any(isinstance(item, np.ndarray) for item in key)
            if is_basic and (np.diff(expected.reshape(-1)) == 1).all():
                source[key] = -1
            assert_array_equal(array.asnumpy(), source)


def test_writing_agrees_with_numpy():
    for rng, source, key, ours in cases(2):
        array, shape = nd.array(source), source[key].shape
        shape = [dim if rng.random() < 0.7 else 1 for dim in shape[rng.integers(3) :]]
        value = rng.normal(size=shape)
        source[key] = value
        array[ours] = nd.array(value, dtype="float64") if rng.random() < 0.5 else value
        assert_array_equal(array.asnumpy(), source)


def test_gradients_of_reading():
    for rng, source, key, ours in cases(3):
        array = nd.array(source)
        array.attach_grad()
        with autograd.record():
            part = array[ours] * 1
        weights = rng.integers(1, 9, part.shape)
        part.backward(nd.array(weights))
        expected = np.bincount(source[key].astype(int).ravel(), weights.ravel(), source.size)
        assert_array_equal(array.grad.asnumpy().ravel(), expected)


def test_an_array_filled_while_recording_passes_gradients_to_what_stays_in_it():
    x = nd.array([1, 2, 3])
    x.attach_grad()
    with autograd.record():
        table = nd.zeros((3, 3))
        table[:2] = x
        table[0, 0] = 7
        table[2, [1, 1, 0]] = x * 10
    table.backward()
    assert table.asnumpy().tolist() == [[7, 2, 3], [1, 2, 3], [30, 20, 0]]
    assert x.grad.asnumpy().tolist() == [1, 12, 12]
    with autograd.record(), pytest.raises(mx.MXNetError, match="being differentiated"):
        (x * 2)[0] = 1


def test_boolean_arrays_are_masks():
    source = np.arange(6.0).reshape(2, 3)
    array = nd.array(source)
    assert array[source > 2].asnumpy().tolist() == [3, 4, 5]
    array[:, nd.array([1, 0, 1], dtype=bool)] = 0
    assert array.asnumpy().tolist() == [[0, 1, 0], [0, 4, 0]]


@pytest.mark.parametrize(
    "key",
    [2, -3, (0, 3), (0, 0, 0), [0, 2], nd.array([np.nan]), ([0, 1], [0, 1, 2]), (..., ...), 1.0, "a",
     np.array([True])],
)  # fmt: skip
def test_a_bad_key_fails_at_the_call_and_writes_nothing(key):
    array = nd.ones((2, 3))
    with pytest.raises(IndexError):
        array[key]
    with pytest.raises(IndexError):
        array[key] = 0
    assert array.asnumpy().all()


@pytest.mark.parametrize("value", [[1, 2], np.zeros((2, 3)), nd.zeros((3, 1)), "a", None, 1j])
def test_a_bad_value_fails_at_the_call_and_writes_nothing(value):
    array = nd.ones((2, 3))
    with pytest.raises(mx.MXNetError):
        array[0] = value
    assert array.asnumpy().all()


def test_overlapping_writes_use_the_old_values():
    array = nd.arange(5)
    array[1:] = array[:-1]
    array[[2, 1, 0]] = array[:3]
    array[3] += 10
    assert array.asnumpy().tolist() == [1, 0, 0, 12, 3]


def test_the_caller_may_reuse_a_value_and_an_index():
    array, value, index = nd.zeros(3), np.ones(2, "float32"), np.array([0, 2])
    array[index] = value
    value[:], index[:] = 5, 1
    assert array.asnumpy().tolist() == [1, 0, 1]


def test_writing_a_part_does_not_copy_the_array():
    array = nd.from_numpy(np.zeros((1000, 1000), "float32"))
    tracemalloc.start()
    array[5], array[:, 7], array[[1, 2], [3, 4]] = 1, 1, 1
    nd.waitall()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000
    assert array.asnumpy().sum() == 2001
