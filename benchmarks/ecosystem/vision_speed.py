"""GluonCV's YOLOv3, as a case to be timed under either framework."""

import sys
from collections.abc import Callable
from typing import Any

import mxnet as mx
from benchmarks.ecosystem.vision import models, weights

_PICTURE = (1, 3, 416, 416)


def yolo_inference() -> Callable[[], Any]:
    """Darknet-53 for COCO on one picture, with non-maximum suppression. A call gives the scores."""
    net = models.build("gluoncv/yolo3_darknet53_coco")
    weights.initialize(net, {})
    weights.calibrate(net, weights.make_inputs([(1, 3, 96, 96)]))
    (picture,) = weights.make_inputs([_PICTURE])
    # As in a trained detector, few of the 850,000 candidates should pass the threshold.
    for output in net.yolo_outputs:
        bias = output.prediction.bias.data().reshape(3, -1)
        bias[:, 4:] = -4
    if "remx" in sys.modules:
        net.hybridize()
    else:
        net.optimize_for(picture, backend="MKLDNN", static_alloc=True, static_shape=True)

    def call() -> Any:
        _, scores, _ = net(picture)
        mx.nd.waitall()
        return scores

    return call
