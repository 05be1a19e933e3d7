"""Creation, shape, joining and searching functions against NumPy's own."""

import json

import numpy as onp
import pytest

import mxnet as mx
from mxnet import np
from mxnet.base import MXNetError

CUBE, EMPTY = (2, 3, 4), (2, 0, 3)

# Each case is a function of a namespace and of arrays, and the arrays' shapes.
LINEAR = {
    "reshape": (lambda n, a: n.reshape(a, (4, -1)), CUBE),
    "reshape columns first": (lambda n, a: n.reshape(a, (4, 6), order="F"), CUBE),
    "reshape to a scalar": (lambda n, a: n.reshape(a, ()), (1, 1)),
    "reshape empty": (lambda n, a: n.reshape(a, (0, 5)), EMPTY),
    "ravel scalar": (lambda n, a: n.ravel(a), ()),
    "transpose": (lambda n, a: n.transpose(a, (1, -1, 0)), CUBE),
    "swapaxes": (lambda n, a: n.swapaxes(a, 0, -1), EMPTY),
    "moveaxis": (lambda n, a: n.moveaxis(a, (0, 1), (-1, 0)), CUBE),
    "squeeze": (lambda n, a: n.squeeze(a), (1, 1)),
    "expand_dims": (lambda n, a: n.expand_dims(a, -1), ()),
    "atleast_3d": (lambda n, a, b: n.atleast_3d(a, b), (), (2, 3)),
    "broadcast_to": (lambda n, a: n.broadcast_to(a, (2, 3, 0)), (3, 1)),
    "copy": (lambda n, a: n.copy(a), (3,)),
    "tile": (lambda n, a: n.tile(a, (2, 1, 2)), (2, 3)),
    "repeat": (lambda n, a: n.repeat(a, 2, 1), CUBE),
    "repeat scalar": (lambda n, a: n.repeat(a, 2), ()),
    "resize": (lambda n, a: n.resize(a, (3, 5)), (2, 2)),
    "resize empty": (lambda n, a: n.resize(a, 2), EMPTY),
    "flip": (lambda n, a: [n.flip(a), n.flipud(a), n.fliplr(a)], CUBE),
    "roll": (lambda n, a: [n.roll(a, 5), n.roll(a, (1, -2), (0, 2)), n.roll(a, 1, (1, 1))], CUBE),
    "rot90": (lambda n, a: [n.rot90(a, k, (2, 0)) for k in range(-1, 3)], CUBE),
    "diagonals": (lambda n, a: [n.diag(a, 1), n.diagflat(a, -1), n.diagonal(a, 7)], (2, 3)),
    "tril": (lambda n, a, b: [n.tril(a, 1), n.tril(b, -1)], CUBE, (3,)),
    "pad constant": (lambda n, a: n.pad(a, (1, 2), constant_values=3), (2, 0)),
    "pad with copies": (
        lambda n, a: [
            n.pad(a, ((1, 5), (4, 0)), mode) for mode in ("edge", "reflect", "symmetric", "wrap")
        ],
        (2, 3),
    ),
    "concatenate": (lambda n, a, b: [n.concatenate([a, b], 1), n.append(a, b)], (2, 1, 3), EMPTY),
    "stacks of vectors": (
        lambda n, a, b: [
            f([a, b]) for f in (n.stack, n.vstack, n.hstack, n.dstack, n.column_stack)
        ],
        (3,),
        (3,),
    ),
    "stacks of scalars": (
        lambda n, a, b: [
            f([a, b]) for f in (n.stack, n.vstack, n.hstack, n.dstack, n.column_stack)
        ],
        (),
        (),
    ),
    "split": (lambda n, a: n.split(a, 2, -1), CUBE),
    "split at any positions": (lambda n, a: n.split(a, [3, 1, -1, 9], 2), CUBE),
    "array_split": (lambda n, a: n.array_split(a, 4, 1), CUBE),
    "named splits": (lambda n, a: [*n.vsplit(a, 1), *n.hsplit(a, [1]), *n.dsplit(a, 2)], CUBE),
    "delete": (lambda n, a: [n.delete(a, -1, 1), n.delete(a, slice(None, None, -5))], CUBE),
    "insert a column": (lambda n, a, b: n.insert(a, -1, b, 1), (2, 3), (2,)),
    "insert a number": (lambda n, a: n.insert(a, slice(None, None, -2), 7), (2, 3)),
    "diff": (lambda n, a: [n.diff(a, 2), n.diff(a, 3, 0), n.diff(a, axis=1, prepend=1)], CUBE),
    "ediff1d": (lambda n, a, b: n.ediff1d(a, b, 2), (2, 3), (2,)),
    "like": (lambda n, a: [n.zeros_like(a), n.ones_like(a), n.full_like(a, 2.5)], (2,)),
}
OTHERS = {
    "pad with extremes": (
        lambda n, a: [n.pad(a, 2, mode) for mode in ("maximum", "minimum")],
        (2, 3),
    ),
    "sort": (lambda n, a: [n.sort(a, 1), n.sort(a, None), n.argsort(a)], CUBE),
    "extremes": (lambda n, a: [n.argmax(a), n.argmin(a, 1)], CUBE),
    "where": (
        lambda n, a, b: [n.where(a > 0, a, b), n.where(a > 0, 2, b), n.where(a > 0, b, 2)],
        (2, 1),
        (3,),
    ),
    "take": (
        lambda n, a, b: [n.take(a, n.argsort(b)), n.take(a, n.argsort(b), 0, mode="wrap")],
        CUBE,
        (5,),
    ),
    "insert at positions": (lambda n, a, b: n.insert(a, n.argsort(b), b), (2, 3), (3,)),
    "delete positions": (lambda n, a, b: n.delete(a, n.argmax(b, 0), 2), CUBE, (2, 5)),
    "unique": (lambda n, a: n.unique(n.argmax(a, 2), True, False, True), CUBE),
    "bincount": (lambda n, a, b: n.bincount(n.argmax(a, 0), b, 4), (2, 5), (5,)),
}
ARRAYS_ONLY = {
    "meshgrid": (
        lambda n, a, b, c: [*n.meshgrid(a, b, c), *n.meshgrid(a, b, indexing="ij", sparse=True)],
        (2,),
        (3,),
        (1,),
    ),
    "broadcast_arrays": (lambda n, a, b: n.broadcast_arrays(a, b), (2, 1), (3,)),
    "repeat unevenly": (lambda n, a: n.repeat(a, [2, 0, 1], 1), CUBE),
    "several new axes": (lambda n, a: n.expand_dims(a, (0, -1)), (2,)),
    "lists as arrays": (
        lambda n, a: [n.append(a, 3), n.take(a, [[0, -1]]), n.insert(a, [1, 1], [5, 6])],
        (3,),
    ),
    "delete by mask or list": (lambda n, a: [n.delete(a, a > 0), n.delete(a, [-1, 0, 5])], (6,)),
    "nonzero": (lambda n, a: n.where(a > 0), CUBE),
    "diag_indices_from": (lambda n, a: n.diag_indices_from(a), (2, 2, 2)),
    "unique rows": (lambda n, a: n.unique(n.argmax(a, 2), axis=0), (6, 2, 2)),
    "unravel_index": (
        lambda n, a: [
            *n.unravel_index(n.argsort(a), (2, 3)),
            *n.unravel_index(n.argsort(a), (2, 3), "F"),
        ],
        (6,),
    ),
    "histogram": (lambda n, a: [*n.histogram(a, 3, (-1, 2)), *n.histogram(a, 4, weights=a)], CUBE),
    "diff of booleans": (lambda n, a: n.diff(a > 0), (6,)),
}
SOURCES = {
    "filled": lambda n: [n.zeros((2, 0)), n.ones(()), n.full(3, 1.5)],
    "ranges": lambda n: [
        n.arange(4.0),
        n.arange(5, 0, -1.5),
        n.linspace(1, 2, 3, False),
        n.logspace(0, 3, 4, base=2),
    ],
    "matrices": lambda n: [n.eye(2, 3, 1), n.eye(2, 0), n.identity(3)],
    "windows": lambda n: [f(m) for f in (n.hanning, n.hamming, n.blackman) for m in (0, 1, 5)],
}


def cases(table):
    return pytest.mark.parametrize("case", table.values(), ids=table)


def drawn(shapes, seed=0):
    rng = onp.random.default_rng(seed)
    return [onp.asarray(rng.standard_normal(shape)) for shape in shapes]


def ours(values):
    return [np.array(x, dtype=x.dtype) for x in values]


def listed(results):
    return list(results) if isinstance(results, list | tuple) else [results]


def assert_same(found, expected):
    for x, y in zip(listed(found), listed(expected), strict=True):
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        onp.testing.assert_allclose(x.asnumpy(), y, 1e-12, 1e-12)


@cases(LINEAR | OTHERS | ARRAYS_ONLY)
def test_arrays_agree_with_numpy(case):
    function, *shapes = case
    assert_same(function(np, *ours(drawn(shapes))), function(onp, *drawn(shapes)))


@cases(LINEAR | OTHERS)
def test_saved_graphs_agree_with_numpy(case):
    function, *shapes = case
    values = dict(zip("abc", drawn(shapes)))
    with mx.util.np_shape():
        outputs = listed(function(mx.sym.np, *[mx.sym.var(k).as_np_ndarray() for k in values]))
        graph = mx.sym.load_json(mx.sym.Group([x.as_nd_ndarray() for x in outputs]).tojson())
        found = graph.eval(**{k: mx.nd.array(x, dtype=x.dtype) for k, x in values.items()})
    assert_same(found, function(onp, *values.values()))


@cases(LINEAR)
def test_gradients_are_the_transposes_of_numpys_functions(case):
    function, *shapes = case
    values, inputs = drawn(shapes), ours(drawn(shapes))
    for x in inputs:
        x.attach_grad()
    with mx.autograd.record():
        outputs = listed(function(np, *inputs))
    heads = drawn([y.shape for y in outputs], seed=1)
    mx.autograd.backward(outputs, ours(heads))
    moved, origin = (listed(function(onp, *[x * k for x in values])) for k in (1, 0))
    expected = sum(onp.sum((y - y0) * head) for y, y0, head in zip(moved, origin, heads))
    found = sum(onp.sum(x.grad.asnumpy() * value) for x, value in zip(inputs, values))
    assert found == pytest.approx(expected)


@cases(SOURCES)
def test_new_arrays_are_numpys_in_float32(case):
    for found, expected in zip(case(np), case(onp), strict=True):
        assert (found.shape, found.dtype) == (expected.shape, onp.float32)
        onp.testing.assert_allclose(found.asnumpy(), expected, 1e-6, 1e-7)


def test_large_integers_do_not_pass_through_floats():
    big = 2**60 + 1
    filled = np.full(2, big, "int64")
    results = [filled, np.full_like(filled, big), np.append(filled, big), np.insert(filled, 0, big)]
    results += [np.where(np.zeros(2), filled, big), np.pad(filled, 1, "edge"), np.resize(filled, 3)]
    assert {n for x in results for n in x.asnumpy().tolist()} == {big}


def test_counts_do_not_overflow_a_narrow_dtype():
    assert np.bincount(np.zeros(300, "int8")).asnumpy().tolist() == [300]


def test_gradients_pass_through_results_of_unknown_size():
    weights = np.array([1, 2, 3, 4])
    weights.attach_grad()
    with mx.autograd.record():
        kept = np.delete(weights, np.array([1, 1], "int32"))
        totals = np.bincount([2, 0, 2], kept)
    totals.backward(np.array([10, 20, 30]))
    assert weights.grad.asnumpy().tolist() == [30, 0, 10, 30]


@pytest.mark.parametrize(
    ("op", "attributes", "expected"),
    [
        ("_npi_pad", {"mode": "reflect", "pad_width": "((0, 0), (1, 0))"}, [[2, 1, 2]]),
        ("_npi_pad", {"mode": "constant", "pad_width": "(0, 1)"}, [[1, 2, 0], [0, 0, 0]]),
        ("Custom", {"op_type": "resize_fallback", "new_shape": "3"}, [1, 2, 1]),
        ("Custom", {"op_type": "unravel_index_fallback", "shape": "(2, 2)"}, [[[0, 1]], [[1, 0]]]),
        ("Custom", {"op_type": "empty_like_fallback", "dtype": "<class 'numpy.int8'>"}, [[0, 0]]),
    ],
)
def test_nodes_as_mxnet_writes_them(op, attributes, expected):
    nodes = [{"op": "null", "name": "a", "inputs": []}]
    nodes += [{"op": op, "name": "node", "attrs": attributes, "inputs": [[0, 0, 0]]}]
    graph = mx.sym.load_json(json.dumps({"nodes": nodes, "arg_nodes": [0], "heads": [[1, 0, 0]]}))
    assert graph.eval(a=mx.nd.array([[1, 2]]))[0].asnumpy().tolist() == expected


@pytest.mark.parametrize(
    ("error", "words", "attempt"),
    [
        (ValueError, "negative", lambda a: np.zeros((2, -1))),
        (TypeError, "integer", lambda a: np.ones((2.5,))),
        (NotImplementedError, "row-major", lambda a: np.zeros(2, order="F")),
        (MXNetError, "cannot take the shape", lambda a: np.reshape(a, 5)),
        (ValueError, "equal parts", lambda a: np.split(a, 2, 1)),
        (ValueError, "at least one", lambda a: np.concatenate([])),
        (MXNetError, "may differ only", lambda a: np.vstack([a, a.T])),
        (IndexError, "out of range", lambda a: np.take(a, [6])),
        (IndexError, "out of range", lambda a: np.delete(a, 2, 0)),
        (IndexError, "out of range", lambda a: np.insert(a, [0, 7], 1)),
        (ValueError, "out of range", lambda a: np.unravel_index(np.array([6]), a.shape)),
        (ValueError, "whole numbers", lambda a: np.bincount(np.array([0.5]))),
        (ValueError, "takes no argument", lambda a: np.pad(a, 1, "edge", constant_values=1)),
        (ValueError, "both x and y", lambda a: np.where(a, a)),
    ],
)
def test_bad_input_is_refused(error, words, attempt):
    with pytest.raises(error, match=words):
        attempt(np.ones((2, 3)))
