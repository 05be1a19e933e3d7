"""`mx.contrib.explain`, which writes a page about what the compiler made of a block."""

import os
from typing import Any


def explain(
    block: Any,
    *inputs: Any,
    path: str | os.PathLike[str] = "explain.html",
    training: bool = False,
    title: str | None = None,
    seconds: float = 1.0,
) -> dict[str, Any]:
    """Run a HybridBlock compiled, for about `seconds`, and write one self-contained HTML page.

    The page draws the compiled graph, with what was fused, each step's kernel, layout, time and
    share of the processor's peak, every reorder, and why any node fell back to NumPy. `training`
    shows a forward and a backward pass. The block need not be hybridized, and its parameters and
    gradients stay as they are. Other threads should be idle. Returns the page's main figures.
    """
    from mxnet.contrib._explain.run import write_page  # so that `import mxnet.contrib` stays light

    return write_page(block, inputs, path, training, title, seconds)
