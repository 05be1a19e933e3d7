"""One framework's side of the libraries' speed cases. Each gives a call that returns one array."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import mxnet as mx
from benchmarks.ecosystem.comparison import set_weights
from benchmarks.sweep.worker import serve

STATIC: dict[str, Any] = {"static_alloc": True, "static_shape": True}
BATCHES, TOKENS = 25, 128


def deepar_training() -> Callable[[], Any]:
    """Steps of GluonTS's own loop, loading included, with the default estimator on hourly data."""
    from gluonts.mx import DeepAREstimator

    from benchmarks.ecosystem.series import first_batch, sales

    estimator, data = DeepAREstimator(freq="h", prediction_length=24), sales(32, 1000, "h")
    net, settings = estimator.create_training_network(), estimator.trainer
    net.initialize()
    net.hybridize(**STATIC)
    example = first_batch(estimator, data, net)
    net(*example)
    set_weights(net)
    # Training draws masks, so the frameworks are compared on a pass without them.
    answer = net(*example)[0]
    transformed = estimator.create_transformation().apply(data)
    batches = iter(estimator.create_training_data_loader(transformed))
    adam = mx.optimizer.Adam(
        settings.learning_rate, wd=settings.weight_decay, clip_gradient=settings.clip_gradient
    )
    trainer, metric = mx.gluon.Trainer(net.collect_params(), adam), mx.metric.Loss()

    def call() -> Any:
        for _ in range(BATCHES):
            batch = next(batches)
            with mx.autograd.record():
                loss = net(*batch.values())[0]
            assert np.isfinite(loss.sum().asscalar())
            loss.backward()
            trainer.step(len(loss))
            metric.update(None, loss)
        mx.nd.waitall()
        return answer

    return call


def bert_inference(batch: int, fuse: bool) -> Callable[[], Any]:
    """BERT-base with its pooler, on padded sentences."""
    import gluonnlp as nlp

    vocabulary = nlp.vocab.BERTVocab(nlp.data.count_tokens(map(str, range(30517))))
    net, _ = nlp.model.bert_12_768_12(
        vocab=vocabulary, pretrained=False, use_decoder=False, use_classifier=False
    )
    words = np.random.RandomState(0).randint(len(vocabulary), size=(batch, TOKENS))
    inputs = [mx.nd.array(x) for x in (words, words % 2, TOKENS - 3 * np.arange(1, batch + 1))]
    net.initialize("zeros")
    net(*inputs)
    set_weights(net, 0.04)
    net.collect_params().setattr("grad_req", "null")
    if fuse:
        net.optimize_for(*inputs, backend="MKLDNN", **STATIC)
    else:
        net.hybridize(**STATIC)

    def call() -> Any:
        encoded, _ = net(*inputs)
        mx.nd.waitall()
        return encoded

    return call


def prepare(framework: str, name: str, fuse: bool) -> Callable[[], Any]:
    if name.startswith("bert-"):
        return bert_inference(int(name.removeprefix("bert-")), fuse)
    if name == "deepar":
        return deepar_training()
    from benchmarks.ecosystem.vision_speed import yolo_inference

    return yolo_inference()


if __name__ == "__main__":
    serve(sys.argv[1], prepare)
