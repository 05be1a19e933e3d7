"""Train an LSTM on the characters of a text file, and let it write some more."""

import argparse
from pathlib import Path

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon

STEPS, STREAMS = 35, 16


class LanguageModel(gluon.HybridBlock):
    def __init__(self, alphabet: int, units: int) -> None:
        super().__init__()
        with self.name_scope():
            self.embedding = gluon.nn.Embedding(alphabet, units)
            self.lstm = gluon.rnn.LSTM(units, num_layers=2, input_size=units)
            self.scores = gluon.nn.Dense(alphabet, flatten=False)

    def hybrid_forward(self, F, characters, state):
        outputs, state = self.lstm(self.embedding(characters), state)
        return self.scores(outputs), state


def train(model: LanguageModel, codes: np.ndarray, epochs: int) -> None:
    # Each column is one stretch of the text, so the state carries over from batch to batch.
    columns = mx.nd.array(codes[: len(codes) // STREAMS * STREAMS].reshape(STREAMS, -1).T)
    trainer = gluon.Trainer(model.collect_params(), "adam", {"learning_rate": 0.005})
    criterion = gluon.loss.SoftmaxCrossEntropyLoss()
    for epoch in range(1, epochs + 1):
        state, mean_loss = model.lstm.begin_state(STREAMS), mx.metric.Loss()
        for start in range(0, len(columns) - STEPS, STEPS):
            window = columns[start : start + STEPS + 1]
            with autograd.record():
                scores, state = model(window[:-1], [part.detach() for part in state])
                loss = criterion(scores, window[1:])
            loss.backward()
            trainer.step(STEPS)
            mean_loss.update(None, loss)
        print(f"epoch {epoch}: perplexity {np.exp(mean_loss.get()[1]):.2f}")


def continued(model: LanguageModel, codes: list[int], length: int) -> list[int]:
    state, unseen = model.lstm.begin_state(1), codes
    while len(codes) < length:
        scores, state = model(mx.nd.array(unseen).reshape(-1, 1), state)
        unseen = [int(mx.nd.random.multinomial(scores[-1, 0].softmax(temperature=0.5)).asscalar())]
        codes = codes + unseen
    return codes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="UTF-8 text")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--units", type=int, default=256)
    parser.add_argument("--start", help="the first characters; by default the file's")
    args = parser.parse_args()
    text = args.file.read_text(encoding="utf-8-sig")
    alphabet, start = sorted(set(text)), args.start or text[:8]
    if len(text) <= (STEPS + 1) * STREAMS or not set(start).issubset(alphabet):
        parser.error(
            f"the file needs over {(STEPS + 1) * STREAMS} characters, and those of --start"
        )
    code_of = {character: code for code, character in enumerate(alphabet)}

    mx.random.seed(0)
    model = LanguageModel(len(alphabet), args.units)
    model.initialize(mx.init.Xavier())
    model.hybridize()
    train(model, np.array([code_of[character] for character in text]), args.epochs)
    written = continued(model, [code_of[character] for character in start], 300)
    print("".join(alphabet[code] for code in written))


if __name__ == "__main__":
    main()
