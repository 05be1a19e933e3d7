"""Counting cores from what each system lists."""

import struct
import sys

import pytest

from remx.backends import cores


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")


def test_this_machine_has_cores():
    assert cores.usable_cores() >= 1


@pytest.mark.parametrize(
    ("siblings", "atoms", "capacities", "expected"),
    [
        ([0, 1, 0, 1], "", [], 2),
        ([*range(8), *range(8), *range(8, 12)], "16-19", [], 8),
        ([0, 0, 1, 1, *range(2, 10)], "4-7,8-11", [], 10),
        (range(8), "", [1024] * 4 + [400] * 4, 4),
        (range(8), "", [1024] + [900] * 5 + [300] * 2, 6),
    ],
)
def test_slow_cores_count_only_where_they_help(tmp_path, siblings, atoms, capacities, expected):
    write(tmp_path, {"cpu_atom/cpus": atoms} if atoms else {})
    for name, values in (("topology/thread_siblings_list", siblings), ("cpu_capacity", capacities)):
        write(tmp_path, {f"system/cpu/cpu{cpu}/{name}": x for cpu, x in enumerate(values)})
    assert cores.quickest_team(cores.linux_speeds(tmp_path, range(len(siblings)))) == expected


@pytest.mark.parametrize(("allowed", "expected"), [(-1, 3), (0b111, 2), (0b11000000, 2)])
def test_cores_as_windows_lists_them(allowed, expected):
    listed = [(1, 0b11), (1, 0b1100), (1, 0b110000), (0, 1 << 6), (0, 1 << 7)]
    records = [struct.pack("<IIBB20xHQH6x", 0, 48, 1, kind, 1, mask, 0) for kind, mask in listed]
    assert cores.quickest_team(cores.windows_speeds(b"".join(records), allowed)) == expected


V1 = {"job/cpu.cfs_quota_us": 400000, "job/cpu.cfs_period_us": 100000}


@pytest.mark.skipif(sys.platform == "win32", reason="its paths are not those of mounts")
@pytest.mark.parametrize(
    ("group", "root", "files", "expected"),
    [
        ("0::/", "/", {}, None),
        ("0::/", "/", {"cpu.max": "max 100000"}, None),
        ("0::/", "/", {"cpu.max": "50000 100000"}, 1),
        ("0::/a/b", "/", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 2),
        ("0::/a/b", "/", {"cpu.max": "800000 100000", "a/b/cpu.max": "300000 100000"}, 3),
        ("0::/a", "/", {"b/cpu.max": "100000 100000"}, None),
        ("3:cpu,cpuacct:/box/job\n2:cpuset:/other", "/box", V1, 4),
        ("3:cpu:/job", "/", V1 | {"job/cpu.cfs_quota_us": -1}, None),
    ],
)
def test_the_least_of_nested_quotas(tmp_path, group, root, files, expected):
    kind = "cgroup2" if group.startswith("0") else "cgroup"
    mounts = f"1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:9 {root} {tmp_path} rw shared:4 - {kind} x rw"
    write(tmp_path, files | {"self/cgroup": group, "self/mountinfo": mounts})
    assert cores.cpu_quota(tmp_path / "self") == expected
