"""Moves the folder of remx's `mxnet` ahead of every site folder. remx.pth imports it at each start.

pip unpacks Apache's wheel without a warning whenever a library asks for it. The script's folder and
PYTHONPATH come before the standard library, and keep their precedence.
"""

import os
import sys


def _move_ahead() -> None:
    ours, standard = (os.path.dirname(file) for file in (__file__, os.__file__))
    place = sys.path.index(standard) + 1 if standard in sys.path else 0
    if ours in sys.path[place:]:
        sys.path.insert(place, sys.path.pop(sys.path.index(ours, place)))


_move_ahead()
