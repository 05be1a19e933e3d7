"""Convolutional cells, the LSTM with a projection, and variational dropout."""

from mxnet.gluon.contrib.rnn import conv_rnn_cell, rnn_cell
from mxnet.gluon.contrib.rnn.conv_rnn_cell import *  # noqa: F403
from mxnet.gluon.contrib.rnn.rnn_cell import *  # noqa: F403

__all__ = [*conv_rnn_cell.__all__, *rnn_cell.__all__]
