"""Each operator's sample calls, in ONNX Runtime and after a round trip, against its own kernel."""

import numpy as np
import pytest
from onnx_exchange.running import assert_agree, in_remx, in_runtime
from ops.harness import run_kernel
from ops.samples import SMALL

import mxnet as mx
from remx.ops.tensor.binary import Binary, WithScalar

SUPPORTED = set(mx.onnx.get_operator_support())
REFUSED = ("projection_size", "lstm_state_clip_min", "position_sensitive")


def is_checked(sample):
    if sample.name not in SUPPORTED or sample.training or any(map(sample.attributes.get, REFUSED)):
        return False
    op = sample.op()
    # The forms of one binary function share a formula.
    is_repeat = (
        isinstance(op, Binary | WithScalar) and not op.broadcasts and "mod" not in op.title()
    )
    return not (is_repeat or op.is_random())


CASES = list(filter(is_checked, SMALL))


def expected(op, arrays):
    if op.title() == "_contrib_boolean_mask":
        return [np.compress(arrays[1] != 0, arrays[0], op.axis)]
    return run_kernel(op, arrays)[: op.visible_outputs()]


def symbol_of(sample, names):
    if sample.name.startswith(("_contrib_", "_image_", "_linalg_")):
        _, family, name = sample.name.split("_", 2)
        home = getattr(mx.sym, family)
    else:
        home, name = mx.sym._internal if sample.name[0] == "_" else mx.sym, sample.name
    function = getattr(home, name)
    return function(*map(mx.sym.var, names), **sample.attributes)


def other_batch(op, arrays):
    """The inputs with the first one's leading size tripled wherever the operator needs it."""
    if not arrays or not arrays[0].ndim or len(arrays[0]) < 2:
        return None
    alike = [x.shape[:1] == arrays[0].shape[:1] for x in arrays]
    for batched in ([i == 0 for i in range(len(arrays))], alike):
        larger = [np.concatenate([x, x[::-1], x]) if b else x for x, b in zip(arrays, batched)]
        try:
            return larger, expected(op, larger)
        except (mx.MXNetError, IndexError):
            continue
    return None


@pytest.mark.parametrize("sample", CASES, ids=str)
def test_the_export_agrees_at_two_batch_sizes_and_imports_again(sample, tmp_path_factory):
    op, arrays = sample.op(), sample.arrays("float32")
    names, path = [f"x{i}" for i in range(len(arrays))], tmp_path_factory.getbasetemp() / "op.onnx"
    trials = [(arrays, expected(op, arrays))]
    if op.title() not in ("squeeze", "_image_resize"):  # what they do depends on the size
        trials += filter(None, [other_batch(op, arrays)])
    patterns = [
        [a if a == b else "batch" for a, b in zip(x.shape, y.shape)]
        for x, y in zip(arrays, trials[-1][0])
    ]
    shapes, dtypes = [x.shape for x in arrays], [x.dtype for x in arrays]
    with mx.np_shape():
        symbol = symbol_of(sample, names)
        mx.onnx.export_model(symbol, {}, shapes, dtypes, path, False, True, patterns)
    for inputs, outputs in trials:
        assert_agree(in_runtime(path, dict(zip(names, inputs))), outputs)
    symbol, *parameters = mx.onnx.import_model(path)
    inputs, outputs = trials[-1]
    found = in_remx(symbol, dict(zip(names, inputs)), *parameters)
    assert_agree(found, list(map(np.atleast_1d, outputs)))
