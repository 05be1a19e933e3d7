"""What holds for every operator, checked on its sample calls."""

import numpy as np
import pytest
from ops.harness import assert_all_close, eagerly, run, run_kernel, types_of, with_seed
from ops.samples import PUBLIC, SAMPLES, SMALL

from remx.core.dtypes import as_dtype, is_floating
from remx.core.errors import MXNetError
from remx.core.types import UNKNOWN, same_shape
from remx.graph.builder import expansion
from remx.graph.evaluate import compute, evaluate
from remx.graph.op import Mode, find_op
from remx.graph.rules import output_types, refine_shapes

each_sample = pytest.mark.parametrize("sample", SMALL, ids=str)
DTYPES = ("float16", "bfloat16", "float32", "uint8", "int8", "int32", "int64", "bool")
# Inputs that may come in more than one shape, of which inference picks the usual one.
SEVERAL_LAYOUTS = {"label", "index", "condition"}


def test_every_operator_has_a_sample_and_a_docstring():
    sampled = {find_op(sample.name) for sample in SAMPLES if not sample.large}
    assert [op.title() for op in PUBLIC if op not in sampled] == []
    assert [op.title() for op in PUBLIC if not op.__doc__] == []


@each_sample
def test_kernels_give_the_declared_types_for_every_dtype(sample):
    op = sample.op()
    for name, index_dtype in zip(DTYPES, ("float32", "int32", "int64", "float64") * 2):
        dtype = as_dtype(name)
        arrays = sample.arrays(dtype, index_dtype)
        inputs = with_seed(op, arrays)
        try:
            declared = output_types(op, types_of(inputs))
        except MXNetError as error:
            assert not is_floating(dtype) and "floating" in str(error), error
            continue
        for result, type_ in zip(compute(op, inputs), declared, strict=True):
            if UNKNOWN not in type_.shape:
                assert np.size(result) == np.prod(type_.shape), name
        for result, type_ in zip(run(eagerly(op), arrays)[0], declared):
            assert result.dtype == type_.dtype, name
            assert same_shape(type_.shape, result.shape) == result.shape, name


@each_sample
def test_half_precision_stays_near_double(sample):
    op, narrow = sample.op(), sample.arrays("float16")
    wide = [x.astype(like.dtype) for x, like in zip(narrow, sample.arrays("float64"))]
    found, expected = (run(eagerly(op), arrays)[0] for arrays in (narrow, wide))
    assert [x.shape for x in found] == [x.shape for x in expected]
    if not op.is_random():  # each precision draws its own numbers
        assert_all_close(found, expected, 1e-2)


def _scattered(array):
    """The same values, read-only, with reversed, spread and transposed strides."""
    store = np.zeros((*array.shape[::-1], 2), array.dtype)
    view = np.flip(store[..., 0]).T if array.ndim else store[..., 0]
    view[...] = array
    view.flags.writeable = False
    return view


@each_sample
def test_kernels_take_any_strides_and_write_to_no_input(sample):
    op = sample.op()
    arrays = with_seed(op, sample.arrays())
    found = compute(op, [_scattered(x) for x in arrays])
    assert_all_close(map(np.ravel, found), map(np.ravel, compute(op, arrays)), 1e-12)


@each_sample
def test_only_declared_inputs_are_updated(sample):
    op, arrays = sample.op(), sample.arrays("float32")
    expected = list(arrays)
    if op.updates():
        for position, result in zip(op.updates()[::-1], run_kernel(op, arrays)[::-1]):
            expected[position] = result
    assert_all_close(run(eagerly(op), arrays)[1], expected)


@pytest.mark.parametrize(
    "sample", [s for s in SMALL if s.op().defines("compute") and s.op().defines("expand")], ids=str
)
def test_expansions_agree_with_kernels(sample):
    op, arrays = sample.op(), sample.arrays()
    inputs = with_seed(op, arrays)
    found, expected = evaluate(expansion(op, types_of(inputs)), inputs), run_kernel(op, arrays)
    assert [x.dtype for x in found] == [x.dtype for x in expected]
    assert_all_close(found, expected, 1e-7)


@each_sample
def test_attributes_parse_alike_from_strings(sample):
    op = sample.op()
    strings = {name: str(getattr(op, name)) for name in op.attributes()}
    assert type(op).parse(strings, Mode(sample.training)) == op
    if not strings or op.tolerant:
        return
    with pytest.raises(MXNetError, match="unknown attribute"):
        type(op).parse({**strings, "no_such_attribute": 1})


@each_sample
def test_partial_shapes_never_contradict_complete_ones(sample):
    op, shapes = sample.op(), [spec.shape for spec in sample.inputs]
    unknown = [None] * len(op.output_names())
    _, outputs = refine_shapes(op, shapes, unknown)
    for i, shape in enumerate(shapes):
        blurred = [(*shape[:axis], UNKNOWN, *shape[axis + 1 :]) for axis in range(len(shape))]
        for partial in (None, *blurred):
            for known in (unknown, outputs):
                found = refine_shapes(op, [*shapes[:i], partial, *shapes[i + 1 :]], known)
                for inferred, actual in zip(found[0] + found[1], shapes + outputs):
                    if not (partial is None and op.input_names()[i] in SEVERAL_LAYOUTS):
                        assert same_shape(inferred, actual) == actual


@each_sample
def test_legacy_shapes_differ_only_for_scalars(sample):
    arrays = sample.arrays()
    modern, legacy = (run(eagerly(sample.op(flag)), arrays)[0] for flag in (True, False))
    keeps_scalars = sample.op(False).np_shape
    assert_all_close(legacy, modern if keeps_scalars else map(np.atleast_1d, modern), 0)


@pytest.mark.parametrize("sample", [s for s in SMALL if s.inputs], ids=str)
def test_empty_inputs_work_or_are_refused_before_the_kernel(sample):
    op, arrays = sample.op(), sample.arrays("float32")
    for size in set(arrays[0].shape):
        emptied = [x[tuple(slice(0 if n == size else n) for n in x.shape)] for x in arrays]
        try:
            declared = output_types(op, types_of(with_seed(op, emptied)))
        except MXNetError:
            continue
        try:
            results = run(eagerly(op), emptied)[0]
        except MXNetError as error:
            # Indices into nothing, which the kernel's own check must have found.
            assert isinstance(error.__cause__, MXNetError), error
            continue
        for result, type_ in zip(results, declared):
            assert same_shape(type_.shape, result.shape) == result.shape
