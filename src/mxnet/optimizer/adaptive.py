"""Optimizers that give each element its own rate, from the squares of its past gradients."""

from typing import Any

from mxnet.ndarray import NDArray
from mxnet.optimizer.base import Index, Optimizer, register, zeros_like
from mxnet.optimizer.fused import fused_update


@register
class AdaGrad(Optimizer):
    """Divides the gradient by the root of the sum of all its squares so far.

    A row_sparse gradient changes only the rows that it stores.
    """

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Index, weight: NDArray) -> NDArray:
        """The sum of squares."""
        return zeros_like(weight, sparse=True)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change the weight and its state in place."""
        lr, wd, _ = self._begin_step(index)
        step = fused_update("_sparse_adagrad_update", self, epsilon=self.float_stable_eps)
        step(lr, wd, (weight, grad, state))


@register
class RMSProp(Optimizer):
    """Divides the gradient by the root of its mean square, which decays by `gamma1`.

    With `centered` it divides by the standard deviation, and has the momentum `gamma2`.
    `clip_weights` limits the size of the weights.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        clip_weights: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.gamma1, self.gamma2, self.epsilon = gamma1, gamma2, epsilon
        self.centered, self.clip_weights = centered, clip_weights

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, ...]:
        """The mean square; if centered, also the mean and the velocity."""
        return tuple(zeros_like(weight) for _ in range(3 if self.centered else 1))

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change the weight and its state in place."""
        lr, wd, _ = self._begin_step(index)
        limit = self.clip_weights or -1
        settings = {"gamma1": self.gamma1, "epsilon": self.epsilon, "clip_weights": limit}
        if self.centered:
            step = fused_update("rmspropalex_update", self, gamma2=self.gamma2, **settings)
        else:
            step = fused_update("rmsprop_update", self, **settings)
        step(lr, wd, (weight, grad, *state))


@register
class AdaDelta(Optimizer):
    """Scales the gradient by the ratio of two root mean squares: of past steps, and of gradients.

    That ratio takes the place of the learning rate, which plays no part.
    """

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rho, self.epsilon = rho, epsilon

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, NDArray]:
        """The mean squares of the gradients and of the steps."""
        return zeros_like(weight), zeros_like(weight)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change the weight and its state in place."""
        lr, wd, _ = self._begin_step(index)
        step = fused_update("_adadelta_step", self, rho=self.rho, epsilon=self.epsilon)
        step(lr, wd, (weight, grad, *state))


@register
class Ftrl(Optimizer):
    """Follow the Regularized Leader, whose L1 penalty `lamda1` makes weights exactly zero.

    If weight and gradient are both row_sparse, only the rows that the gradient stores change.
    """

    def __init__(
        self, lamda1: float = 0.01, learning_rate: float = 0.1, beta: float = 1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        # Unlike the other optimizers, it leaves a scheduler's base rate alone.
        self.lr, self.lamda1, self.beta = learning_rate, lamda1, beta

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, NDArray]:
        """The adjusted sum of the gradients, and the sum of their squares."""
        return zeros_like(weight, sparse=True), zeros_like(weight, sparse=True)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change the weight and its state in place."""
        lr, wd, _ = self._begin_step(index)
        if lr:  # the rule divides by it
            step = fused_update("ftrl_update", self, lamda1=self.lamda1, beta=self.beta)
            step(lr, wd, (weight, grad, *state))


@register
class FTML(Optimizer):
    """Follow the Moving Leader, which weighs recent gradients more than Ftrl does."""

    def __init__(
        self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, ...]:
        """The d, v and z of `ftml_update`."""
        return tuple(zeros_like(weight) for _ in "dvz")

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change the weight and its state in place."""
        lr, wd, steps = self._begin_step(index)
        if lr:  # the rule divides by it
            settings = {"beta1": self.beta1, "beta2": self.beta2, "epsilon": self.epsilon, "t": 1}
            fused_update("ftml_update", self, **settings)(lr, wd, (weight, grad, *state), t=steps)
