"""Models of text and speech."""

from typing import Any

from benchmarks.models.parts import F, Input, Model, Pick, conv, data, leaky, normed, perceptron
from mxnet.gluon import loss, nn, rnn


def text_cnn(pick: Pick) -> Model:
    """Its filters are as wide as the word vectors."""
    words, width = Input((pick(32, 50, 64), pick(40, 56, 80)), 20000), pick(128, 200, 300)
    x = nn.Embedding(words.classes, width)(data()).expand_dims(1)
    maps = (nn.Conv2D(100, (height, width), activation="relu")(x) for height in (3, 4, 5))
    features = F.concat(*(nn.GlobalMaxPool2D()(y) for y in maps))
    output = F.SoftmaxOutput(nn.Dense(2)(features), name="softmax")
    return Model(output, [words], Input(words.shape[:1], 2), optimizer="rmsprop")


def lstm(pick: Pick) -> Model:
    """A language model of words."""
    words, units = Input((pick(25, 35), pick(16, 20, 32)), 10000), pick(400, 512, 650)
    x = rnn.LSTM(units, 2, input_size=units)(nn.Embedding(words.classes, units)(data()))
    return Model(perceptron(x, words.classes), [words], words, loss.SoftmaxCELoss())


def translator(pick: Pick) -> Model:
    """A bidirectional GRU, and an unrolled decoder that attends to it."""
    words, units = Input((pick(16, 24, 32), pick(16, 20, 24)), 4000), pick(192, 256, 320)
    encoder = rnn.GRU(units // 2, layout="NTC", bidirectional=True, input_size=units)
    memory, cell = encoder(nn.Embedding(words.classes, units)(data())), rnn.GRUCell(units)
    state, states = memory.mean(axis=1), []
    for word in F.split(nn.Embedding(words.classes, units)(data(1)), words.shape[1], 1, True):
        weights = F.softmax(F.batch_dot(memory, state.expand_dims(2)), axis=1)
        context = F.batch_dot(weights, memory, transpose_a=True).flatten()
        state, _ = cell(F.concat(word, context), [state])
        states.append(state)
    output = perceptron(F.stack(*states, axis=1), words.classes)
    return Model(output, [words, words], words, loss.SoftmaxCELoss(), "adam")


def gpt(pick: Pick) -> Model:
    """Four layers of causal self-attention."""
    words, width = Input((pick(4, 6, 8), pick(64, 96, 128)), 4000), pick(192, 256, 320)
    heads, places = width // 64, F.arange(words.shape[1])
    future = F.broadcast_greater(places.reshape((1, 1, -1)), places.reshape((1, -1, 1))) * -1e4
    positions = nn.Embedding(words.shape[1], width)(places.expand_dims(0))
    x = F.broadcast_add(nn.Embedding(words.classes, width)(data()), positions)
    for _ in range(4):
        all_heads = perceptron(nn.LayerNorm()(x), 3 * width).reshape((0, 0, 3 * heads, -1))
        parts = F.split(all_heads.transpose((0, 2, 1, 3)), 3)
        query, key, value = (part.reshape((-3, 0, 0)) for part in parts)
        scores = F.broadcast_add(F.batch_dot(query, key, transpose_b=True) / 8, future)
        y = F.batch_dot(F.softmax(scores), value).reshape((-4, -1, heads, 0, 0))
        x = x + perceptron(y.transpose((0, 2, 1, 3)).reshape((0, 0, -3)), width)
        x = x + perceptron(nn.GELU()(perceptron(nn.LayerNorm()(x), 4 * width)), width)
    output = perceptron(nn.LayerNorm()(x), words.classes)
    return Model(output, [words], words, loss.SoftmaxCELoss(), "adam")


def tagger(pick: Pick) -> Model:
    """Named entities: a convolution over each word's letters, and a bidirectional LSTM."""
    words, units = Input((pick(8, 16, 32), pick(30, 40, 60)), 20000), pick(100, 200, 256)
    letters = Input((*words.shape, pick(12, 16, 20)), 80)
    x = nn.Embedding(letters.classes, 30)(data(1)).reshape((-3, 0, 0)).transpose((0, 2, 1))
    spelling = conv(x, 30, (3,), activation="tanh").max(axis=2).reshape((*words.shape, -1))
    x = F.concat(nn.Embedding(words.classes, 100)(data()), spelling, dim=2)
    x = rnn.LSTM(units, layout="NTC", bidirectional=True, input_size=130)(x)
    return Model(F.softmax(perceptron(x, 17)), [words, letters])


def deep_speech(pick: Pick) -> Model:
    """DeepSpeech 2: two convolutions over a spectrogram, bidirectional GRUs and the CTC loss."""
    frames, units = Input((pick(3, 4), 1, 80, pick(100, 120, 150))), pick(192, 256, 320)
    x = normed(normed(data(), 32, (41, 11), 2), 32, (21, 11), (2, 1))
    layers = rnn.GRU(units, 3, bidirectional=True, input_size=640)
    output = perceptron(layers(x.reshape((0, -3, 0)).transpose((2, 0, 1))), 29)
    return Model(output, [frames], Input((frames.shape[0], 16), 28), loss.CTCLoss("TNC"))


def wavenet(pick: Pick) -> Model:
    """Gated, causal, dilated convolutions, which score every sample of a recording."""
    samples, width = Input((1, pick(4000, 6000, 8000)), 256), pick(32, 48, 64)
    x, skips = nn.Embedding(256, width)(data()).transpose((0, 2, 1)), []
    for dilation in [2**power for power in range(10)] * 2:
        both = nn.Conv1D(2 * width, 2, padding=dilation, dilation=dilation)(x)
        signal, gate = F.split(both.slice_axis(2, 0, -dilation), 2)
        gated = F.tanh(signal) * F.sigmoid(gate)
        x = x + conv(gated, width, (1,))
        skips.append(conv(gated, 4 * width, (1,)))
    x = conv(F.relu(F.add_n(*skips)), 256, (1,), activation="relu")
    return Model(F.log_softmax(conv(x, 256, (1,)), axis=1), [samples])


def melgan(pick: Pick) -> Model:
    """A vocoder: transposed and dilated convolutions turn a spectrogram into sound."""
    x = conv(data(), 512, (7,))
    for filters, factor in ((256, 8), (128, 8), (64, 2), (32, 2)):
        x = nn.Conv1DTranspose(filters, 2 * factor, factor, factor // 2)(leaky(x))
        for dilation in (1, 3, 9):
            y = conv(leaky(conv(leaky(x), filters, (3,), dilation=dilation)), filters, (1,))
            x = (conv(x, filters, (1,)) + y) / 2
    return Model(F.tanh(conv(leaky(x), 1, (7,))), [Input((1, 80, pick(64, 86, 100, 128)))])


def quartznet(pick: Pick) -> Model:
    """QuartzNet 5x5: speech recognition by separable convolutions of 33 to 87 taps."""

    def separable(x: Any, channels: int, filters: int, taps: int, *steps: int, **rest: Any) -> Any:
        x = conv(x, channels, (taps,), *steps, groups=channels, use_bias=False)
        return normed(x, filters, (1,), **rest)

    x, channels = separable(data(), 64, 256, 33, 2), 256
    for filters, taps in ((256, 33), (256, 39), (512, 51), (512, 63), (512, 75)):
        shortcut = normed(x, filters, (1,), then=None)
        for _ in range(4):
            x, channels = separable(x, channels, filters, taps), filters
        x = F.relu(separable(x, filters, filters, taps, then=None) + shortcut)
    x = normed(separable(x, 512, 512, 87, 1, 2), 1024, (1,))
    frames = Input((pick(1, 2), 64, pick(500, 700, 1000)))
    return Model(F.log_softmax(conv(x, 29, (1,)), axis=1), [frames])
