"""Recurrent networks for symbols and Modules: cells, bucketed batches and checkpoints."""

from mxnet.rnn import io, rnn, rnn_cell
from mxnet.rnn.io import *  # noqa: F403
from mxnet.rnn.rnn import *  # noqa: F403
from mxnet.rnn.rnn_cell import *  # noqa: F403

__all__ = [*io.__all__, *rnn.__all__, *rnn_cell.__all__]
