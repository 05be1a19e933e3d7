import numpy as np
import pytest

import mxnet as mx


class Power(mx.operator.CustomOp):
    def __init__(self, exponent):
        self.exponent, self.calls = exponent, 0

    def forward(self, is_train, req, in_data, out_data, aux):
        self.calls += 1
        aux[0][:] = self.calls
        self.slope = self.exponent * in_data[0] ** (self.exponent - 1)
        self.assign(out_data[0], req[0], in_data[0] ** self.exponent + in_data[1])

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * self.slope)
        self.assign(in_grad[1], req[1], out_grad[0].sum(axis=0))


@mx.operator.register("power")
class PowerProp(mx.operator.CustomOpProp):
    def __init__(self, exponent):
        super().__init__()
        self.exponent = int(exponent)

    def list_arguments(self):
        return ["data", "shift"]

    def list_auxiliary_states(self):
        return ["calls"]

    def infer_shape(self, in_shape):
        return [in_shape[0], in_shape[0][1:]], [in_shape[0]], [[1]]

    def create_operator(self, ctx, in_shapes, in_dtypes):
        return Power(self.exponent)


VALUES = np.arange(6, dtype="f4").reshape(2, 3)


def test_each_pending_call_keeps_its_own_operator():
    first, second, shift = mx.nd.array(VALUES), mx.nd.array(-VALUES), mx.nd.ones(3)
    for array in (first, second, shift):
        array.attach_grad()
    op = mx.nd.CachedOp(mx.sym.Custom(mx.sym.var("x") * 1, op_type="power", exponent=3))
    with mx.autograd.record():
        total = op(first, shift, mx.nd.zeros(1)) + op(second * 2, shift, mx.nd.zeros(1))
    total.backward()
    np.testing.assert_allclose(total.asnumpy(), 2 - 7 * VALUES**3)
    np.testing.assert_allclose(first.grad.asnumpy(), 3 * VALUES**2)
    np.testing.assert_allclose(second.grad.asnumpy(), 24 * VALUES**2)
    np.testing.assert_allclose(shift.grad.asnumpy(), 4)


def test_a_bound_operator_keeps_its_state_and_survives_a_file():
    symbol = mx.sym.Custom(data=mx.sym.var("x"), op_type="power", exponent=2, name="p")
    symbol = mx.sym.load_json(symbol.tojson())
    assert symbol.infer_shape(x=(2, 3)) == ([(2, 3), (3,)], [(2, 3)], [(1,)])
    executor = symbol.simple_bind(mx.cpu(), x=(2, 3))
    for _ in range(3):
        executor.forward(is_train=True, x=VALUES)
        executor.backward()
    assert executor.aux_dict["p_calls"].asscalar() == 3
    np.testing.assert_allclose(executor.grad_dict["x"].asnumpy(), 2 * VALUES)


def test_errors_name_the_operator():
    x = mx.nd.ones((2, 3))
    with pytest.raises(mx.MXNetError, match="registered as 'absent'"):
        mx.nd.Custom(x, op_type="absent")
    with pytest.raises(mx.MXNetError, match=r"Custom\(power\).*shift must have shape"):
        mx.nd.Custom(x, mx.nd.ones(4), mx.nd.ones(1), op_type="power", exponent=2)
    with pytest.raises(mx.MXNetError, match=r"PowerProp.*ValueError"):
        mx.nd.Custom(x, x[0], mx.nd.ones(1), op_type="power", exponent="two")


def test_a_numpy_loss_of_the_oldest_kind_ignores_what_follows():
    class Loss(mx.operator.NumpyOp):
        def backward(self, out_grad, in_data, out_data, in_grad):
            in_grad[0][:] = np.sin(in_data[0])

    symbol = mx.sym.BlockGrad(Loss(need_top_grad=False)(mx.sym.var("x")))
    executor = symbol.simple_bind(mx.cpu(), x=(2, 3))
    np.testing.assert_array_equal(executor.forward(is_train=True, x=VALUES)[0].asnumpy(), VALUES)
    executor.backward()
    np.testing.assert_allclose(executor.grad_dict["x"].asnumpy(), np.sin(VALUES))


def test_the_oldest_autograd():
    gradient = mx.contrib.autograd.grad(lambda a, b: a * b * b, argnum=1)
    np.testing.assert_allclose(
        gradient(mx.nd.array(VALUES), mx.nd.ones((2, 3)))[0].asnumpy(), 2 * VALUES
    )


def test_the_listing_describes_attributes():
    listed = mx.operator.get_operator_arguments("clip")
    assert listed.names == ["data", "a_min", "a_max"]
    assert {"clip", "Custom"} <= set(mx.operator.get_all_registered_operators())


@pytest.mark.parametrize("path", ["rtc.CudaModule", "library.load", "np.fft"])
def test_what_is_missing_says_so(path):
    module, name = path.split(".")
    with pytest.raises(AttributeError, match="remx does not have"):
        getattr(getattr(mx, module), name)


class Counting(mx.operator.CustomOp):
    """Multiplies by the number of times that it has run."""

    calls = 0

    def forward(self, is_train, req, in_data, out_data, aux):
        self.calls += 1
        self.assign(out_data[0], req[0], in_data[0] * self.calls)


@mx.operator.register("counting")
class CountingProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return Counting()


def counting(x):
    return mx.sym.Custom(x, op_type="counting", name="same_name")


@pytest.mark.parametrize(
    ("symbol", "power"),
    [
        (counting(mx.sym.var("x")), 1),
        (counting(counting(mx.sym.var("x"))), 2),
        (mx.sym.contrib.foreach(lambda row, _: (counting(row), []), mx.sym.var("x"), [])[0], 1),
    ],
)
def test_each_executor_has_its_own_operator_in_both_modes(symbol, power):
    first, second = (symbol.simple_bind(mx.cpu(), x=(2, 3)) for _ in range(2))
    reshaped = first.reshape(x=(2, 3))
    for count, is_train in enumerate([True, False, True, False], 1):
        for executor in (first, second, reshaped):
            (output,) = executor.forward(is_train, x=np.ones((2, 3)))
            np.testing.assert_array_equal(output.asnumpy(), count**power)


def test_a_module_predicts_with_the_operator_that_it_trained():
    module = mx.mod.Module(
        mx.sym.LinearRegressionOutput(counting(mx.sym.var("data")), name="softmax")
    )
    module.bind([("data", (1, 1))], [("softmax_label", (1, 1))])
    module.init_params()
    ones = [mx.nd.ones((1, 1))]
    module.forward(mx.io.DataBatch(ones, ones), is_train=True)
    module.forward(mx.io.DataBatch(ones), is_train=False)
    assert module.get_outputs()[0].asscalar() == 2


@pytest.mark.parametrize("hybridize", [False, True])
def test_each_call_of_a_block_has_a_new_operator(hybridize):
    block = mx.gluon.nn.HybridLambda(lambda F, x: F.Custom(x, op_type="counting"))
    block.hybridize(hybridize)
    assert [block(mx.nd.ones(1)).asscalar() for _ in range(2)] == [1, 1]
