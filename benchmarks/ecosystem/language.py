"""Compare GluonNLP's models and beam search with MXNet 1.9.1, on the same random weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gluonnlp as nlp
import numpy as np

import mxnet as mx
from benchmarks.ecosystem.comparison import DRAWS, Record, gradients, main, set_weights

WORDS, BATCH, LENGTH, UNITS, BEAM = 30, 3, 7, 16, 3

# A network, and the function that runs it and gives its outputs, the scores of words first.
Model = tuple[Any, Callable[[], list[Any]]]


def _words(*shape: int) -> Any:
    return mx.nd.array(np.random.RandomState(sum(shape)).randint(4, WORDS, shape))


def _lengths() -> Any:
    return mx.nd.array([LENGTH, 4, 2])


def bert(dropout: float) -> Model:
    encoder = nlp.model.BERTEncoder(
        num_layers=2, units=UNITS, hidden_size=32, max_length=12, num_heads=2, dropout=dropout
    )
    net = nlp.model.BERTModel(encoder, WORDS, 2, units=UNITS, embed_size=UNITS)
    words, masked = _words(BATCH, LENGTH), _words(BATCH, 2) % 2
    return net, lambda: list(net(words, words % 2, _lengths(), masked))[::-1]


def dropped_weights(hybridize: bool, record: Record) -> None:
    """A weight that is dropped out must get a new mask in every training pass."""
    with record.step("new masks") as compared:
        net, inputs = mx.gluon.nn.Dense(1, use_bias=False, in_units=50), mx.nd.ones((1, 50))
        nlp.model.utils.apply_weight_drop(net, "weight", 0.5)
        net.initialize("ones")
        net.hybridize(hybridize)
        with mx.autograd.train_mode():
            compared[DRAWS] = np.stack([net(inputs).asnumpy() for _ in range(200)])
        compared["whole"] = net(inputs).asnumpy()


def _translator(dropout: float) -> Any:
    vocabulary = nlp.Vocab(nlp.data.count_tokens(map(str, range(WORDS - 4))))
    parts = nlp.model.transformer.get_transformer_encoder_decoder(
        num_heads=2, units=UNITS, hidden_size=32, dropout=dropout
    )
    return nlp.model.translation.NMTModel(
        vocabulary, vocabulary, *parts, embed_size=UNITS, share_embed=True, tie_weights=True
    )


def transformer(dropout: float) -> Model:
    net, source, target = _translator(dropout), _words(BATCH, LENGTH), _words(BATCH, LENGTH + 1)
    return net, lambda: [net(source, target, _lengths(), _lengths() + 1)[0]]


def awd_lstm(dropout: float) -> Model:
    rates = dict.fromkeys(("dropout", "weight_drop", "drop_h", "drop_i", "drop_e"), dropout)
    net = nlp.model.train.AWDRNN("lstm", WORDS, UNITS, hidden_size=12, num_layers=2, **rates)

    def run() -> list[Any]:
        start = net.begin_state(batch_size=BATCH, func=mx.nd.zeros)
        scores, states, raw, dropped = net(_words(LENGTH, BATCH), start)
        return [scores, *states[-1], *raw, *dropped]

    return net, run


def _prepared(build: Callable[[float], Model], dropout: float, hybridize: bool) -> Model:
    net, run = build(dropout)
    net.initialize()
    run()
    set_weights(net, 0.4)
    net.hybridize(hybridize, static_alloc=True)
    return net, run


def _loss(outputs: list[Any]) -> Any:
    scores, *others = outputs
    entropy = mx.gluon.loss.SoftmaxCrossEntropyLoss()(scores, _words(*scores.shape[:-1]))
    return entropy.mean() + sum((x * x.cos()).mean() for x in others)


def _step(net: Any, run: Callable[[], list[Any]], optimizer: str) -> None:
    with mx.autograd.record():
        loss = _loss(run())
    loss.backward()
    parameters = net.collect_params()
    nlp.utils.clip_grad_global_norm([p for p in parameters.values() if p.grad_req != "null"], 0.5)
    # A large epsilon, or Adam would magnify the rounding in gradients that should be zero.
    settings = {"learning_rate": 0.1} if optimizer == "sgd" else {"epsilon": 1e-4, "wd": 0.01}
    mx.gluon.Trainer(parameters, optimizer, settings).step(1)


def check(build: Callable[[float], Model], optimizer: str, hybridize: bool, record: Record) -> None:
    with record.step("infer") as compared:
        net, run = _prepared(build, 0.0, hybridize)
        compared.update({f"output {i}": x.asnumpy() for i, x in enumerate(run())})
    with record.step("train") as compared:
        before = _loss(run()).asscalar()
        _step(net, run, optimizer)
        compared.update(gradient=gradients(net), after=run()[0].asnumpy())
        assert _loss(run()).asscalar() < before
    with record.step("dropout") as compared:
        net, run = _prepared(build, 0.2, hybridize)
        compared.update(scores=run()[0].asnumpy())
        with mx.autograd.train_mode():
            assert not np.allclose(run()[0].asnumpy(), compared["scores"])
        _step(net, run, optimizer)
        assert np.isfinite(gradients(net)).all()
    with record.step("MXNet's weights") as compared:
        net.save_parameters(str(record.folder / "net.params"))
        net.load_parameters(str(record.mxnet_folder / "net.params"))
        compared.update(scores=run()[0].asnumpy())


class _NextWord(mx.gluon.HybridBlock):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = mx.gluon.nn.Embedding(WORDS, UNITS)
        self.cell = mx.gluon.rnn.LSTMCell(UNITS, input_size=UNITS)
        self.scores = mx.gluon.nn.Dense(WORDS, in_units=UNITS)

    def hybrid_forward(self, F: Any, words: Any, states: list[Any]) -> Any:
        output, states = self.cell(self.embedding(words), states)
        return self.scores(output).log_softmax(), states


def beam_search(hybridize: bool, record: Record) -> None:
    def keep(compared: dict[str, Any], found: Any) -> None:
        compared.update(zip(("words", "scores", "lengths"), (x.asnumpy() for x in found)))

    decoder, first = _NextWord(), _words(BATCH)
    decoder.initialize()
    set_weights(decoder, 1.5)
    decoder.hybridize(hybridize)
    states = decoder.cell.begin_state(BATCH)
    with record.step("LSTM") as compared:
        keep(compared, nlp.model.BeamSearchSampler(BEAM, decoder, 5, max_length=6)(first, states))
    with record.step("while_loop") as compared:
        sampler = nlp.model.HybridBeamSearchSampler(
            BATCH, BEAM, decoder, 5, max_length=6, vocab_size=WORDS
        )
        sampler.hybridize(hybridize)
        keep(compared, sampler(first, states))
    with record.step("sampling") as compared:
        sampler = nlp.model.SequenceSampler(BEAM, decoder, 5, max_length=6, top_k=1)
        keep(compared, sampler(first, states))
        del compared["scores"]  # logarithms of 1, which are all rounding
    with record.step("Transformer") as compared:
        net, _ = _prepared(transformer, 0.0, hybridize)
        encoded, _ = net.encode(_words(BATCH, LENGTH), valid_length=_lengths())

        def next_word(words: Any, states: Any) -> Any:
            scores, states, _ = net.decode_step(words, states)
            return scores.log_softmax(), states

        start = net.decoder.init_state_from_encoder(encoded, _lengths())
        keep(compared, nlp.model.BeamSearchSampler(BEAM, next_word, 3, max_length=5)(first, start))


if __name__ == "__main__":
    checks = {
        "bert": partial(check, bert, "bertadam"),
        "transformer": partial(check, transformer, "adam"),
        "awd-lstm": partial(check, awd_lstm, "sgd"),
        "weight-drop": dropped_weights,
        "beam-search": beam_search,
    }
    cases = {
        name + suffix: partial(function, hybridize)
        for name, function in checks.items()
        for suffix, hybridize in (("", True), ("-eager", False))
    }
    main("benchmarks.ecosystem.language", __doc__, cases)
