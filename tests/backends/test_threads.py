"""How many threads are used, in a container or on a crowded machine."""

import pytest

from remx.backends.crowding import Throttle
from remx.backends.threads import cpu_quota


def test_crowding_halves_the_threads_for_a_while():
    own = Throttle()
    own.adjust(0.05, threads=8, now=0)
    assert own.limit.value >= 8
    own.adjust(0.6, threads=8, now=1)
    own.adjust(0.0, threads=8, now=1.1)
    assert own.limit.value == 4
    own.adjust(0.0, threads=8, now=10)
    assert own.limit.value >= 8


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, None),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu.max": "250000 100000\n"}, 2),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": ""}, None),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
    ],
)
def test_cpu_quota(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == cores
