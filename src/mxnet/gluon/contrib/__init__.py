"""Gluon's less common blocks."""

from mxnet.gluon.contrib import nn

__all__ = ["nn"]
