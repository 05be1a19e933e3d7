import numpy as np
import pytest

from mxnet import nd
from mxnet.gluon import data

TEN = data.SimpleDataset(list(range(10)))


def test_selections():
    assert list(TEN.filter(lambda x: x % 4 == 0)) == [0, 4, 8]
    assert [len(TEN.take(count)) for count in (0, 3, 99, None)] == [0, 3, 10, 10]
    assert [list(TEN.shard(4, index)) for index in range(4)] == [
        [0, 1, 2],
        [3, 4, 5],
        [6, 7],
        [8, 9],
    ]
    assert list(TEN.sample(data.SequentialSampler(2, start=5))) == [5, 6]
    shuffled = TEN.sample(data.RandomSampler(10))
    assert list(shuffled) == list(shuffled) and sorted(shuffled) == list(TEN)


@pytest.mark.parametrize(("lazy", "count"), [(True, 0), (False, 10)])
def test_when_a_transform_runs(lazy, count):
    calls = []
    TEN.transform(calls.append, lazy)
    assert len(calls) == count


def test_transforms_see_fields():
    pairs = data.ArrayDataset([1, 2], nd.array([10, 20]))
    assert list(pairs.transform(lambda x, y: x + y)) == [11, 22]
    assert list(pairs.transform_first(lambda x: -x)) == [(-1, 10), (-2, 20)]
    assert TEN.transform_first(str)[3] == "3"


@pytest.mark.parametrize(
    ("last_batch", "passes"),
    [
        ("keep", [[[0, 1], [2]]] * 2),
        ("discard", [[[0, 1]]] * 2),
        ("rollover", [[[0, 1]], [[2, 0], [1, 2]], [[0, 1]]]),
    ],
)
def test_last_batch(last_batch, passes):
    sampler = data.BatchSampler(data.SequentialSampler(3), 2, last_batch)
    for want in passes:
        assert len(sampler) == len(want)
        assert list(sampler) == want


def test_shuffling_follows_numpys_seed():
    np.random.seed(3)
    assert list(data.RandomSampler(9)) == np.random.RandomState(3).permutation(9).tolist()


@pytest.mark.parametrize(
    "call",
    [
        lambda: data.ArrayDataset([1], [1, 2]),
        data.ArrayDataset,
        lambda: TEN.shard(2, 2),
        lambda: TEN.take(-1),
        lambda: data.BatchSampler(TEN, 0),
        lambda: data.BatchSampler(TEN, 2, "pad"),
        lambda: data.DataLoader(TEN),
        lambda: data.DataLoader(TEN, 2, shuffle=True, sampler=[0]),
        lambda: data.DataLoader(TEN, 2, batch_sampler=[[0]]),
        lambda: data.DataLoader(TEN, 2, timeout=0),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(ValueError):
        call()
