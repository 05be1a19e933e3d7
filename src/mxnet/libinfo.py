"""The version of the API. Build scripts also ask here for MXNet's C library, which remx lacks."""

from typing import NoReturn

from mxnet import __version__ as __version__
from mxnet.base import MXNetError


def find_lib_path(prefix: str = "libmxnet") -> NoReturn:
    """Raises MXNetError, a RuntimeError, as MXNet does when the files are missing."""
    raise MXNetError("remx has no C library, and no headers or configuration for one")


find_include_path = find_conf_path = find_lib_path
