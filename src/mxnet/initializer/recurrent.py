"""The initializer of the RNN operator's packed parameters."""

from typing import Any

from mxnet.initializer.base import InitDesc, Initializer, create, register
from mxnet.ndarray import NDArray


@register
class FusedRNN(Initializer):
    """Fills each gate's weights and biases within the vector as if they were arrays of their own.

    An `init` of None stands for the network's initializer. Both biases of an LSTM's forget gate
    get `forget_bias`.
    """

    def __init__(
        self,
        init: Any,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        from mxnet._recurrent.packing import Packing  # few programs need the cells

        self._init = None if init is None else create(init)
        self._packing = Packing(mode, num_hidden, num_layers, bidirectional)
        self._forget_bias = forget_bias
        sizes = {"num_hidden": num_hidden, "num_layers": num_layers, "mode": mode}
        described = self._init and self._init.dumps()
        super().__init__(
            init=described, **sizes, bidirectional=bidirectional, forget_bias=forget_bias
        )

    def _init_weight(self, desc: str, arr: NDArray) -> None:
        outer = getattr(desc, "global_init", None)
        fill = self._init or outer
        if fill is None or fill is self:
            raise ValueError(f"FusedRNN needs an `init` for the weights within {desc}")
        for name, view in self._packing.gate_views(arr).items():
            if name.endswith("_f_bias"):
                view[...] = self._forget_bias
            else:
                fill(InitDesc(name, global_init=outer), view)

    def _init_default(self, name: str, arr: NDArray) -> None:
        self._init_weight(name, arr)
