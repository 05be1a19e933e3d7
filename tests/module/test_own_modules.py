"""Programs that train with MXNet's helpers in place of Module's own steps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import model, nd
from mxnet.executor_manager import DataParallelExecutorManager, _split_input_slice
from mxnet.module.base_module import _parse_data_desc
from mxnet.module.executor_group import DataParallelExecutorGroup

X, Y = np.arange(8, dtype="float32").reshape(4, 2), np.float32([[1], [0], [2], [1]])
TWO = [mx.cpu(0), mx.cpu(1)]
# One step of 0.01 from weights of ones, down the summed squared error.
STEPPED = 1 - 0.01 * (X.sum(1, keepdims=True) - Y).T @ X


def network(_=None):
    line = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, no_bias=True, name="f")
    return mx.sym.LinearRegressionOutput(line, mx.sym.var("label"))


def batches():
    return mx.io.NDArrayIter(X, Y, 4, label_name="label")


def test_rows_follow_the_loads():
    assert _split_input_slice(12, [1, 2]) == [slice(0, 4), slice(4, 12)]
    with pytest.raises(ValueError):
        _split_input_slice(1, [1, 1])


@pytest.mark.parametrize("sym_gen", [None, network])
def test_a_manager_trains_on_two_contexts(sym_gen):
    data, arguments = batches(), network().list_arguments()
    data.default_bucket_key = 0
    manager = DataParallelExecutorManager(
        network(), TWO, data, arguments, ["f_weight"], [], [1, 3], sym_gen=sym_gen
    )
    weights, error, batch = {"f_weight": nd.ones((1, 2))}, mx.metric.MAE(), next(data)
    batch.bucket_key = 1
    batch.provide_data, batch.provide_label = data.provide_data, data.provide_label
    manager.set_params(weights, {})
    store, _ = model._create_kvstore("device", 2, weights)
    model._initialize_kvstore(store, manager.param_arrays, weights, ["f_weight"], False)
    manager.load_data_batch(batch)
    manager.forward(is_train=True)
    manager.backward()
    manager.update_metric(error, batch.label)
    updater = mx.optimizer.get_updater(mx.optimizer.SGD(learning_rate=0.01))
    model._update_params(manager.param_arrays, manager.grad_arrays, updater, 2, store, ["f_weight"])
    manager.copy_to(weights, {})
    assert_allclose(weights["f_weight"].asnumpy(), STEPPED, atol=1e-6)
    assert error.get()[1] == (0 + 8) / 2  # the mean of the two contexts' errors


class OwnSteps(mx.mod.Module):
    def bind(self, data_shapes, label_shapes):
        names = self.data_names, self.label_names
        self._data_shapes, self._label_shapes = _parse_data_desc(*names, data_shapes, label_shapes)
        shapes, loads = (self._data_shapes, self._label_shapes), self._work_load_list
        self._exec_group = DataParallelExecutorGroup(
            self._symbol, self._context, loads, *shapes, self._param_names, True, False
        )
        self.binded = self.for_training = True

    def init_optimizer(self, kvstore):
        self._optimizer = mx.optimizer.SGD(learning_rate=0.01, momentum=0.5)
        values, arrays = self._arg_params, self._exec_group.param_arrays
        store, in_store = model._create_kvstore(kvstore, len(self._context), values)
        self._kvstore, self._update_on_kvstore = store, in_store
        if in_store:
            model._initialize_kvstore(store, arrays, values, self._param_names, True)
            store.set_optimizer(self._optimizer)
        else:
            self._updater = mx.optimizer.get_updater(self._optimizer)
        self.optimizer_initialized = True


@pytest.mark.parametrize("contexts", [TWO, TWO[:1]])
def test_a_subclass_binds_and_makes_its_optimizer_itself(contexts, tmp_path):
    data, module = batches(), OwnSteps(network(), label_names=["label"], context=contexts)
    module.bind(data.provide_data, data.provide_label)
    module.init_params(mx.init.One())
    module.init_optimizer("local")
    module.forward_backward(next(data))
    module.update()
    assert module._params_dirty
    assert_allclose(module.get_params()[0]["f_weight"].asnumpy(), STEPPED, atol=1e-6)

    module.save_optimizer_states(tmp_path / "states")
    module.init_optimizer("local")
    module.load_optimizer_states(tmp_path / "states")
    for gradient in module._exec_group.grad_arrays[0]:
        gradient[:] = 0
    module.update()  # by momentum alone
    expected = STEPPED + (STEPPED - 1) / 2
    assert_allclose(module.get_params()[0]["f_weight"].asnumpy(), expected, atol=1e-6)
