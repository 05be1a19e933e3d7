"""Blocks that score predictions against labels."""

from mxnet.gluon.loss.base import Loss
from mxnet.gluon.loss.base import _apply_weighting as _apply_weighting
from mxnet.gluon.loss.base import _reshape_like as _reshape_like
from mxnet.gluon.loss.classification import (
    CTCLoss,
    HingeLoss,
    KLDivLoss,
    LogisticLoss,
    SigmoidBinaryCrossEntropyLoss,
    SoftmaxCrossEntropyLoss,
    SquaredHingeLoss,
)
from mxnet.gluon.loss.regression import HuberLoss, L1Loss, L2Loss, PoissonNLLLoss
from mxnet.gluon.loss.similarity import CosineEmbeddingLoss, SDMLLoss, TripletLoss

SigmoidBCELoss = SigmoidBinaryCrossEntropyLoss
SoftmaxCELoss = SoftmaxCrossEntropyLoss

__all__ = [
    "CTCLoss",
    "CosineEmbeddingLoss",
    "HingeLoss",
    "HuberLoss",
    "KLDivLoss",
    "L1Loss",
    "L2Loss",
    "LogisticLoss",
    "Loss",
    "PoissonNLLLoss",
    "SDMLLoss",
    "SigmoidBCELoss",
    "SigmoidBinaryCrossEntropyLoss",
    "SoftmaxCELoss",
    "SoftmaxCrossEntropyLoss",
    "SquaredHingeLoss",
    "TripletLoss",
]
