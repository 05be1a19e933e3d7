"""Contexts name where arrays live. All are the same main memory, the pretended GPUs too."""

import operator
import threading
from typing import ClassVar

from remx.core.cache import clear_caches
from remx.core.devices import check_gpu, main_memory
from remx.core.errors import MXNetValueError
from remx.core.memory import release_idle
from remx.core.settings import settings


class _Scopes(threading.local):
    def __init__(self) -> None:
        self.entered: list[Context] = []


_scopes = _Scopes()


class _WithDefault(type):
    @property
    def default_ctx(cls) -> "Context":
        """This thread's current context. Setting it lasts until an enclosing `with` block ends."""
        return current_context()

    @default_ctx.setter
    def default_ctx(cls, ctx: "Context") -> None:
        _scopes.entered[-1:] = [ctx]


class Context(metaclass=_WithDefault):
    """A kind of device and its number. `with context:` makes it the thread's default."""

    devtype2str: ClassVar = {1: "cpu", 2: "gpu", 3: "cpu_pinned", 5: "cpu_shared"}
    devstr2type: ClassVar = {kind: number for number, kind in devtype2str.items()}

    def __init__(self, device_type: "str | Context", device_id: int = 0) -> None:
        if isinstance(device_type, Context):
            device_id, device_type = device_type.device_id, device_type.device_type
        if device_type not in self.devstr2type:
            kinds = ", ".join(self.devstr2type)
            raise MXNetValueError(f"the device type must be one of {kinds}, not {device_type!r}")
        self.device_typeid: int = self.devstr2type[device_type]
        self.device_id: int = operator.index(device_id)

    @property
    def device_type(self) -> str:
        """The kind of device, such as "cpu"."""
        return self.devtype2str[self.device_typeid]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Context):
            return False
        return (self.device_typeid, self.device_id) == (other.device_typeid, other.device_id)

    def __hash__(self) -> int:
        return self.device_id * 8 + self.device_typeid

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __enter__(self) -> "Context":
        _scopes.entered.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _scopes.entered.pop()

    def empty_cache(self) -> None:
        """Free idle buffers and cached kernels. Arrays are unaffected."""
        clear_caches()
        release_idle()


def cpu(device_id: int = 0) -> Context:
    """A context in main memory. The number is only a label."""
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """The context of page-locked memory, which without a GPU is ordinary memory."""
    return Context("cpu_pinned", device_id)


def gpu(device_id: int = 0) -> Context:
    """A GPU context. It holds arrays only if REMX_GPUS provides it, and computes on the CPU."""
    return Context("gpu", device_id)


def num_gpus() -> int:
    """How many gpu contexts can be used: the environment variable REMX_GPUS, or none."""
    return settings.gpus


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """The free and the total bytes of a pretended GPU, which has an equal share of main memory."""
    check_gpu(device_id)
    free, total = main_memory()
    return free // settings.gpus, total // settings.gpus


def _is_same_device(first: Context, second: Context) -> bool:
    """Pinned and shared memory are the same device as plain memory."""
    return first.device_id == second.device_id and (
        first.device_typeid == second.device_typeid
        or "gpu" not in (first.device_type, second.device_type)
    )


_MAIN = cpu()


def current_context() -> Context:
    """The innermost context that this thread has entered, or cpu(0)."""
    entered = _scopes.entered
    return entered[-1] if entered else _MAIN
