import bz2
import gzip
import os
import struct
import zipfile

import numpy as np
import pytest

import mxnet as mx
from mxnet import test_utils as tu

ONE = np.ones((2, 2), "float32")
x = mx.sym.var("x")


def consistency(other):
    settings = [
        {"ctx": mx.cpu(), "x": (3, 4), "type_dict": {"x": t}} for t in ("float64", "float32")
    ]
    tu.check_consistency([x * x, other], settings)


def normal(scale):
    from scipy.stats import norm

    buckets, chances = tu.gen_buckets_probs_with_ppf(norm.ppf, 5)
    tu.verify_generator(lambda n: scale * np.random.randn(n), buckets, chances, nsamples=20000)


def hybridizing(extra):
    class Net(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, data):
            return data * (2 + extra * (F is mx.sym))

    tu.check_gluon_hybridize_consistency(Net, [mx.nd.array(ONE)])


def optimizers(extra):
    first, second = (mx.optimizer.SGD(learning_rate=r, momentum=0.9) for r in (0.1, 0.1 + extra))
    tu.compare_optimizer(first, second, (3, 4), "float32")


# Each passes for the error 0, and must fail for 0.01.
CHECKS = {
    "equal": lambda e: tu.assert_almost_equal(mx.nd.array(ONE), ONE * (1 + e / 5)),
    "double": lambda e: tu.assert_almost_equal(np.ones(2), 1 + e / 100),
    "share": lambda e: tu.assert_almost_equal_with_err([0.0, 1, 1], [5, 1 + e, 1], etol=0.4),
    "nan": lambda e: tu.assert_almost_equal_ignore_nan([np.nan, 1], [5, 1 + e]),
    "forward": lambda e: tu.check_symbolic_forward(x * 2, [ONE], [ONE * (2 + e)]),
    "backward": lambda e: tu.check_symbolic_backward(x * 2, [ONE], [ONE], [ONE * (2 + e)]),
    "add": lambda e: tu.check_symbolic_backward(x, [ONE], [ONE], [ONE + e], grad_req="add"),
    "numeric": lambda e: tu.check_numeric_gradient(x * x + 3 * e * mx.sym.BlockGrad(x), [ONE]),
    "consistency": lambda e: consistency(x * x + e * (x - mx.sym.BlockGrad(x))),
    "generator": lambda e: normal(1 + 10 * e),
    "hybridize": hybridizing,
    "optimizer": optimizers,
}


@pytest.mark.parametrize("check", CHECKS.values(), ids=CHECKS)
def test_checkers_accept_the_right_and_reject_the_wrong(check):
    np.random.seed(0)
    check(0)
    with pytest.raises(AssertionError):
        check(0.01)


def test_comparisons_at_the_edges():
    assert not tu.almost_equal(np.nan, np.nan)
    assert tu.almost_equal([np.nan, np.inf], [np.nan, np.inf], equal_nan=True)
    assert not tu.almost_equal(np.int64(2**62), np.int64(2**62 + 1))
    with pytest.raises(AssertionError, match="shapes"):
        tu.assert_almost_equal(ONE, ONE[0], use_broadcast=False)
    with pytest.raises(AssertionError, match=r"(?s)2 of 3 .*at \(2,\): a=9.*at \(0,\)"):
        tu.assert_almost_equal([2, 1, 9.0], [1, 1, 1.0])


def test_numeric_grad_leaves_the_point_in_place():
    executor = (x**3).simple_bind(mx.cpu(), type_dict={"x": "float64"}, x=(2,))
    found = tu.numeric_grad(executor, {"x": np.array([1.0, 2.0])}, dtype="float64")
    np.testing.assert_allclose(found["x"], [3, 12], rtol=1e-7)
    np.testing.assert_array_equal(executor.arg_dict["x"].asnumpy(), [1, 2])


def test_references_and_matrices():
    values = np.arange(24.0).reshape(2, 3, 4)
    assert tu.same(tu.np_reduce(values, (-1, 0), True, np.sum), values.sum((0, 2), keepdims=True))
    assert tu.same(tu.collapse_sum_like(values, (3, 1)), values.sum((0, 2))[:, None])
    assert not np.linalg.eigvals(tu.new_matrix_with_real_eigvals_nd((2, 4, 4))).imag.any()
    symmetric = tu.new_sym_matrix_with_real_eigvals_2d(3)
    np.testing.assert_allclose(symmetric, symmetric.T, atol=1e-12)


def test_environment_and_default_context_are_restored():
    with pytest.raises(KeyError), tu.environment("REMX_TEST_VARIABLE", "1"):
        assert os.environ["REMX_TEST_VARIABLE"] == "1"
        raise KeyError
    assert "REMX_TEST_VARIABLE" not in os.environ
    tu.set_default_context(mx.cpu(1))
    try:
        assert tu.rand_ndarray((2,)).context == mx.cpu(1)
    finally:
        tu.set_default_context(mx.cpu())


def test_retry_gives_up():
    attempts = []

    @tu.retry(3)
    def failing():
        attempts.append(None)
        raise AssertionError

    tu.assert_exception(failing, AssertionError)
    assert len(attempts) == 3
    with pytest.raises(AssertionError):
        tu.assert_exception(len, TypeError, [])


def test_files_that_are_there_are_not_fetched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(mx.gluon.utils, "download", lambda *_, **__: pytest.fail("fetched"))
    for stem in ("train", "t10k"):
        images = struct.pack(">4I", 0x803, 1, 28, 28) + b"\xff" * 784
        (tmp_path / f"{stem}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        labels = struct.pack(">2IB", 0x801, 1, 7)
        (tmp_path / f"{stem}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
    mnist = tu.get_mnist()
    assert tu.same(mnist["test_data"], np.ones((1, 1, 28, 28)))
    assert tu.same(mnist["train_label"], [7])
    os.mkdir("data")
    for path in tmp_path.glob("*.gz"):
        path.rename(tmp_path / "data" / path.name)
    tu.get_mnist_ubyte()
    assert (tmp_path / "data" / "t10k-labels-idx1-ubyte").read_bytes() == labels
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.txt", "zipped")
    (tmp_path / "b.bz2").write_bytes(bz2.compress(b"packed"))
    tu.get_zip_data(".", "unused", "a.zip")
    tu.get_bz2_data(".", "b.txt", "unused", "b.bz2")
    assert [(tmp_path / name).read_text() for name in ("a.txt", "b.txt")] == ["zipped", "packed"]


def test_check_speed_runs_both_kinds_of_pass():
    assert tu.check_speed(x * 2, N=1, x=(2,)) > 0
    assert tu.check_speed(x * 2, {"x": ONE}, N=1, typ="forward") > 0
