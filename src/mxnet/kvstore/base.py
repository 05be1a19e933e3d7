"""What a Trainer needs of a store, and how stores are found by name."""

import warnings
from typing import Any, ClassVar, TypeVar

from mxnet.context import num_gpus
from mxnet.kvstore._arguments import Arrays, Keys, by_key
from mxnet.kvstore._transfers import spread, total
from remx.core.errors import MXNetError
from remx.core.notices import warn_once

__all__ = ["KVStoreBase", "create"]

Class = TypeVar("Class", bound=type)

_LOCAL_KINDS = (
    "local",
    "device",
    "local_update_cpu",
    "local_allreduce_cpu",
    "local_allreduce_device",
)
_DISTRIBUTED_KINDS = ("dist_sync", "dist_device_sync", "dist_sync_device", "dist", "horovod")


class KVStoreBase:
    """A subclass defines `broadcast`, `pushpull`, `is_capable` and the three properties.

    One that is capable of `OPTIMIZER` also defines the methods about optimizers.
    """

    OPTIMIZER = "optimizer"
    kv_registry: ClassVar[dict[str, Any]] = {}

    @staticmethod
    def register(klass: Class) -> Class:
        """A class decorator that lets `create` find a store by its name in lower case."""
        name, known = klass.__name__.lower(), KVStoreBase.kv_registry
        if name in known:
            warnings.warn(f"{klass} replaces {known[name]}", stacklevel=2)
        known[name] = klass
        return klass

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {what}")

    def broadcast(self, key: Keys, value: Arrays, out: Arrays, priority: int = 0) -> None:
        """Start a key with the first worker's `value`, and copy that to `out`."""
        raise self._lacks("broadcast")

    def pushpull(self, key: Keys, value: Arrays, out: Arrays = None, priority: int = 0) -> None:
        """Sum `value` over contexts and workers, and write the outcome to `out` or to `value`."""
        raise self._lacks("pushpull")

    def is_capable(self, capability: str) -> bool:
        """Whether the store has a capability, of which there is one: `OPTIMIZER`."""
        raise self._lacks("is_capable")

    def set_optimizer(self, optimizer: Any) -> None:
        """From now on, treat what is pushed as the gradient of what is stored."""
        raise self._lacks("set_optimizer")

    def save_optimizer_states(self, fname: Any, dump_optimizer: bool = False) -> None:
        """Write the optimizer's states, and if asked the optimizer itself, to a file."""
        raise self._lacks("save_optimizer_states")

    def load_optimizer_states(self, fname: Any) -> None:
        """Read what `save_optimizer_states` wrote."""
        raise self._lacks("load_optimizer_states")

    @property
    def type(self) -> str:
        """The name that the store was created by."""
        raise self._lacks("type")

    @property
    def rank(self) -> int:
        """This worker's number."""
        raise self._lacks("rank")

    @property
    def num_workers(self) -> int:
        """How many processes share the store."""
        raise self._lacks("num_workers")


def check_capability(capability: str) -> None:
    if capability.lower() != KVStoreBase.OPTIMIZER:
        raise MXNetError(f"the only capability is {KVStoreBase.OPTIMIZER!r}, not {capability!r}")


@KVStoreBase.register
class TestStore(KVStoreBase):
    """The least that a store can be: it copies and sums in this process, and keeps nothing."""

    __test__ = False  # or pytest would collect it
    type, rank, num_workers = "teststore", 0, 1

    def broadcast(self, key: Keys, value: Arrays, out: Arrays, priority: int = 0) -> None:
        targets = by_key(key, out, "out")
        for name, sources in by_key(key, value, "value").items():
            spread(sources[0], targets[name])

    def pushpull(self, key: Keys, value: Arrays, out: Arrays = None, priority: int = 0) -> None:
        targets = by_key(key, value if out is None else out, "out")
        for name, terms in by_key(key, value, "value").items():
            spread(total(terms, terms[0].context), targets[name])

    @staticmethod
    def is_capable(capability: str) -> bool:
        check_capability(capability)
        return False


def check_kind(name: Any) -> str:
    """The name in lower case, unless it asks for what remx lacks. An unknown one means "local"."""
    if not isinstance(name, str):
        raise TypeError(f"a store's name is a str, not {name!r}")
    kind = name.lower()
    if kind in KVStoreBase.kv_registry or kind in _LOCAL_KINDS or kind in _DISTRIBUTED_KINDS:
        return kind
    if kind == "nccl":
        if num_gpus():
            return kind
        raise MXNetError(
            "the kvstore 'nccl' needs GPUs; use 'local', or pretend N with REMX_GPUS=N"
        )
    if kind == "byteps" or (kind.startswith("dist") and "async" in kind):
        raise MXNetError(
            f"remx has no kvstore {name!r}: it needs parameter servers, and here the workers sum "
            "their gradients among themselves. Use 'dist_sync', which takes one step with the "
            "gradients of all workers, under `mpiexec -n N` or `srun`"
        )
    known = ", ".join([*_LOCAL_KINDS, *_DISTRIBUTED_KINDS, *KVStoreBase.kv_registry])
    if "dist" in kind:
        raise MXNetError(f"remx has no kvstore {name!r}; there are {known}")
    warn_once(f"there is no kvstore {name!r}, so it is a local one; there are {known}")
    return kind


def is_distributed(name: str) -> bool:
    """Whether `create` makes our store for several processes of this name."""
    return name.lower() in _DISTRIBUTED_KINDS and name.lower() not in KVStoreBase.kv_registry


def create(name: str = "local") -> Any:
    """A new store. "local" and "device" serve one process, and are alike on CPUs. "dist_sync",
    "dist_device_sync" and "horovod" serve the ranks of an MPI job. Others can be registered.
    """
    from mxnet.kvstore.kvstore import KVStore

    kind = check_kind(name)
    if is_distributed(kind):
        from mxnet.kvstore.distributed import DistributedKVStore

        return DistributedKVStore(kind)
    registered = KVStoreBase.kv_registry.get(kind)
    return KVStore(kind) if registered is None else registered()
