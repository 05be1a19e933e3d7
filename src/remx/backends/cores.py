"""How many cores this process may keep busy, as each system tells it."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from remx.backends import sysctl

# The speed of an efficiency core's vector units beside a performance core's, where the system
# gives no figure. They are half as wide, and their clock is lower.
_EFFICIENCY_SPEED = 0.4


def usable_cores(cpus: set[int] | None = None) -> int:
    """Two hyper-threads share one set of arithmetic units, so they count once."""
    speeds: Sequence[float] = ()
    with suppress(OSError, ValueError):  # a sandbox may hide the topology
        if sys.platform == "win32":
            speeds = windows_speeds(*_windows_topology())
        elif sys.platform == "darwin":
            speeds = _macos_speeds()
        elif sys.platform == "linux":
            cpus = cpus or os.sched_getaffinity(0)
            speeds = linux_speeds(Path("/sys/devices"), cpus)
    return quickest_team(speeds) or len(cpus or ()) or os.cpu_count() or 1


def quickest_team(speeds: Iterable[float]) -> int:
    """Threads get equal shares, so all go at the pace of the slowest core that is used."""
    teams = enumerate(sorted(speeds, reverse=True), 1)
    return max(teams, key=lambda team: team[0] * team[1], default=(0, 0))[0]


def linux_speeds(devices: Path, cpus: Iterable[int]) -> list[float]:
    atoms = _listed(_text(devices / "cpu_atom/cpus"))  # Intel's efficiency cores
    speeds = {}
    for cpu in cpus:
        folder = devices / f"system/cpu/cpu{cpu}"
        capacity = 0 if atoms else int(_text(folder / "cpu_capacity") or 0)
        siblings = (folder / "topology/thread_siblings_list").read_text()
        speeds[siblings] = capacity or (_EFFICIENCY_SPEED if cpu in atoms else 1)
    return list(speeds.values())


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _listed(text: str) -> set[int]:
    """Reads a list such as 0-3,8."""
    ranges = [[int(end) for end in item.split("-")] for item in text.split(",") if item]
    return {cpu for ends in ranges for cpu in range(ends[0], ends[-1] + 1)}


def _macos_speeds() -> list[float]:
    speeds: list[float] = []
    for level in range(sysctl.number("hw.nperflevels")):
        is_slow = sysctl.answer(f"hw.perflevel{level}.name").startswith(b"Efficiency")
        count = sysctl.number(f"hw.perflevel{level}.physicalcpu")
        speeds += [_EFFICIENCY_SPEED if is_slow else 1] * count
    return speeds or [1] * sysctl.number("hw.physicalcpu")


def _windows_topology() -> tuple[bytes, int]:
    """A SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX for each core, and a mask of the allowed CPUs."""
    kernel = ctypes.WinDLL("kernel32")  # type: ignore[attr-defined]
    size, own, whole = ctypes.c_uint32(), ctypes.c_size_t(), ctypes.c_size_t()
    kernel.GetLogicalProcessorInformationEx(0, None, ctypes.byref(size))
    records = ctypes.create_string_buffer(size.value)
    if not kernel.GetLogicalProcessorInformationEx(0, records, ctypes.byref(size)):
        raise OSError("Windows does not list the cores")
    kernel.GetProcessAffinityMask(ctypes.c_void_p(-1), ctypes.byref(own), ctypes.byref(whole))
    return records.raw, -1 if own.value == whole.value else own.value


def windows_speeds(records: bytes, allowed: int) -> list[float]:
    classes, start = [], 0
    while start < len(records):
        size, efficiency_class, mask, group = struct.unpack_from("<4xIxB22xQH", records, start)
        # Before Windows 11 a process keeps to one group of up to 64 CPUs.
        if mask & allowed and (group == 0 or (allowed == -1 and _spans_groups())):
            classes.append(efficiency_class)
        start += size
    return [1 if each == max(classes) else _EFFICIENCY_SPEED for each in classes]


def _spans_groups() -> bool:
    return sys.platform == "win32" and sys.getwindowsversion().build >= 20348


def cpu_quota(process: Path = Path("/proc/self")) -> int | None:
    """The least of a container's nested quotas. More threads than that would be throttled."""
    quotas = []
    for folder in _cgroups(process):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        with suppress(ValueError):  # absent, or "max"
            quota, period = map(int, " ".join(_text(folder / name) for name in names).split())
            if quota > 0 and period > 0:
                quotas.append(max(1, quota // period))
    return min(quotas, default=None)


def _cgroups(process: Path) -> Iterator[Path]:
    """The folders of the process's groups, of either version, and of all visible ones above."""
    groups = {}
    for line in _text(process / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in _text(process / "mountinfo").splitlines():
        mount, _, system = line.partition(" - ")
        if (own := groups.get(system.partition(" ")[0])) is not None:
            root, point = mount.split()[3:5]
            below = own.relative_to(root) if own.is_relative_to(root) else PurePosixPath()
            yield from (Path(point, part) for part in (below, *below.parents))
