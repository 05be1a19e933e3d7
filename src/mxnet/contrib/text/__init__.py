"""Counting tokens, numbering them, and looking up their pretrained vectors."""

from mxnet.contrib.text import embedding, utils, vocab

__all__ = ["embedding", "utils", "vocab"]
