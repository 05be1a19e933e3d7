"""Automatic mixed precision."""

from mxnet.contrib.amp.amp import __getattr__  # noqa: F401
