"""What each thread is doing: recording or not, training or predicting, and under which shape rules."""

import threading

from remx.graph.op import Mode


class _State(threading.local):
    recording = False
    mode = Mode(training=False, np_shape=False)


state = _State()
