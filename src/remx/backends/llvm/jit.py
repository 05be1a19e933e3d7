"""Finds kernels or has them compiled, loads them, and wraps them for Plans."""

import ctypes
import functools
import itertools
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from remx.backends import costs
from remx.backends.interface import Kernel, Layout
from remx.backends.llvm import disk_cache
from remx.backends.llvm.compilation import Compilation, initialize, name_of
from remx.backends.llvm.language.arguments import Arguments, Number, flattened
from remx.backends.llvm.language.builder import Builder
from remx.backends.llvm.pool import workers
from remx.backends.llvm.pool.protocol import Protocol
from remx.backends.llvm.signatures import signature_of
from remx.backends.threads import state, thread_count, use_pool
from remx.core import forking
from remx.core.cache import LRU, cached_property
from remx.core.errors import MXNetError
from remx.core.memory import address_of
from remx.core.owner import Owner
from remx.core.settings import settings
from remx.core.sizes.symbols import typical

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
_loaded: LRU["Compiled"] = LRU(2048)
_direct: LRU[Kernel] = LRU(256)
_library_numbers = itertools.count()
# A linker keeps a little of every library that it ever loaded, and dies with the last of them.
_LIBRARIES_PER_LINKER = 256
# Unloading takes llvmlite's locks, so it is put off until the next load, which a fork waits for.
_unused: list[Any] = []


@functools.lru_cache(1)
def _linker(generation: int) -> Any:
    return llvm.create_lljit_compiler(use_jit_link=sys.platform != "win32")


class _Library(Owner):
    """Loaded code, which is unloaded some time after this dies."""

    def __init__(self, code: bytes) -> None:
        try:
            llvm.check_jit_execution()  # a sandbox may have closed since, and the linker would abort
        except OSError:
            raise MXNetError(
                "a kernel cannot be loaded, since this process may no longer make memory executable. "
                "Set MXNET_MKLDNN_ENABLED=0 to run on NumPy"
            ) from None
        _unused.clear()
        number = next(_library_numbers)
        linker = _linker(number // _LIBRARIES_PER_LINKER)
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        library = builder.export_symbol("entry").link(linker, f"kernel{number}")
        library.linker = linker  # which must outlive it
        self.address: int = library["entry"]
        self.release = functools.partial(_unused.append, library)


class Compiled:
    """A kernel. It may still be compiling, until its address or its function is first asked for."""

    def __init__(self, code: bytes | Compilation) -> None:
        self._state: bytes | Compilation | _Library = code

    @cached_property
    def address(self) -> int:
        with forking.loading:
            if isinstance(self._state, Compilation):
                self._state = self._state.code()
            if isinstance(self._state, bytes):
                self._state = _Library(self._state)
            return self._state.address

    @cached_property
    def function(self) -> Any:
        function: Any = _ENTRY(self.address)
        function.library = self._state  # so that it stays loaded
        return function


class CompiledLaunch:
    def __init__(self, code: Compiled, tables: Sequence[np.ndarray], words: np.ndarray) -> None:
        self.code, self.owned = code, (tables, words)
        self.argument = address_of(words)

    def __call__(self) -> None:
        if not state.is_settled:
            workers.settle()
        self.code.function(self.argument)


def compiled(key: Hashable, write: Callable[[], Builder | Protocol]) -> Compiled:
    """`key` must determine all that `write` writes."""
    found = _loaded.get(key)
    if found is None:
        with forking.loading:
            initialize()
            found = _loaded.get(key) or _loaded.put(key, Compiled(_code_for(key, write)))
    return found


def _code_for(key: Hashable, write: Callable[[], Builder | Protocol]) -> bytes | Compilation:
    """Code is cached under its IR's name, which outlasts most changes to remx. That name is cached
    under the key's signature, which spares writing the IR.
    """
    signature = signature_of(key)
    known = signature and (disk_cache.load(signature) or b"").decode()
    if known and not settings.check_graphs and (code := disk_cache.load(known)):
        return code
    text = write().module()
    name = name_of(text)
    if known and known != name and settings.check_graphs:
        raise AssertionError(f"two different kernels have the key {key}")
    if signature and known != name:
        disk_cache.store(signature, name.encode())
    return disk_cache.load(name) or Compilation(text)


def direct(name: str, write: Callable[[Any], Builder], form: Hashable, work: int) -> Kernel:
    """A kernel that is called outside any Plan, and reads its sizes from one of its operands."""
    use_pool()
    key = name, form, threads_for(work)
    return _direct.get(key) or _direct.put(
        key, kernel(name, compiled(key[:2], lambda: write(form)), (), (), key[2], Arguments())
    )


def threads_for(work: int) -> int:
    return min(thread_count(), costs.threads_worth(int(typical(work))))


def kernel(
    name: str,
    code: Compiled,
    inputs: Sequence[Layout],
    outputs: Sequence[Layout],
    threads: int,
    arguments: Arguments,
    **options: Any,
) -> Kernel:
    """`code` must have been written for arguments of these names, kinds and counts."""
    words, tables = [], []
    for value in flattened(arguments):
        if isinstance(value, np.ndarray):
            tables.append(value)  # kept alive by the launches
            value = address_of(value)
        words.append(value.word if isinstance(value, Number) else value)
    if typical(threads) > 1 and not workers.is_wanted():
        workers.want(compiled("pool", Protocol))
    constants = [threads, workers.ADDRESS, *words]
    launcher = functools.partial(CompiledLaunch, code, tables)
    return Kernel(f"llvm:{name}", inputs, outputs, launcher, constants=constants, **options)
