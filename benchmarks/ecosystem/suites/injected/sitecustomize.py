"""Keeps a test, and every Python that it starts, from reaching another host."""

import socket
from typing import Any

_resolve = socket.getaddrinfo


def _resolve_loopback(host: str | None, *args: Any, **kwargs: Any) -> Any:
    if host not in (None, "localhost", "127.0.0.1", "::1"):
        raise OSError(f"the suites run offline, and a test asked for {host}")
    return _resolve(host, *args, **kwargs)


socket.getaddrinfo = _resolve_loopback
