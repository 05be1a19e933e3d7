"""Leads to remx's `mxnet` where Python has not read remx.pth, as after `pip install --target`."""

import importlib
import os
import sys

_folder = os.path.join(os.path.dirname(os.path.abspath(__file__)), "remx_api")
if not os.path.isfile(os.path.join(_folder, "mxnet", "__init__.py")):
    raise ImportError(
        f"remx's mxnet package is not in {_folder}; uninstall remx and install it again"
    )
sys.path.insert(0, _folder)
del sys.modules[__name__]
importlib.import_module(__name__)
