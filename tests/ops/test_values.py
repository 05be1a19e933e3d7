"""Shape, slicing, indexing and ordering operators against NumPy written out by hand."""

import itertools

import numpy as np
import pytest
from ops.harness import assert_all_close, assert_close, call, gradient

from remx.core.errors import MXNetError

RNG = np.random.default_rng(0)
X = RNG.standard_normal((2, 3, 4)).astype(np.float32)
M, V = X[0], X[0, 0]
MAPS = np.arange(48, dtype=np.float32).reshape(1, 8, 2, 3)
WIDTHS = ((0, 0), (1, 2), (3, 0))


def assigned(target, index, values):
    result = target.copy()
    result[index] = values
    return result


# fmt: off
CASES = [
    ("Reshape", [X], {"shape": (0, -1)}, X.reshape(2, 12)),
    ("Reshape", [X], {"shape": (-2, 1)}, X[..., None]),
    ("Reshape", [X], {"shape": (-3, -4, -1, 2)}, X.reshape(6, 2, 2)),
    ("Reshape", [X], {"shape": (-1, 0)}, X.reshape(8, 3)),
    ("Reshape", [X], {"shape": (-1, 0), "reverse": True}, X.reshape(6, 4)),
    ("Reshape", [X], {"target_shape": (7, 0, 2), "keep_highest": True}, X.reshape(2, 6, 2)),
    ("Reshape", [X[:0]], {"shape": (0, -1)}, np.zeros((0, 12))),
    ("Flatten", [V], {}, V[:, None]),
    ("expand_dims", [X], {"axis": -2}, X[:, :, None]),
    ("squeeze", [X[:1, :, :1]], {}, X[0, :, 0]),
    ("reshape_like", [X.reshape(6, 4), X], {"lhs_end": 1, "rhs_end": -1}, X),
    ("swapaxes", [X], {"dim1": -1, "dim2": 0}, X.transpose(2, 1, 0)),
    ("broadcast_to", [X[:, :1]], {"shape": (0, 2, 4)}, X[:, [0, 0]]),
    ("broadcast_axis", [X[:1]], {"axis": 0, "size": 2}, X[[0, 0]]),
    ("broadcast_like", [M[:1], X], {"lhs_axes": 0, "rhs_axes": 1}, M[[0, 0, 0]]),
    ("shape_array", [X], {}, [2, 3, 4]),
    ("size_array", [X], {}, [24]),
    ("tile", [V], {"reps": (2, 2)}, [[*V, *V]] * 2),
    ("repeat", [M], {"repeats": 2, "axis": 0}, M[[0, 0, 1, 1, 2, 2]]),
    ("flip", [X], {"axis": (0, -1)}, X[::-1, :, ::-1]),
    ("pad", [X], {"mode": "constant", "pad_width": sum(WIDTHS, ()), "constant_value": 2},
     np.pad(X, WIDTHS, constant_values=2)),
    ("pad", [V], {"mode": "reflect", "pad_width": (2, 1)}, V[[2, 1, 0, 1, 2, 3, 2]]),
    ("pad", [V], {"mode": "edge", "pad_width": (2, 1)}, V[[0, 0, 0, 1, 2, 3, 3]]),
    ("diag", [M], {"k": 2}, [M[0, 2], M[1, 3]]),
    ("diag", [[1, 2]], {"k": -1}, [[0, 0, 0], [1, 0, 0], [0, 2, 0]]),
    ("_full", [], {"shape": 2, "value": 3}, [3, 3]),
    ("_arange", [], {"start": 2, "stop": 0.4, "step": -0.8, "repeat": 2}, [2, 2, 1.2, 1.2]),
    ("_linspace", [], {"start": 0, "stop": 1, "num": 4, "endpoint": False}, [0, 0.25, 0.5, 0.75]),
    ("_eye", [], {"N": 2, "M": 3, "k": 1}, [[0, 1, 0], [0, 0, 1]]),
    ("_contrib_arange_like", [X], {"axis": 1, "start": 1, "step": 2}, [1, 3, 5]),
    ("slice_axis", [X], {"axis": -1, "begin": -3, "end": None}, X[..., 1:]),
    ("slice_like", [X, M[:1, :2]], {"axes": (0, 1)}, X[:1, :2]),
    ("_slice_assign", [M, V[None]], {"begin": 1, "end": 2}, assigned(M, 1, V)),
    ("_slice_assign_scalar", [V], {"begin": 1, "end": 4, "step": 2, "scalar": 7}, [V[0], 7, V[2], 7]),
    ("concat", [M, M[:, :1]], {"num_args": 2}, M[:, [0, 1, 2, 3, 0]]),
    ("stack", [X[0], X[1]], {"num_args": 2, "axis": -1}, X.transpose(1, 2, 0)),
    ("take", [V, [-1, 1.7, 9, 1e30]], {}, V[[0, 1, 3, 3]]),
    ("take", [X, [[-1, 4]]], {"axis": 1, "mode": "wrap"}, X[:, [[2, 1]]]),
    ("Embedding", [[[2, 0, 5]], M], {"input_dim": 3, "output_dim": 4}, M[[[2, 0, 2]], :]),
    ("pick", [M, [3, 0, 1]], {}, [M[0, 3], M[1, 0], M[2, 1]]),
    ("pick", [M, [2, 0, 1, 4]], {"axis": 0, "mode": "wrap"}, M[[2, 0, 1, 1], range(4)]),
    ("batch_take", [M, [3, 0, 1]], {}, [M[0, 3], M[1, 0], M[2, 1]]),
    ("one_hot", [[1, -1, 2]], {"depth": 2, "on_value": 5}, [[0, 5], [0, 0], [0, 0]]),
    ("gather_nd", [X, [[1, 0], [-1, 1]]], {}, [X[1, 2], X[0, 1]]),
    ("scatter_nd", [[5, 6], [[1, 0], [0, 1]]], {"shape": (2, 2)}, [[0, 6], [5, 0]]),
    ("_scatter_set_nd", [V, [9], [[2]]], {"shape": 4}, assigned(V, 2, 9)),
    ("where", [[0, 2], X, -X], {}, [-X[0], X[1]]),
    ("_contrib_boolean_mask", [M, [1, 0, 1]], {}, M[::2]),
    ("ravel_multi_index", [[[1, 2], [4, 0]]], {"shape": (3, 5)}, [9, 10]),
    ("unravel_index", [[9, 10]], {"shape": (-1, 5)}, [[1, 2], [4, 0]]),
    ("argmax", [[[1, 3, 3], [2, 0, 1]]], {"axis": 1}, [1, 0]),
    ("argmin", [[[1, 3, 3], [2, 0, 1]]], {}, 4),
    ("argmax_channel", [X], {}, X.argmax(1)),
    ("sort", [X], {"axis": 1, "is_ascend": False}, -np.sort(-X, 1)),
    ("argsort", [[1, 1, 2, 2]], {"is_ascend": False}, [2, 3, 0, 1]),
    ("topk", [[[1, 5, 3], [4, 2, 6]]], {"k": 2, "ret_typ": "mask"}, [[0, 1, 1], [1, 0, 1]]),
    ("topk", [[[1, 5, 3], [4, 2, 6]]], {"k": 2, "axis": None}, [5, 1]),
    ("norm", [X], {"axis": 1}, np.linalg.norm(X, axis=1)),
    ("norm", [X], {"ord": 1}, abs(X).sum()),
    ("norm", [[3e30, 4e30]], {}, 5e30),
    ("cumsum", [[[1, 2], [3, 4]]], {}, [1, 3, 6, 10]),
    ("_contrib_div_sqrt_dim", [X], {}, X / 2),
    ("all_finite", [X], {}, [1]),
    ("multi_all_finite", [X, [np.nan]], {"num_arrays": 2}, [0]),
    ("SequenceMask", [M[:, :2], [1, 3]], {"use_sequence_length": True, "value": 9},
     assigned(M[:, :2], (slice(1, None), 0), 9)),
    ("SequenceLast", [X, [3, 1]], {"use_sequence_length": True, "axis": 1}, [X[0, 2], X[1, 0]]),
    ("SequenceReverse", [[[1, 2], [3, 4], [5, 6]], [2, 3]], {"use_sequence_length": True},
     [[3, 6], [1, 4], [5, 2]]),
    ("SequenceReverse", [X], {"axis": 1}, X[:, ::-1]),
]

ERRORS = [
    ("Reshape", [X], {"shape": (5, -1)}, "not a multiple"),
    ("Reshape", [X], {"shape": (-1, -1)}, "only one"),
    ("Reshape", [X], {"shape": (4, 2)}, "24 elements"),
    ("Reshape", [V], {"shape": (0, 0)}, "lacks"),
    ("Reshape", [X], {"shape": (-4, 2)}, "two sizes"),
    ("squeeze", [X], {"axis": 0}, "not 1"),
    ("expand_dims", [X], {"axis": 4}, "out of range"),
    ("broadcast_to", [X], {"shape": (4, 3, 4)}, "not of size 1"),
    ("pad", [V], {"mode": "reflect", "pad_width": (4, 0)}, "too short"),
    ("depth_to_space", [MAPS], {"block_size": 3}, "not a multiple"),
    ("_zeros", [], {"shape": 2, "ctx": "gpu(0)"}, "CPU only"),
    ("_arange", [], {"start": 2, "step": 0}, "step"),
    ("slice", [V], {"begin": (0, 0), "end": (1, 1)}, "only 1"),
    ("slice", [V], {"begin": 0, "end": 1, "step": 0}, "step"),
    ("slice_axis", [V], {"axis": 0, "begin": 1, "end": 9}, "within"),
    ("slice_like", [M, M.T], {}, "larger"),
    ("split", [X], {"num_outputs": 2}, "not a multiple"),
    ("_split_v2", [X], {"indices": (0, 5)}, "beyond"),
    ("concat", [M, M.T], {"num_args": 2}, "only along axis 1"),
    ("concat", [M, M.astype(np.float64)], {"num_args": 2}, "dtype"),
    ("take", [V, [4]], {"mode": "raise"}, "index 4 is out of range"),
    ("gather_nd", [M, [[3], [0]]], {}, "index 3 is out of range"),
    ("pick", [M, [0, 1]], {}, "index must have shape"),
    ("Embedding", [[0], M], {"input_dim": 4, "output_dim": 3}, "weight must have shape"),
    ("where", [[1, 0, 1], X, X], {}, "condition must have shape"),
    ("topk", [V], {"k": 5}, "cannot exceed"),
    ("argsort", [np.zeros(300)], {"dtype": "uint8"}, "cannot hold"),
    ("argmax", [np.arange(3000).clip(2900).astype(np.float16)], {}, "cannot hold"),
    ("norm", [V], {"ord": 3}, "1 or 2"),
    ("all_finite", [V], {"init_output": False}, "not supported"),
    ("SequenceLast", [M, [1, 2, 3, 4]], {"use_sequence_length": True}, "between 0 and 3"),
    ("SoftmaxOutput", [M, [0, 1]], {}, "label must have shape"),
    ("CTCLoss", [X, [[4], [1], [1]]], {}, "labels must lie from 0 to 3"),
    ("_random_normal", [], {"shape": 2, "scale": -1}, "negative"),
    ("_random_uniform", [], {"shape": 2, "dtype": "int32"}, "floating"),
    ("_random_randint", [], {"shape": 2, "low": 3, "high": 3}, "below high"),
    ("_sample_gamma", [[-1], [1]], {}, "negative"),
    ("_sample_multinomial", [[-1, 2]], {}, "negative"),
    ("_image_crop", [X], {"x": 2, "y": 0, "width": 2, "height": 1}, "does not fit"),
    ("_image_normalize", [X], {"mean": (1, 2, 3)}, "1 or 2 values"),
    ("_image_resize", [M], {"size": 2}, "3 dimensions"),
]
# fmt: on


@pytest.mark.parametrize("name, inputs, attributes, expected", CASES, ids=[c[0] for c in CASES])
def test_value(name, inputs, attributes, expected):
    assert_close(call(name, *inputs, **attributes), expected, 1e-6)


@pytest.mark.parametrize("name, inputs, attributes, words", ERRORS, ids=[c[0] for c in ERRORS])
def test_error(name, inputs, attributes, words):
    with pytest.raises(MXNetError, match=words):
        call(name, *inputs, **attributes)


def test_slices_and_their_gradients_follow_python():
    bounds = (None, -6, -2, 0, 1, 3, 6)
    for begin, end, step in itertools.product(bounds, bounds, (None, -2, -1, 3)):
        attributes = {"begin": (begin,), "end": (end,), "step": (step,)}
        assert_close(call("slice", V, **attributes), V[begin:end:step])
        expected = assigned(np.zeros(4), slice(begin, end, step), 1)
        assert_close(gradient("slice", V, **attributes), expected)


def test_splits():
    assert_all_close(call("split", X, num_outputs=3, squeeze_axis=True), X.swapaxes(0, 1))
    assert_all_close(call("_split_v2", X, indices=(0, 1, 3), axis=2), np.split(X, [1, 3], 2))
    assert_all_close(call("_split_v2", X, indices=(), sections=3, axis=2), np.array_split(X, 3, 2))


def test_pixel_blocks():
    spread = call("depth_to_space", MAPS, block_size=2)
    for channel, y, x in np.ndindex(2, 4, 6):
        assert (
            spread[0, channel, y, x] == MAPS[0, (y % 2 * 2 + x % 2) * 2 + channel, y // 2, x // 2]
        )
    assert_close(call("space_to_depth", spread, block_size=2), MAPS)


def test_mixed_precision_casts_leave_integers_alone():
    half, whole = V.astype(np.float16), V.astype(np.int32)
    assert call("amp_cast", whole, dtype="float16").dtype == np.int32
    for narrow, dtype in ((False, np.float32), (True, np.float16)):
        results = call("amp_multicast", half, V, whole, num_outputs=3, cast_narrow=narrow)
        assert [x.dtype for x in results] == [dtype, dtype, np.int32]


def test_large_integers_survive():
    big = 2**62 + 1
    assert call("_full", shape=1, value=big, dtype="int64")[0] == big
    assert call("cumsum", np.array([big, 2])).tolist() == [big, big + 2]


@pytest.mark.parametrize("shape, axis", [((40,), 0), ((40, 30), 0), ((5, 40, 3), 1)])
@pytest.mark.parametrize("dtype", ["float16", "float32", "int64"])
def test_repeated_indices_add_up(shape, axis, dtype):
    rng = np.random.default_rng(1)
    data, indices = np.zeros(shape, dtype), rng.integers(0, 40, 2000)
    head = rng.integers(-3, 4, data.take(indices, axis).shape).astype(dtype)
    expected = np.zeros(shape)
    for i, position in enumerate(indices):
        expected.swapaxes(0, axis)[position] += head.swapaxes(0, axis)[i]
    assert_close(gradient("take", data, indices, head=head, axis=axis), expected, 0)


@pytest.mark.parametrize("ascending", [False, True])
def test_top_of_long_lines_keeps_ties_in_order(ascending):
    lines = np.random.default_rng(2).integers(0, 150, (6, 500)).astype(np.float32)
    expected = np.argsort(lines if ascending else -lines, kind="stable")[:, :5]
    assert_close(call("topk", lines, k=5, is_ascend=ascending), expected, 0)


def test_norm_has_a_zero_gradient_at_the_origin():
    assert_close(gradient("norm", [0, 0]), [0, 0])
