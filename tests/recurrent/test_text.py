import pytest

from mxnet import rnn
from mxnet.gluon.contrib.data import IntervalSampler


def test_new_vocabulary_skips_the_invalid_label():
    coded, vocab = rnn.encode_sentences([["to", "be"], ["not", "to"]], invalid_label=1)
    assert (coded, vocab) == ([[0, 2], [3, 0]], {"\n": 1, "to": 0, "be": 2, "not": 3})


def test_unknown_words_get_a_label_of_their_own():
    assert rnn.encode_sentences(["xay"], {"a": 0}, unknown_token="?")[0] == [[1, 0, 1]]
    assert rnn.encode_sentences(["xa"], {"a": 0, "?": 7}, unknown_token="?")[0] == [[7, 0]]
    with pytest.raises(AssertionError, match="'x' is not in"):
        rnn.encode_sentences(["x"], {"a": 0})


@pytest.mark.parametrize("layout", ["NT", "TN"])
def test_an_epoch_holds_each_sentence_once(layout):
    sentences = [[1], [2, 3], [4, 5, 6], [7, 8, 9, 10], [11] * 9]
    with pytest.warns(UserWarning, match="left out 1 "):
        batches = rnn.BucketSentenceIter(sentences, 2, [4, 2, 8], 0, layout=layout)
    assert batches.default_bucket_key == 4
    for _ in range(2):
        seen = []
        for batch in batches:
            assert batch.data[0].shape == batch.provide_data[0].shape
            pair = [x.asnumpy().swapaxes(0, layout.index("N")) for x in batch.data + batch.label]
            for words, label in zip(*(x.tolist() for x in pair)):
                assert len(words) == batch.bucket_key and label == [*words[1:], 0]
                seen.append(words)
        assert sorted(seen) == [[1, 0], [2, 3], [4, 5, 6, 0], [7, 8, 9, 10]]
        batches.reset()


def test_default_buckets_are_the_lengths_that_fill_a_batch():
    assert rnn.BucketSentenceIter([[1], [1, 2], [3, 4]], 2).buckets == [2]
    with pytest.raises(ValueError, match="none of the 1 sentences"):
        rnn.BucketSentenceIter([[1]], 2)


@pytest.mark.parametrize(("rollover", "want"), [(True, [0, 2, 4, 1, 3]), (False, [0, 2, 4])])
def test_interval_sampler(rollover, want):
    sampler = IntervalSampler(5, 2, rollover)
    assert (list(sampler), len(sampler)) == (want, len(want))
