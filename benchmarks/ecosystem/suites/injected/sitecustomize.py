"""Runs at the start of every Python that a suite starts, under both frameworks."""

import collections
import collections.abc
import json
import socket
from typing import Any

_resolve, _loads = socket.getaddrinfo, json.loads


def _resolve_loopback(host: str | None, *args: Any, **kwargs: Any) -> Any:
    if host not in (None, "localhost", "127.0.0.1", "::1"):
        raise OSError(f"the suites run offline, and a test asked for {host}")
    return _resolve(host, *args, **kwargs)


socket.getaddrinfo = _resolve_loopback

# Python has dropped these. keras-mxnet needs the first, and Sockeye 1 the second.
collections.Iterable = collections.abc.Iterable
json.loads = lambda text, encoding=None, **options: _loads(text, **options)
