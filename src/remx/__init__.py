"""The engine behind the `mxnet` package. docs/architecture.md describes its layers."""

import os
import time

__version__ = "0.1.0"
# A source file that has changed since may differ from the code that runs.
IMPORTED_AT = time.time()
# A module that is loaded in any other process is in a forked child.
IMPORTED_IN = os.getpid()
