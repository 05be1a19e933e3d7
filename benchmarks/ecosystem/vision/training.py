"""One training step of a hybridized model. Detectors get their targets as GluonCV's scripts do."""

from typing import Any

import numpy as np

import mxnet as mx
from benchmarks.ecosystem.vision import models, weights

_BATCH = 2
_RCNN_SIDE = 256  # in training there must be an anchor for each of 2000 proposals


def _objects(side: int, batch: int) -> tuple[Any, Any]:
    """Two boxes and their classes for each picture."""
    boxes = np.array([[0.11, 0.2, 0.62, 0.7], [0.45, 0.37, 0.9, 0.96]]) * side
    return mx.nd.array([boxes] * batch), mx.nd.array([[[1], [2]]] * batch)


def _yolo_loss(net: Any, pictures: Any) -> Any:
    from gluoncv.model_zoo.yolo.yolo_target import YOLOV3PrefetchTargetGenerator

    boxes, classes = _objects(pictures.shape[-1], len(pictures))
    with mx.autograd.train_mode():
        _, anchors, offsets, maps, *_ = net(pictures)
    generator = YOLOV3PrefetchTargetGenerator(num_class=len(net.classes))
    targets = generator(pictures, maps, anchors, offsets, boxes, classes, None)
    net.hybridize()
    with mx.autograd.record():
        return sum(part.sum() for part in net(pictures, boxes, *targets))


def _ssd_loss(net: Any, pictures: Any) -> Any:
    from gluoncv.loss import SSDMultiBoxLoss
    from gluoncv.model_zoo.ssd.target import SSDTargetGenerator

    net.hybridize()
    with mx.autograd.record():
        scores, offsets, anchors = net(pictures)
        with mx.autograd.pause():
            generator = SSDTargetGenerator(negative_mining_ratio=-1)
            targets = generator(anchors, None, *_objects(pictures.shape[-1], 1))[:2]
            targets = [target.repeat(len(pictures), axis=0) for target in targets]
        return SSDMultiBoxLoss()(scores, offsets, *targets)[0][0].sum()


def _plain_loss(net: Any, *inputs: Any) -> Any:
    """Each output's squared distance from 1."""
    net.hybridize()
    with mx.autograd.record():
        outputs = models.arrays_in(net(*inputs))
        return sum(((x - 1) ** 2).mean() for x in outputs if x.dtype == np.float32)


def _switch_off_dropout(layer: Any) -> None:
    if isinstance(layer, mx.gluon.nn.Dropout):
        layer._rate = 0


def _values(parameters: list[Any]) -> np.ndarray:
    return np.concatenate([parameter.data().asnumpy().ravel() for parameter in parameters])


def take_step(
    net: Any, model: str, shapes: models.Shapes, nudge: float
) -> tuple[float, np.ndarray]:
    """The loss, and how every parameter changed, with `nudge` added to the input."""
    net.apply(_switch_off_dropout)  # the frameworks draw different masks
    inputs = [x + nudge for x in weights.make_inputs([(_BATCH, *s[1:]) for s in shapes])]
    if "rcnn" in model:
        picture = weights.make_inputs([(1, 3, _RCNN_SIDE, _RCNN_SIDE)])
        net(*picture)  # MXNet cannot complete the shapes from the training graph
        loss = _plain_loss(net, *picture, *_objects(_RCNN_SIDE, 1))
    else:
        compute: Any = (
            _yolo_loss if "yolo" in model else _ssd_loss if "ssd" in model else _plain_loss
        )
        loss = compute(net, *inputs)
    loss.backward()
    used = {path: p for path, p in weights.parameters_of(net).items() if p._data is not None}
    parameters = list(used.values())
    before = _values(parameters)
    mx.gluon.Trainer(parameters, "sgd", {"learning_rate": 1}).step(1, ignore_stale_grad=True)
    return float(loss.asscalar()), _values(parameters) - before
