"""The labels and ids that start an image record: `flag | label | id | id2 | flag labels`."""

import struct
from typing import Any, NamedTuple

import numpy as np

from remx.core.errors import MXNetValueError

_LAYOUT = struct.Struct("<IfQQ")


class IRHeader(NamedTuple):
    """`label` is a number, or an array whose length is `flag`. Packing sets `flag` itself."""

    flag: int
    label: Any
    id: int
    id2: int


def pack(header: Any, s: bytes) -> bytes:
    """The payload with this header, followed by the content `s`."""
    _, label, first_id, second_id = header
    labels = np.asarray(label, "<f4")
    flag, single, array = (labels.size, 0, labels.tobytes()) if labels.ndim else (0, labels, b"")
    try:
        return b"".join([_LAYOUT.pack(flag, single, first_id, second_id), array, s])
    except struct.error:
        ids = f"{first_id!r} and {second_id!r}"
        raise MXNetValueError(f"ids must be integers from 0 to 2**64 - 1, not {ids}") from None


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    """The header of a payload, and the content after it."""
    if len(s) < _LAYOUT.size:
        raise MXNetValueError(f"a record of {len(s)} bytes is too short to have a header")
    flag, label, first_id, second_id = _LAYOUT.unpack_from(s)
    end = _LAYOUT.size + 4 * flag
    if flag:
        if end > len(s):
            raise MXNetValueError(f"a record of {len(s)} bytes cannot hold its {flag} labels")
        label = np.frombuffer(s, "<f4", flag, _LAYOUT.size).copy()
    return IRHeader(flag, label, first_id, second_id), s[end:]


def unpack_alike(payloads: list[bytes]) -> tuple[np.ndarray, np.ndarray, list[bytes]] | None:
    """Ids, rows of labels and contents; None unless all have whole headers with the same flag."""
    flag = int.from_bytes(payloads[0][:4], "little")
    end = _LAYOUT.size + 4 * flag
    headers = b"".join([payload[:end] for payload in payloads])
    if len(headers) != end * len(payloads):
        return None
    words: np.ndarray = np.ndarray((len(payloads), end // 4), "<u4", headers)
    if set(words[:, 0].tolist()) != {flag}:
        return None
    labels = words[:, _LAYOUT.size // 4 :] if flag else words[:, 1:2]
    ids: np.ndarray = np.ndarray(len(payloads), "<u8", headers, 8, (end,))
    return ids, labels.view("<f4"), [payload[end:] for payload in payloads]
