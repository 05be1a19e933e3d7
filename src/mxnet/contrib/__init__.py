"""What MXNet keeps apart from its stable API."""

from mxnet._submodules import load_on_use
from mxnet.contrib._explain import explain as explain

__getattr__, __dir__ = load_on_use(globals(), nd="ndarray", quant="quantization", sym="symbol")
