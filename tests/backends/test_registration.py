"""A backend that is written and registered here runs a network, with no edit elsewhere."""

import ctypes

import numpy as np
import pytest
from compiler.ways import assert_close, kernel_names, normal, reference, run

from remx.backends.interface import Backend, DeclinedError, Kernel
from remx.backends.registry import Registration, register, unregister
from remx.core.layout import row_major
from remx.core.settings import settings
from remx.ops.nn.softmax import Normalize
from remx.ops.primitives.matmul import MatMul
from remx_cli.commands import doctor


def array_at(address, shape):
    return np.ctypeslib.as_array(ctypes.cast(int(address), ctypes.POINTER(ctypes.c_float)), shape)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


class Toy(Backend):
    whole_operators = frozenset({Normalize})

    def describe(self):
        return "two kernels"

    def lower(self, op, inputs, outputs):
        function = {MatMul: np.matmul, Normalize: softmax}.get(type(op))
        if function is None:
            raise DeclinedError("it is only a toy")
        shapes = [slot.type.shape for slot in (*inputs, *outputs)]

        def launcher(words):
            def launch():
                *operands, result = map(array_at, words, shapes)
                result[...] = function(*operands)

            return launch

        layouts = list(map(row_major, shapes))
        return Kernel(f"toy:{function.__name__}:plain", layouts[:-1], layouts[-1:], launcher)


@pytest.fixture
def toy():
    register(entry := Registration("toy", "Toy", 0, Toy))
    yield
    unregister(entry)


def network(F, x, first, second):
    hidden = F.relu(F.FullyConnected(x, first, num_hidden=24, no_bias=True))
    return [F.softmax(F.FullyConnected(hidden, second, num_hidden=5, no_bias=True) / 20)]


@pytest.mark.parametrize("others", [True, False])
def test_it_runs_a_network_alone_or_ahead_of_the_others(toy, plans, others):
    x, first, second = normal((32, 12), (24, 12), (5, 24))
    with settings.override(llvm=others, onednn=others):
        (found,) = run(network, [x, first, second], "hybridized")
    assert_close(found, softmax(np.maximum(x @ first.T, 0) @ second.T / 20))
    own = [name.split(":")[1] for name in kernel_names(plans) if name.startswith("toy:")]
    assert own == ["matmul", "matmul", "softmax"]


def test_it_trains(toy, plans):
    values = normal((32, 12), (24, 12), (5, 24))
    expected = reference(network, values, training=True)
    for pair in zip(run(network, values, "hybridized", training=True), expected, strict=True):
        assert_close(*pair)
    assert kernel_names(plans).count("toy:matmul:plain") == 6


def test_the_doctor_lists_it(toy):
    assert "Toy           two kernels" in doctor.show(doctor.run(None)).splitlines()
