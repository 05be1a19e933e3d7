"""What dense and convolutional layers have in common."""

from typing import Any

from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn.activations import Activation


class AffineLayer(HybridBlock):
    """A weight, then an optional `bias`, then an optional activation `act`."""

    def _declare(
        self,
        weight: tuple[tuple[int, ...], Any],
        bias: tuple[tuple[int, ...], Any] | None,
        activation: str | None,
        **options: Any,
    ) -> None:
        """Create the parameters, each from its shape and its initializer."""

        def parameter(name: str, shape: tuple[int, ...], init: Any) -> Any:
            return self.params.get(
                name, shape=shape, init=init, allow_deferred_init=True, **options
            )

        self.weight = parameter("weight", *weight)
        self.bias = parameter("bias", *bias) if bias else None
        with self.name_scope():
            self.act = (
                None if activation is None else Activation(activation, prefix=f"{activation}_")
            )

    def _activated(self, x: Any) -> Any:
        return x if self.act is None else self.act(x)

    def _widths(self) -> str:
        outputs, inputs = self.weight.shape[:2]
        return f"{inputs or None} -> {outputs}"
