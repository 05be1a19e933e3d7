"""One framework makes one model's calls, and prints their seconds as JSON."""

from functools import partial

import numpy as np

from benchmarks.onnx_models.models import MODELS, Published
from benchmarks.shapes.worker import Model, in_peer, make_calls, parse_options, predictions


def _imported(model: Published) -> Model:
    import mxnet as mx

    net = mx.onnx.import_to_gluon(model.file)
    net.hybridize()
    return Model(partial(predictions, net), lambda x: mx.nd.array(np.atleast_1d(x), dtype=x.dtype))


def main() -> None:
    options = parse_options(MODELS)
    model = MODELS[options.row]
    names = list(next(model.feeds()))
    loaded = (
        _imported(model) if options.framework == "remx" else in_peer(model.file, names, options)
    )
    make_calls(loaded, (feed.values() for feed in model.feeds()), len(model.sizes) - 1, options)


if __name__ == "__main__":
    main()
