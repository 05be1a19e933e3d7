"""Runs a symbol in remx, and its export in ONNX Runtime."""

import numpy as np
import pytest

import mxnet as mx

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def in_runtime(path, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    return session.run(None, {x.name: inputs[x.name] for x in session.get_inputs()})


def in_remx(symbol, inputs, *parameters):
    arrays = {name: mx.nd.array(x, dtype=x.dtype) for name, x in inputs.items()}
    for group in parameters:
        arrays.update(group)
    args, states = (
        {name: arrays[name] for name in names}
        for names in (symbol.list_arguments(), symbol.list_auxiliary_states())
    )
    executor = symbol.bind(mx.cpu(), args, aux_states=states, grad_req="null")
    return [x.asnumpy() for x in executor.forward()]


def assert_agree(found, expected, tolerance=1e-5):
    assert [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in expected]
    for ours, theirs in zip(found, expected):
        scale = np.abs(theirs[np.isfinite(theirs)].astype(float)).max(initial=1)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)
