import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import nd

A, B = np.arange(6.0).reshape(3, 2), np.array([[1.0, 1], [0, 0], [5, 7]])


def store_with(key, value):
    store = mx.kv.create()
    store.init(key, value)
    return store


def pulled(store, key):
    out = nd.zeros((3, 2), mx.cpu(2))
    store.pull(key, out)
    return out.asnumpy()


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
@pytest.mark.parametrize("key", [np.int64(3), "w"])
def test_a_push_replaces_the_value_with_the_sum(key, stype):
    store = store_with(key, nd.ones((3, 2)))
    store.push(key, [nd.array(x, mx.cpu(i)).tostype(stype) for i, x in enumerate((A, B))])
    assert_array_equal(pulled(store, key), A + B)


def test_the_store_keeps_copies():
    value = nd.array(A)
    store = store_with(0, value)
    value += 1
    assert_array_equal(pulled(store, 0), A)
    store.push(0, value)
    value += 1
    assert_array_equal(pulled(store, 0), A + 1)


def test_a_repeated_key_is_summed_and_updated_once():
    store, calls = store_with(0, nd.array(A)), []
    store._set_updater(lambda key, grad, held: (calls.append(key), held.__isub__(grad)))
    store.push([0, 0], [nd.array(B), [nd.array(B), nd.array(B)]])
    assert calls == [0]
    assert_array_equal(pulled(store, 0), A - 3 * B)


@pytest.mark.parametrize("kind", ["device", "teststore"])
def test_broadcast_and_pushpull(kind):
    store, copies = mx.kv.create(kind), [nd.zeros((3, 2), mx.cpu(i)) for i in range(3)]
    store.broadcast("w", nd.array(A), copies)
    store.pushpull("w", copies)
    assert_array_equal([copy.asnumpy() for copy in copies], [3 * A] * 3)
    assert (store.type, store.rank, store.num_workers) == (kind, 0, 1)


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
def test_rows_are_pulled_once_each(stype):
    store, out = store_with(0, nd.array(B).tostype(stype)), nd.zeros((3, 2), stype="row_sparse")
    store.pull(0, out)
    assert out.indices.size == 0
    store.row_sparse_pull(0, out, row_ids=nd.array([[2, 1], [2, 2]]))
    assert_array_equal(out.indices.asnumpy(), [1, 2])
    assert_array_equal(out.data.asnumpy(), B[1:])
    store.pull(0, out, ignore_sparse=False)
    assert_array_equal(out.asnumpy(), B)
    with pytest.raises(mx.MXNetError, match="there are 3 rows"):
        store.row_sparse_pull(0, out, row_ids=nd.array([3]))


def test_optimizer_states_survive_a_file(tmp_path):
    first = store_with(0, nd.array(A))
    first.set_optimizer(mx.optimizer.SGD(learning_rate=0.5, momentum=0.5))
    first.push(0, nd.array(B))
    first.save_optimizer_states(tmp_path / "s", dump_optimizer=True)
    second = store_with(0, nd.array(pulled(first, 0)))
    second.set_optimizer(mx.optimizer.Adam())
    second.load_optimizer_states(tmp_path / "s")
    second.push(0, nd.array(B))
    assert_allclose(pulled(second, 0), A - 0.5 * B - 0.75 * B)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda s, x: s.init([1, 0], [x, x]), "already"),
        (lambda s, x: s.init("w", x), "all ints or all strs"),
        (lambda s, x: s.push([0, 1], [x, x]), "not in the store"),
        (lambda s, x: s.push([0], x), "an entry for each"),
        (lambda s, x: s.push(0, B), "NDArrays"),
        (lambda s, x: s.pushpull(0, x, out=x[0]), "shape"),
        (lambda s, x: s.broadcast(1, x, out=x[0]), "shape"),
        (lambda s, x: s.row_sparse_pull(0, x, row_ids=x), "must be row_sparse"),
        (lambda s, x: s.set_gradient_compression({"type": "2bit"}), "compression"),
    ],
)
def test_a_refused_call_changes_nothing(mistake, message):
    store = store_with(0, nd.array(A))
    with pytest.raises(mx.MXNetError, match=message):
        mistake(store, nd.array(B))
    assert_array_equal(pulled(store, 0), A)
    store.init(1, nd.array(B))


@pytest.mark.parametrize(
    ("kind", "message"), [("dist_async", "dist_sync"), ("nccl", "GPU"), ("dist_sink", "there are")]
)
def test_other_kinds_are_refused(kind, message):
    with pytest.raises(mx.MXNetError, match=message):
        mx.kv.create(kind)
