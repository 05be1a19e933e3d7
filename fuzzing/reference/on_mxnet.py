"""Answers calls with Apache MXNet's own kernels. It runs in MXNet's environment."""

import contextlib
import ctypes
import json
import os
from typing import Any

os.environ.update(MXNET_MKLDNN_ENABLED="0", MXNET_ENGINE_TYPE="NaiveEngine")

import numpy as np
from peer import serve

import mxnet as mx

# Operators that it has only for sparse inputs: the storage, and how many inputs have it.
_SPARSE = {
    "_sparse_retain": ("row_sparse", 1),
    "_square_sum": ("row_sparse", 1),
    "_contrib_getnnz": ("csr", 1),
    "_sparse_adagrad_update": ("row_sparse", 3),
    "_contrib_group_adagrad_update": ("row_sparse", 3),
}
# Attributes that it wants spelled out.
_DEFAULTS = {
    "_npi_normal _npi_normal_n _npi_gumbel _npi_logistic": {"loc": "None", "scale": "None"},
    "_npi_uniform _npi_uniform_n": {"low": "None", "high": "None"},
    "_npi_gamma": {"shape": "None", "scale": "None"},
    "_npi_bernoulli": {"prob": "None", "logit": "None"},
    "_npi_rot90": {"axes": "(0, 1)"},
    "_npi_flip": {"axis": "(0, 1, 2)"},
    "_contrib_SyncBatchNorm": {"key": "sample"},
}
# Inputs that it takes in one dtype only.
_DTYPES = {
    "_contrib_hawkesll": {5: "int32"},
    "_npx_constraint_check": {0: "bool"},
    "_npi_pinv": {1: "float32"},
}


def invoke(name: str, inputs: list[Any], attributes: dict[str, str]) -> list[Any]:
    """By the registered name, since many operators have no function that takes their attributes."""
    handle = ctypes.c_void_p()
    mx.base.check_call(mx.base._LIB.NNGetOpHandle(name.encode(), ctypes.byref(handle)))
    keys, values = list(attributes), list(attributes.values())
    out = _targets(name, inputs, attributes)
    found = mx.nd._internal._imperative_invoke(handle.value, inputs, keys, values, out, False, True)
    return found if out is None else out


def _targets(name: str, inputs: list[Any], attributes: dict[str, str]) -> list[Any] | None:
    """Some operators work only with `out=`."""
    if "boolean_mask_assign" in name or name == "_scatter_set_nd":
        inputs[0] = inputs[0].copy()
        return inputs[:1]
    if "multi_" in name and name.endswith("_update"):
        count = int(attributes.get("num_weights") or attributes["num_tensors"])
        each = (len(inputs) - 2 * name.startswith("preloaded")) // count
        return [inputs[i * each].copy() for i in range(count)]
    if name == "_set_value":
        return [mx.nd.empty(json.loads(attributes["shape"].replace("(", "[").replace(")", "]")))]
    return [mx.nd.empty(inputs[0].shape)] if name == "_copyto" else None


def answer_in(call: dict[str, Any], real: str) -> dict[str, Any]:
    def array(position: int, x: np.ndarray) -> Any:
        dtype = _DTYPES.get(call["name"], {}).get(position, real if x.dtype == "f8" else x.dtype)
        storage, count = _SPARSE.get(call["name"], ("", 0))
        dense = mx.nd.array(x, dtype=dtype)
        return dense.tostype(storage) if position < count else dense

    def updates(inputs: list[Any]) -> list[np.ndarray]:
        return [inputs[position].asnumpy() for position in call["updated"]]

    inputs = [array(*pair) for pair in enumerate(call["inputs"])]
    with mx.autograd.pause(call["training"]):
        outputs = invoke(call["name"], inputs.copy(), call["attributes"])
    found = {"outputs": [y.asnumpy() for y in outputs], "updates": updates(inputs)}
    if not call["positions"]:
        return found
    inputs = [array(*pair) for pair in enumerate(call["inputs"])]
    for position in call["positions"]:
        inputs[position].attach_grad()
    try:
        with mx.autograd.record(call["training"]):
            outputs = invoke(call["name"], inputs.copy(), call["attributes"])
        heads = [
            mx.nd.array(h, dtype=y.dtype).reshape_like(y) for h, y in zip(call["heads"], outputs)
        ]
        mx.autograd.backward(outputs[: len(heads)], heads, train_mode=call["training"])
        found["gradients"] = [inputs[position].grad.asnumpy() for position in call["positions"]]
        found["updates"] = updates(inputs)  # It moves statistics in the backward pass.
    except mx.MXNetError:
        pass  # It has no gradient, which the caller notes.
    return found


def answer(call: dict[str, Any]) -> dict[str, Any]:
    for names, defaults in _DEFAULTS.items():
        if call["name"] in names.split():
            call["attributes"] = defaults | call["attributes"]
    with mx.np_shape(call["np_shape"]):
        for real in ("float64", "float32"):
            with contextlib.suppress(mx.MXNetError):
                return answer_in(call, real)
        return answer_in(call, "float16" if "mp_" in call["name"] else "float32")


if __name__ == "__main__":
    serve(answer)
