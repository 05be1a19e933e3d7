"""The steps of an update, for programs that write their own Module. `mxnet.model` offers them.

Each `*_arrays` list has, for each parameter, an array per context.
"""

from collections.abc import Sequence
from typing import Any

from mxnet import kvstore as stores
from mxnet.module.parameters import Params
from mxnet.module.updates import store_for
from mxnet.ndarray import NDArray

Replicas = Sequence[Sequence[NDArray]]


def _create_kvstore(kvstore: Any, num_device: int, arg_params: Params) -> tuple[Any, bool]:
    """The store, and whether it runs the optimizer. Programs ask a "dist" one for its rank."""
    if isinstance(kvstore, str) and "dist" in kvstore:
        kvstore = stores.create(kvstore)
    return store_for(kvstore, num_device, arg_params)


def _create_sparse_kvstore(kvstore: Any) -> tuple[Any, bool]:
    """The same for row_sparse weights, which only a store can update."""
    store = stores.create(kvstore) if isinstance(kvstore, str) else kvstore
    if not isinstance(store, stores.KVStore):
        raise TypeError(f"row_sparse weights need a KVStore or its name, not {kvstore!r}")
    return store, True


def _initialize_kvstore(
    kvstore: Any,
    param_arrays: Replicas,
    arg_params: Params,
    param_names: Sequence[str],
    update_on_kvstore: bool,
) -> None:
    for name, replicas in zip(param_names, param_arrays):
        if arg_params[name].stype == "default":  # so that all ranks start alike
            kvstore.broadcast(name, arg_params[name], out=replicas)
        else:
            kvstore.init(name, arg_params[name])


def _update_params_on_kvstore(
    param_arrays: Replicas, grad_arrays: Replicas, kvstore: Any, param_names: Sequence[str]
) -> None:
    """Gives the store the gradients, and fetches what it makes of them into `param_arrays`."""
    for name, targets, gradients in zip(param_names, param_arrays, grad_arrays):
        if gradients[0] is None:
            continue
        if targets[0].stype == gradients[0].stype == "default":
            kvstore.pushpull(name, gradients, out=targets)
        else:
            kvstore.push(name, gradients)
            kvstore.pull(name, out=targets)


def _update_params(
    param_arrays: Replicas,
    grad_arrays: Replicas,
    updater: Any,
    num_device: int,
    kvstore: Any = None,
    param_names: Sequence[str] = (),
) -> None:
    """Has `updater` step each replica, once the store, if any, has summed the gradients."""
    if kvstore:
        if len(param_names) < len(grad_arrays):
            raise ValueError("a store needs the name of every parameter in param_names")
        _update_params_on_kvstore(grad_arrays, grad_arrays, kvstore, param_names)
    trained = [i for i, gradients in enumerate(grad_arrays) if gradients[0] is not None]
    for device in range(len(param_arrays[0]) if trained else 0):
        updater(
            [i * num_device + device for i in trained],
            [grad_arrays[i][device] for i in trained],
            [param_arrays[i][device] for i in trained],
        )
