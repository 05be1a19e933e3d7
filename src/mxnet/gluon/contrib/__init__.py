"""Gluon's less common blocks and tools."""

from mxnet._submodules import load_on_use

__getattr__, __dir__ = load_on_use(globals())
