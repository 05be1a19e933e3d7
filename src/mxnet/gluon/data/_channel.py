"""Messages between a loader and a worker process of its own, over a socket pair.

The bytes of arrays travel beside the pickle, and are received straight into their final memory.
No shared memory is used, so none can be left behind however a process ends.
"""

import io
import pickle
import socket
from typing import Any

import numpy as np

from mxnet.gluon.data._batching import adopt, is_dense
from remx.core.memory import allocate
from remx.runtime.array import read


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if is_dense(obj):
            values = np.require(read(obj.tensor), requirements="C")
            return adopt, (values, obj.context, obj._placement.numpy)
        return NotImplemented


def encode(message: Any) -> list[bytes]:
    """The pieces to send, copied so that the message may change before they have gone."""
    stream, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    _Pickler(stream, protocol=5, buffer_callback=buffers.append).dump(message)
    parts = [stream.getvalue(), *(bytes(buffer.raw()) for buffer in buffers)]
    return [np.array([len(parts), *map(len, parts)], np.int64).tobytes(), *parts]


def send(channel: socket.socket, pieces: list[bytes]) -> None:
    for piece in pieces:
        channel.sendall(piece)


def _exactly(channel: socket.socket, size: int) -> np.ndarray:
    memory = allocate(size)[:size]
    missing = memory.data
    while len(missing):
        count = channel.recv_into(missing)
        if not count:
            raise EOFError("the other process has gone")
        missing = missing[count:]
    return memory


def receive(channel: socket.socket) -> list[np.ndarray]:
    """The parts of the next message, for `decode`."""
    (count,) = _exactly(channel, 8).view(np.int64).tolist()
    return [
        _exactly(channel, size) for size in _exactly(channel, 8 * count).view(np.int64).tolist()
    ]


def decode(parts: list[np.ndarray]) -> Any:
    return pickle.loads(parts[0].data, buffers=parts[1:])
