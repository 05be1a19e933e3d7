"""A pytest plugin that has h5py give attributes as bytes, as version 2 did and Keras expects."""

from typing import Any

import h5py
import numpy as np

_read = h5py.AttributeManager.__getitem__


def _read_bytes(attributes: h5py.AttributeManager, name: str) -> Any:
    value = _read(attributes, name)
    stored = h5py.check_string_dtype(attributes.get_id(name).dtype)
    if stored is None or stored.encoding != "ascii" or stored.length is not None:
        return value
    if isinstance(value, str):
        return value.encode(errors="surrogateescape")
    return np.array([text.encode(errors="surrogateescape") for text in value])


h5py.AttributeManager.__getitem__ = _read_bytes
