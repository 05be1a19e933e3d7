"""Apache MXNet's API, on the remx engine. Sub-packages load when they are first used."""

import importlib
import importlib.util
import os
import pkgutil
from typing import TYPE_CHECKING, Any

from mxnet import _reexports, _thread_limits  # noqa: F401  (first, since they watch modules load)
from mxnet.base import MXNetError
from mxnet.context import Context, cpu, cpu_pinned, current_context, gpu
from remx.core.collector import loading_modules as _loading_modules
from remx.core.settings import settings as _settings

# The version of the API, which libraries built on MXNet check. remx.__version__ is the release.
__version__ = "1.9.1"

if "DMLC_ROLE" in os.environ or "MPI_LOCALNRANKS" in os.environ:  # a launcher started us
    importlib.import_module("remx.cluster.start").at_import()
if _settings.debug or _settings.verbose:
    importlib.import_module("remx.diagnostics.startup")

# MXNet loads these, so programs name them after importing only the package above them.
_ASSUMED = """
    html.entities http.cookiejar http.cookies importlib.abc importlib.metadata importlib.resources
    multiprocessing.pool multiprocessing.queues urllib.request xml.parsers.expat
"""
with _loading_modules():
    for _submodule in _ASSUMED.split():
        importlib.import_module(_submodule)

_ALIASES = {
    "img": "image",
    "init": "initializer",
    "kv": "kvstore",
    "mod": "module",
    "mon": "monitor",
    "nd": "ndarray",
    "np": "numpy",
    "npx": "numpy_extension",
    "rnd": "random",
    "sym": "symbol",
    "viz": "visualization",
}
_HOMES = {
    "AttrScope": "attribute",
    **dict.fromkeys(("is_np_array", "is_np_shape", "np_array", "np_shape", "set_np_shape"), "util"),
    **dict.fromkeys(("use_np", "use_np_array", "use_np_shape"), "util"),
}
_EAGER = (MXNetError, Context, cpu, cpu_pinned, current_context, gpu)


def __dir__() -> list[str]:
    found = pkgutil.iter_modules(globals()["__path__"])
    modules = {module.name for module in found if module.name[0] != "_"}
    aliases = [alias for alias, module in _ALIASES.items() if module in modules]
    return sorted({*modules, *aliases, *_HOMES, *(member.__name__ for member in _EAGER)})


def _find(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    path = f"{__name__}.{_HOMES.get(name) or _ALIASES.get(name, name)}"
    if name.startswith("__") or not name.isidentifier() or not importlib.util.find_spec(path):
        raise AttributeError(f"remx does not have mxnet.{name}")
    with _loading_modules():
        module = importlib.import_module(path)
    return globals().setdefault(name, getattr(module, name) if name in _HOMES else module)


if TYPE_CHECKING:
    import mxnet._stubs.top as _stub
    from mxnet._stubs.top import *  # noqa: F403

    # Checkers take a plain import for private, unless it is listed.
    __all__ = ["Context", "MXNetError", "cpu", "cpu_pinned", "current_context", "gpu"]
    __all__ += _stub.__all__
else:
    __getattr__ = _find
