import os
import subprocess
import sys
from pathlib import Path

import pytest

import mxnet as mx
from mxnet import nd


def test_importing_loads_no_sub_package():
    program = (
        "import sys, mxnet; print([m for m in sys.modules if 'remx.ops' in m or 'gluon' in m])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_aliases_and_missing_names():
    assert mx.nd is mx.ndarray and mx.rnd is mx.random and mx.np_shape is mx.util.np_shape
    assert nd.relu is nd.op.relu and "relu" in dir(nd) and "relu" in nd.__all__
    assert not hasattr(nd._internal, "_constant")
    for module in (mx, nd, nd.contrib, nd.random, mx.autograd):
        with pytest.raises(AttributeError, match=f"remx does not have {module.__name__}.nothing"):
            _ = module.nothing


def test_contexts():
    with mx.cpu(2):
        with mx.cpu_pinned():
            pinned = nd.ones(1)
        array = nd.random.uniform()
    assert mx.current_context() == mx.cpu() == (pinned + 1).context
    assert pinned.context == mx.Context("cpu_pinned")
    assert {x.ctx for x in (array, array + 1, array[0], array.relu())} == {mx.cpu(2)}
    assert array.as_in_context(mx.cpu(2)) is array


@pytest.mark.parametrize(
    "place",
    [
        lambda ctx: nd.zeros(1, ctx),
        lambda ctx: nd.array([1], ctx),
        lambda ctx: nd.ones(1).as_in_context(ctx),
        lambda ctx: nd.random.normal(ctx=ctx),
        lambda ctx: nd.zeros((1, 1), ctx, stype="csr"),
    ],
)
def test_there_is_no_gpu(place):
    assert mx.context.num_gpus() == 0
    with pytest.raises(mx.MXNetError, match=r"CPU only.*gpu\(0\)"):
        place(mx.gpu())


def test_shape_rules():
    @mx.use_np_shape
    class Scoped:
        def total(self):
            return nd.ones(2).sum()

    assert Scoped().total().shape == ()
    assert nd.ones(2).sum().shape == (1,) and not mx.is_np_shape()
    with pytest.raises(ValueError, match="shape rules"):
        mx.util.set_np(shape=False)
    assert not mx.is_np_shape() and not mx.is_np_array()


def test_bulk_restores_its_hint():
    with mx.engine.bulk(8):
        assert mx.engine.set_bulk_size(4) == 8
    assert mx.engine.set_bulk_size(0) == 0


def test_arrays_behave_the_same_under_the_threaded_engine():
    folder = Path(__file__).parent
    run = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-qx",
            "-p",
            "no:cacheprovider",
            folder,
            "--ignore",
            __file__,
        ],
        env=os.environ | {"MXNET_ENGINE_TYPE": "ThreadedEngine", "MXNET_CPU_WORKER_NTHREADS": "2"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
