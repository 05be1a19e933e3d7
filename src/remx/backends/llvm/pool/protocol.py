"""The pool's compiled side: how a caller gathers a team, and how threads wait for each other.

Every access that orders threads is sequentially consistent, unless it says otherwise. A thread notes
that it is asleep and then looks once more; its waker writes and then looks for that note. So at least
one of them sees the other, on Arm as on x86.
"""

import ctypes
from collections.abc import Iterator
from typing import Any

from remx.backends.llvm.language.control import Function
from remx.backends.llvm.language.values import Expression, Flag, Int, Pointer
from remx.backends.llvm.pool.records import (
    ABSENT,
    CLAIMED,
    CPU_SET_WORDS,
    FREE,
    IDLE,
    POSTED,
    RUNNING,
    Pool,
    Seat,
    Worker,
)
from remx.backends.target import target

_WORKER_BYTES = ctypes.sizeof(Worker)
_NULL = "ptr null"
# A wait always spins the first number of times, and is quick if it ends within the second.
_FEW_SPINS, _QUICK_SPINS = 64, 2048


class _Routine(Function):
    """Its first parameter is the pool, unless it is a thread's start."""

    def __init__(self, name: str, **parameters: type[Expression]) -> None:
        super().__init__()
        self.parameters: list[Any] = [kind(self, f"%{n}") for n, kind in parameters.items()]
        self.name = name

    def cell(self, record: Pointer, field: str) -> Pointer:
        return record.plus_bytes(getattr(Seat if hasattr(Seat, field) else Pool, field).offset)

    def load(self, cell: Pointer, kind: Any = Int) -> Any:
        return self.emit(kind, f"load atomic {kind.TYPE}, {cell} seq_cst, align 8")

    def get(self, record: Pointer, field: str, kind: Any = Int) -> Any:
        return self.load(self.cell(record, field), kind)

    def set(self, record: Pointer, order: str = "monotonic", **values: Any) -> None:
        for field, value in values.items():
            typed = self.integer(value) if isinstance(value, int) else value
            self.lines.append(f"store atomic {typed}, {self.cell(record, field)} {order}, align 8")

    def update(self, record: Pointer, field: str, operation: str, value: Int | int) -> Int:
        """Returns the earlier value."""
        typed = self.integer(value) if isinstance(value, int) else value
        return self.emit(Int, f"atomicrmw {operation} {self.cell(record, field)}, {typed} seq_cst")

    def publish(self, record: Pointer, field: str, value: Int | int) -> None:
        """A store that no later load overtakes. qemu lets them overtake Arm's ordered store."""
        self.update(record, field, "xchg", value)

    def changes(self, record: Pointer, field: str, old: int, new: int) -> Flag:
        exchange = f"cmpxchg {self.cell(record, field)}, i64 {old}, i64 {new} seq_cst seq_cst"
        pair = self.emit(Expression, exchange)
        return self.emit(Flag, f"extractvalue {{ i64, i1 }} {pair.name}, 1")

    def run(self, function: Pointer | str, *arguments: Any, result: str = "void") -> None:
        name = function if isinstance(function, str) else function.name
        self.lines.append(f"call {result} {name}({', '.join(map(str, arguments))})")

    def ask(self, pool: Pointer, routine: str, *arguments: Any) -> Int:
        """Calls one of the system's routines that gives an int."""
        function, given = self.get(pool, routine, Pointer), ", ".join(map(str, arguments))
        result = self.emit(Expression, f"call i32 {function.name}({given})")
        return self.emit(Int, f"sext i32 {result.name} to i64")

    def affinity(self, pool: Pointer, routine: str, seat: Pointer, field: str) -> Flag:
        """Gets or sets the CPUs of a seat's thread, and says whether that worked."""
        size = self.integer(8 * CPU_SET_WORDS)
        return self.ask(
            pool, routine, self.get(seat, "handle"), size, self.cell(seat, field)
        ).equals(0)

    def worker(self, pool: Pointer, number: Int) -> Pointer:
        return self.cell(pool, "workers").plus_bytes(number * _WORKER_BYTES)

    def team(self, leader: Pointer, threads: Int) -> Iterator[tuple[Int, Pointer]]:
        """The numbers and seats of a leader's workers."""
        for thread in self.range(1, threads):
            yield thread, leader.plus_bytes((thread - 1) * _WORKER_BYTES - Worker.spare.offset)

    def wait(self, pool: Pointer, seat: Pointer, cell: Pointer, value: Any) -> None:
        self.run("@wait", pool, seat, cell, self.integer(value))

    # --- what differs between processors ---

    def pause(self) -> None:
        if _is_x86():
            self.call(None, "llvm.x86.sse2.pause")
        elif target().is_arm:  # whose `yield` takes no time at all
            self.call(None, "llvm.aarch64.isb", "i32 15")

    def float_mode(self) -> Int:
        """Another library may have told the caller's core to flush tiny numbers to zero."""
        if _is_x86():
            cell = self.variable(self.integer(0))
            self.call(None, "llvm.x86.sse.stmxcsr", f"ptr {cell.slot}")
            return cell.value & ~0x3F  # without the flags of past exceptions
        return self.call(Int, "llvm.aarch64.get.fpcr") if target().is_arm else self.integer(0)

    def set_float_mode(self, mode: Int) -> None:
        if _is_x86():
            self.call(None, "llvm.x86.sse.ldmxcsr", f"ptr {self.variable(mode).slot}")
        elif target().is_arm:
            self.call(None, "llvm.aarch64.set.fpcr", mode)


def _is_x86() -> bool:
    return target().triple.startswith("x86_64")


def _wait() -> _Routine:
    """Returns when a cell holds a value. A thread that is woken for nothing spins again.

    Spinning is in vain while the awaited thread has no core, or waits for this very one. So after a
    run of misses it is tried ever more rarely, until it succeeds quickly. A late success may only mean
    that the system took the core away meanwhile.
    """
    k = _Routine("wait", pool=Pointer, seat=Pointer, cell=Pointer, value=Int)
    pool, seat, cell, value = k.parameters
    spun, misses = k.variable(k.integer(0)), k.variable(k.get(seat, "misses"))
    for _ in k.while_(lambda: ~k.load(cell).equals(value)):
        k.pause()
        spun.value, n = spun.value + 1, misses.value
        is_worth_trying = (n < 4) | (n & (n - 1)).equals(0) | (n & 255).equals(0)
        with k.when(spun.value > is_worth_trying.choose(k.get(pool, "spins"), 0).max(_FEW_SPINS)):
            with k.when(~k.get(pool, "current_thread").equals(0)):
                itself = k.get(pool, "current_thread", Pointer)
                k.set(seat, handle=k.emit(Int, f"call i64 {itself.name}()"))
            k.publish(seat, "asleep", 1)
            must_acquire = k.variable(~k.load(cell).equals(value))
            with k.when(~must_acquire.value):  # unless a waker has already taken the note
                must_acquire.value = k.update(seat, "asleep", "xchg", 0).equals(0)
            with k.when(must_acquire.value):
                lock = k.get(seat, "lock", Pointer)
                k.run(k.get(pool, "acquire", Pointer), lock, "i32 1", result="i32")
                with k.when(k.get(seat, "is_steered") > 0):
                    k.affinity(pool, "set_cpus", seat, "cpus")
                    k.set(seat, is_steered=0)
            spun.value, misses.value = 0, n + 1
    was_quick = (spun.value > _FEW_SPINS) & (spun.value < _QUICK_SPINS)
    k.set(seat, misses=was_quick.choose(0, misses.value))
    return k


def _wake() -> _Routine:
    k = _Routine("wake", pool=Pointer, seat=Pointer)
    pool, seat = k.parameters
    with k.when(k.get(seat, "asleep") > 0), k.when(k.update(seat, "asleep", "xchg", 0) > 0):
        # Threads that must not spin are meant to share their cores.
        with k.when(~k.get(seat, "handle").equals(0) & (k.get(pool, "spins") > 0)):
            _steer(k, pool, seat)
        k.run(k.get(pool, "release", Pointer), k.get(seat, "lock", Pointer))
    return k


def _steer(k: _Routine, pool: Pointer, seat: Pointer) -> None:
    """Bars a sleeping thread from this core. It lifts the bar itself, as soon as it runs."""
    cpu = k.ask(pool, "current_cpu")
    with k.when((cpu >= 0) & k.affinity(pool, "get_cpus", seat, "cpus")):
        own = k.emit(Int, f"shl i64 1, {(cpu % 64).name}")
        for word in k.range(0, CPU_SET_WORDS):
            allowed = k.cell(seat, "cpus").load_word(word, Int)
            barred = word.equals(cpu // 64).choose(allowed & own, 0)
            others = k.emit(Int, f"xor {allowed}, {barred.name}")
            k.cell(seat, "other_cpus").store_word(word, others)
        k.set(seat, is_steered=k.affinity(pool, "set_cpus", seat, "other_cpus").to(Int))


def _barrier() -> _Routine:
    k = _Routine("barrier", pool=Pointer, seat=Pointer, threads=Int)
    pool, seat, threads = k.parameters
    leader = k.get(seat, "leader", Pointer)
    following = k.get(leader, "generation") + 1
    for is_last in k.either((k.update(leader, "arrivals", "add", 1) + 1).equals(threads)):
        if is_last:
            k.set(leader, arrivals=0)
            k.publish(leader, "generation", following)
            k.run("@wake", pool, leader)
            for _, other in k.team(leader, threads):
                k.run("@wake", pool, other)
        else:
            k.wait(pool, seat, k.cell(leader, "generation"), following)
    return k


def _serve() -> _Routine:
    """A worker's life. A job without a body ends it."""
    k = _Routine("serve", seat=Pointer)
    (seat,) = k.parameters
    pool, goes_on = k.get(seat, "pool", Pointer), k.variable(k.changes(seat, "is_alive", 0, 1))
    with k.when(~k.get(pool, "current_task").equals(0)):
        k.set(seat, task=k.ask(pool, "current_task"))
    for _ in k.while_(lambda: goes_on.value):
        k.wait(pool, seat, k.cell(seat, "job"), POSTED)
        with k.when(k.changes(seat, "job", POSTED, RUNNING)):
            body, leader = (k.get(seat, field, Pointer) for field in ("body", "leader"))
            goes_on.value = k.emit(Flag, f"icmp ne {body}, null")
            for has_body in k.either(goes_on.value):
                if has_body:
                    k.set_float_mode(k.get(seat, "float_mode"))
                    share = k.get(seat, "thread"), k.get(seat, "threads")
                    k.run(body, k.get(seat, "words", Pointer), *share, seat)
                else:
                    k.set(seat, is_alive=0)
            k.publish(seat, "job", IDLE)
            k.run("@wake", pool, leader)
    return k


def _claim_run(k: _Routine, pool: Pointer, size: Int, wanted: Int) -> tuple[Pointer, Int]:
    """Takes the first free workers that lie side by side. Returns a seat to lead from, and the
    number of threads in the team."""
    number, threads = k.variable(k.integer(0)), k.variable(k.integer(1))
    first = k.variable(k.worker(pool, number.value))
    for _ in k.while_(lambda: (number.value < size - 1) & (threads.value < wanted)):
        seat = k.worker(pool, number.value)
        for is_free in k.either(k.changes(seat, "claim", FREE, CLAIMED)):
            if is_free:
                threads.value, number.value = threads.value + 1, number.value + 1
            else:
                has_begun = threads.value > 1
                number.value = has_begun.choose(size, number.value + 1)
                first.value = has_begun.choose(first.value, seat.plus_bytes(_WORKER_BYTES))
    return first.value.plus_bytes(Worker.spare.offset), threads.value


def _fork() -> _Routine:
    """Runs a kernel's body on a team. Callers that come at once divide the workers between them."""
    k = _Routine("fork", pool=Pointer, body=Pointer, words=Pointer, planned=Int, meets=Int)
    pool, body, words, planned, has_barrier = k.parameters
    size, callers = k.get(pool, "size"), k.update(pool, "callers", "add", 1) + 1
    fair = size.min(k.load(k.get(pool, "throttle", Pointer))) // callers
    leader, threads = _claim_run(k, pool, size, planned.min(fair))
    mode = k.float_mode()
    for thread, seat in k.team(leader, threads):
        k.set(seat, body=body, words=words, thread=thread, threads=threads)
        k.set(seat, leader=leader, float_mode=mode)
        k.set(seat, "release", job=POSTED)
    k.fence()
    for _, seat in k.team(leader, threads):
        k.run("@wake", pool, seat)
    k.run(body, words, "i64 0", threads, leader)
    # A worker that has not begun is asleep or has lost its core, so its share is done here.
    with k.when(has_barrier.equals(0)):
        for thread, seat in k.team(leader, threads):
            with k.when(k.get(seat, "job").equals(POSTED)):  # noqa: SIM117
                with k.when(k.changes(seat, "job", POSTED, IDLE)):
                    k.run(body, words, thread, threads, leader)
    for _, seat in k.team(leader, threads):
        k.wait(pool, leader, k.cell(seat, "job"), IDLE)
    for _, seat in k.team(leader, threads):
        k.set(seat, "release", claim=FREE)
    k.update(pool, "callers", "sub", 1)
    return k


def _dismiss() -> _Routine:
    """Ends a worker's thread, unless it is in a team."""
    k = _Routine("dismiss", pool=Pointer, seat=Pointer)
    pool, seat = k.parameters
    with k.when(k.changes(seat, "claim", FREE, CLAIMED)):
        leader = seat.plus_bytes(Worker.spare.offset)
        k.set(seat, body=_NULL, leader=leader)
        k.publish(seat, "job", POSTED)
        k.run("@wake", pool, seat)
        k.wait(pool, leader, k.cell(seat, "job"), IDLE)
        k.set(seat, "release", claim=ABSENT)
    return k


class Protocol:
    """Its `entry(pool)` tells the pool where the routines are."""

    def module(self) -> str:
        # Kernels begin to use the pool once it has a `fork`, so that comes last.
        offered = [_serve(), _dismiss(), _barrier(), _fork()]
        entry = _Routine("entry", pool=Pointer)
        entry.set(entry.parameters[0], "release", **{k.name: f"ptr @{k.name}" for k in offered})
        lines: list[str] = []
        declarations: dict[str, str] = {}
        for k in (_wait(), _wake(), *offered, entry):
            linkage = "" if k is entry else "internal "
            head = f"{linkage}void @{k.name}({', '.join(map(str, k.parameters))}) nounwind"
            lines += k.definition(head)
            declarations |= k.declarations
        return "\n".join([*lines, *declarations.values()])
