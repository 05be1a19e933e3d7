"""The description of the machine, and what the cost model derives from it."""

import pytest
from compiler.ways import check, normal, run

from remx.backends.target import cache_sizes, host, targeting
from remx.core.errors import MXNetError
from remx.core.settings import settings

SMALL = {"l1": 16 << 10, "l2": 128 << 10, "l3": 256 << 10}
LARGE = {"l1": 128 << 10, "l2": 16 << 20, "l3": 512 << 20}


def convolution(F, data, weight):
    filters = {"kernel": (3, 3), "stride": (2, 2), "num_filter": 40, "no_bias": True}
    return [F.Convolution(data, weight, **filters)]


def test_cache_sizes_are_those_of_the_data_caches(tmp_path):
    caches = [("1", "Data", "32K"), ("1", "Instruction", "64K"), ("2", "Unified", "512K")]
    for number, cache in enumerate([*caches, ("3", "Unified"), ("4", "Unified", "9K")]):
        (folder := tmp_path / f"cache/index{number}").mkdir(parents=True)
        for name, text in zip(("level", "type", "size"), cache):
            (folder / name).write_text(text + "\n")
    assert cache_sizes(tmp_path) == {"l1": 32768, "l2": 524288}
    assert cache_sizes(tmp_path / "absent") == {}


@pytest.mark.needs("llvm")
@pytest.mark.parametrize("changes", [SMALL | {"registers": 16}, LARGE])
def test_kernels_for_another_machine_are_right(changes):
    with targeting(host()._replace(**changes)):
        check(convolution, normal((2, 136, 21, 21), (40, 136, 3, 3)), ["hybridized"], [True])


@pytest.mark.needs("llvm")
def test_a_small_cache_has_a_batch_run_in_parts(plans):
    values = normal((8, 5, 33, 33), (40, 5, 3, 3))
    for caches, parts in ((SMALL, 8), (LARGE, 1)):
        plans.clear()
        with targeting(host()._replace(**caches)):
            run(convolution, values, "hybridized")
        assert len(plans) == parts


@pytest.mark.needs("llvm")
def test_cached_kernels_serve_any_caches(tmp_path):
    counts = []
    for changes in ({}, SMALL):
        with settings.override(cache_folder=str(tmp_path)), targeting(host()._replace(**changes)):
            run(lambda F, x: [F.relu(x) + 1], normal((64, 64)), "hybridized")
        counts.append(len(list(tmp_path.iterdir())))
    assert counts[0] == counts[1] > 0


def test_another_instruction_set_is_refused():
    with pytest.raises(MXNetError, match="REMX_MAX_ISA"), targeting(host()._replace(width=64)):
        pass
