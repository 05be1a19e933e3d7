"""Automatic mixed precision."""

from mxnet.contrib.amp import amp  # noqa: F401
from mxnet.contrib.amp.amp import *  # noqa: F403
