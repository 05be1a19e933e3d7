"""What `mx.np` needs and NumPy lacks: layers' operators, contexts, files and switches: `mx.npx`."""

from typing import TYPE_CHECKING

from mxnet._numpy.namespaces import publish
from mxnet.context import Context, cpu, cpu_pinned, current_context, gpu, gpu_memory_info, num_gpus
from mxnet.ndarray import waitall
from mxnet.numpy_extension import image, random
from mxnet.numpy_extension.random import seed
from mxnet.numpy_extension.utils import load, save
from mxnet.util import is_np_array, is_np_shape, reset_np, set_np

__all__ = [
    "Context", "cpu", "cpu_pinned", "current_context", "gpu", "gpu_memory_info", "image",
    "is_np_array", "is_np_shape", "load", "num_gpus", "random", "reset_np", "save", "seed",
    "set_np", "waitall",
]  # fmt: skip
if TYPE_CHECKING:
    import mxnet._stubs.npx as _stub
    from mxnet._stubs.npx import *  # noqa: F403

    __all__ += _stub.__all__
else:
    __getattr__, __dir__ = publish(globals(), "extension")
