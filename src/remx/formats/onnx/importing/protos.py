"""Reads the dtypes, tensors and attributes of an ONNX file."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from remx.core.dtypes import DType, as_dtype
from remx.core.errors import MXNetError
from remx.formats.onnx import Inexpressible, library


def dtype_of(element_type: int) -> DType:
    onnx = library()
    try:
        return as_dtype(onnx.helper.tensor_dtype_to_np_dtype(element_type))
    except (KeyError, MXNetError):
        names = {number: name for name, number in onnx.TensorProto.DataType.items()}
        name = names.get(element_type, element_type)
        raise Inexpressible(f"remx has no arrays of {name}") from None


def array_of(tensor: Any, folder: Path) -> np.ndarray:
    dtype = dtype_of(tensor.data_type)
    try:
        if tensor.data_location == tensor.EXTERNAL:
            return _external(tensor, dtype, folder)
        return library().numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError, OSError) as error:
        raise MXNetError(f"the tensor {tensor.name!r} cannot be read: {error}") from None


def _external(tensor: Any, dtype: DType, folder: Path) -> np.ndarray:
    """Read past protobuf, which holds no more than 2 GB."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries["location"]
    path = (folder / location).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise ValueError(f"its file {location!r} is outside the model's folder")
    if not path.is_file():
        raise ValueError(f"its file {location!r} is not in the model's folder")
    offset, count = int(entries.get("offset", 0)), math.prod(tensor.dims)
    length = count * dtype.itemsize
    is_whole = min(offset, count) >= 0 and offset + length <= path.stat().st_size
    if not is_whole or int(entries.get("length", length)) != length:
        raise ValueError(f"{location!r} does not hold its {length} bytes at {offset}")
    return np.fromfile(path, np.uint8, length, offset=offset).view(dtype).reshape(tensor.dims)


# These hold an element type, which converters get by its name.
DTYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "precision")


def attribute_value(attribute: Any, folder: Path) -> Any:
    """A number, a text, a list of either, an array or a graph."""
    value = library().helper.get_attribute_value(attribute)
    if attribute.type == attribute.TENSOR:
        return array_of(value, folder)
    if attribute.type == attribute.STRING:
        return value.decode(errors="replace")
    if attribute.type == attribute.STRINGS:
        return [text.decode(errors="replace") for text in value]
    if attribute.type == attribute.INT and attribute.name in DTYPE_ATTRIBUTES:
        return dtype_of(value).name if value else None
    kinds = attribute.INT, attribute.INTS, attribute.FLOAT, attribute.FLOATS, attribute.GRAPH
    if attribute.type not in kinds:
        raise Inexpressible(f"remx has no equivalent of its attribute {attribute.name}")
    return value
