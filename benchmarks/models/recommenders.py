"""Models of users and items."""

from benchmarks.models.parts import F, Input, Model, Pick, data, perceptron
from mxnet.gluon import loss, nn


def ncf(pick: Pick) -> Model:
    """Neural collaborative filtering, with the users and films of MovieLens 1M."""
    batch, width = pick(256, 1024, 2048), pick(32, 64)
    inputs = Input((batch,), 6040), Input((batch,), 3706)
    factors, features = (
        [nn.Embedding(ids.classes, size)(data(i)) for i, ids in enumerate(inputs)]
        for size in (width, 2 * width)
    )
    deep = F.relu(perceptron(F.concat(*features), 4 * width, 2 * width, width))
    output = perceptron(F.concat(factors[0] * factors[1], deep), 1)
    return Model(output, inputs, Input((batch, 1), 2), loss.SigmoidBCELoss(), "adam")


def dlrm(pick: Pick) -> Model:
    """13 numbers and 26 categories, whose vectors meet in pairs."""
    batch, width = pick(128, 256, 512), pick(16, 32, 64)
    numbers, categories = Input((batch, 13)), Input((batch, 26), 10000)
    dense = F.relu(perceptron(data(), 512, 256, width))
    columns = F.split(data(1), 26, 1, True)
    vectors = F.stack(dense, *(nn.Embedding(10000, width)(ids) for ids in columns), axis=1)
    pairs = F.batch_dot(vectors, vectors, transpose_b=True).flatten()
    output = F.sigmoid(perceptron(F.concat(dense, pairs), 512, 256, 1))
    return Model(output, [numbers, categories])
