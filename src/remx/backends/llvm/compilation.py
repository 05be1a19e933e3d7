"""Turns LLVM IR into object code, several modules at a time."""

import contextlib
import functools
import hashlib
import heapq
import threading
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from remx.backends.llvm import disk_cache
from remx.backends.target import target
from remx.backends.threads import threads_in_use
from remx.core import forking

_MOST_THREADS = 8

# A heap with the longest first, so that the threads end together.
_queue: list[tuple[int, int, "Compilation"]] = []
# Each holds its lock while it works, and ends when the queue is empty.
_helpers: list[tuple[threading.Thread, Any]] = []
_this_thread = threading.local()
_has_compiled = False


class _LockForOthers:
    """llvmlite lets one thread at a time into LLVM, since its callers share a context. LLVM itself
    needs no lock between contexts and target machines, and each compilation here has its own.
    """

    def __init__(self, lock: Any) -> None:
        self._lock = lock

    def __enter__(self) -> None:
        if not getattr(_this_thread, "is_apart", False):
            self._lock.__enter__()

    def __exit__(self, *error: object) -> None:
        if not getattr(_this_thread, "is_apart", False):
            self._lock.__exit__(*error)


@functools.cache
def initialize() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    for name in ("LLVMPY_RunNewFunctionPassManager", "LLVMPY_TargetMachineEmitToMemory"):
        with contextlib.suppress(AttributeError):  # another llvmlite is then only slower
            function = getattr(llvm.ffi.lib, name)
            function._lock = _LockForOthers(function._lock)


def object_code(text: str) -> bytes:
    triple, cpu, features, *_ = target()
    reloc, codemodel = "pic", "small"
    if "-windows-" in triple:
        # llvmlite has only LLVM's older linker there, which reads ELF best, and may put a kernel's
        # constants too far from its code for 32-bit offsets.
        triple, reloc, codemodel = f"{triple}-elf", "static", "large"
    kind = llvm.Target.from_triple(triple)
    # A context keeps every type and constant that it has seen, so none is used twice.
    with (
        kind.create_target_machine(
            cpu, features, opt=1, reloc=reloc, codemodel=codemodel
        ) as machine,
        llvm.create_context() as context,
        llvm.parse_assembly(text, context) as module,
    ):
        module.triple, module.data_layout = triple, str(machine.target_data)
        module.verify()
        _this_thread.is_apart = True
        try:
            for function in module.functions:
                if function.name == "body":  # the rest is quicker to leave as it is
                    _simplify(function, machine)
            return machine.emit_object(module)
        finally:
            _this_thread.is_apart = False


def _simplify(function: Any, machine: Any) -> None:
    # Kernels are already vectorised, unrolled and inlined as they are meant to be, so a higher
    # level, or the passes for a whole module, only take longer.
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    with tuning, llvm.create_pass_builder(machine, tuning) as builder:
        passes = builder.getFunctionPassManager()
        passes.run(function, builder)
        # llvmlite never frees a pass manager: an empty method of its first base hides this one.
        with contextlib.suppress(AttributeError):
            llvm.newpassmanagers.NewPassManager._dispose(passes)
            passes.detach()


def name_of(text: str) -> str:
    """What a module's object code is cached as."""
    return hashlib.sha256(f"{llvmlite.__version__}{target()[:3]}{text}".encode()).hexdigest()


class Compilation:
    """Starts on an idle core if there is one. To be made and read with `forking.loading` held."""

    def __init__(self, text: str) -> None:
        global _has_compiled
        self._text, _has_compiled = text, True
        self._result: bytes | Exception | None = None
        self._enqueue()
        _add_helper(min(threads_in_use(), _MOST_THREADS) - 1)

    def _enqueue(self) -> None:
        heapq.heappush(_queue, (-len(self._text), id(self), self))

    def run(self) -> None:
        try:
            self._result = code = object_code(self._text)
        except Exception as error:  # for whoever needs the code
            self._result = error
        else:
            disk_cache.store(name_of(self._text), code)

    def code(self) -> bytes:
        # All of them, or kernels would soon compete with the compiler for the cores.
        _finish_all()
        if self._result is None:
            self._enqueue()
            _finish_all()
        if not isinstance(self._result, bytes):
            error, self._result = self._result, None  # it may pass, as a lack of memory does
            raise error or RuntimeError("a kernel was not compiled")
        return self._result


def _add_helper(most: int) -> None:
    _helpers[:] = [pair for pair in _helpers if pair[0].is_alive() or pair[1].locked()]
    if len(_helpers) < most:
        busy = threading.Lock()
        helper = threading.Thread(target=_help, args=(busy,), name="remx-compiler")
        _helpers.append((helper, busy))
        with contextlib.suppress(RuntimeError):  # Python is ending, or out of threads
            helper.start()


def _run_next() -> bool:
    try:
        *_, compilation = heapq.heappop(_queue)
    except IndexError:
        return False
    compilation.run()
    return True


def _help(busy: Any) -> None:
    with busy:
        while threading.main_thread().is_alive() and _run_next():
            pass


def _finish_all() -> None:
    # A helper takes the caller's place: Ctrl-C amid llvmlite's objects would free some twice.
    if _queue:
        _add_helper(min(threads_in_use(), _MOST_THREADS))
    for helper, busy in _helpers:
        with busy:  # `join` alone, if interrupted, may take a running thread for ended
            pass
        if helper.is_alive():
            helper.join()
    _helpers.clear()
    while _run_next():  # no thread could be started
        pass


def finish_all_new() -> bool:
    """Whether anything was compiled since this was last asked."""
    global _has_compiled
    with forking.loading:
        _finish_all()
        answer, _has_compiled = _has_compiled, False
    return answer


forking.finish_before_fork(_finish_all)
