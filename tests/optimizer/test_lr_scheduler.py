import copy

import pytest

from mxnet import lr_scheduler as s


@pytest.mark.parametrize(
    ("scheduler", "rates"),
    [
        (s.FactorScheduler(2, 0.5, 0.2, base_lr=1), [1, 1, 1, 0.5, 0.5, 0.25, 0.25, 0.2]),
        (s.MultiFactorScheduler([1, 4], 0.1, base_lr=1), [1, 1, 0.1, 0.1, 0.1, 0.01, 0.01]),
        (s.PolyScheduler(4, base_lr=1, warmup_steps=2), [0, 0.5, 1, 0.25, 0, 0]),
        (s.CosineScheduler(3, base_lr=5, final_lr=1), [5, 4, 2, 1, 1]),
        (s.CosineScheduler(4, 1, 0, 2, 0.1, "constant"), [0.1, 0.1, 1, 0.5, 0]),
    ],
)
def test_rates_in_sequence_and_after_a_jump(scheduler, rates):
    assert [copy.copy(scheduler)(i) for i in range(len(rates))] == pytest.approx(rates)
    assert [scheduler(i) for i in range(len(rates))] == pytest.approx(rates)


@pytest.mark.parametrize(
    "make",
    [
        lambda: s.FactorScheduler(0),
        lambda: s.FactorScheduler(1, 2),
        lambda: s.MultiFactorScheduler([3, 3]),
        lambda: s.PolyScheduler(0),
        lambda: s.CosineScheduler(5, warmup_mode="cubic"),
        lambda: s.CosineScheduler(5, base_lr=1, warmup_begin_lr=2),
    ],
)
def test_bad_settings(make):
    with pytest.raises(ValueError):
        make()
