"""Activation functions that have attributes. Those without are rows of the unary table."""

import math
from typing import Any, Literal

import numpy as np

from remx.core.dtypes import DType, float64
from remx.core.errors import MXNetError
from remx.core.types import Implied, Shape, Shapes, broadcast_shapes
from remx.graph.attributes import Ints, Scalar
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op, find_op
from remx.ops.common_rules import AlwaysRandom, GivenShape, NoGradient
from remx.ops.primitives.elementwise import Elementwise, Math, Number, softplus
from remx.ops.random.sampling import generator
from remx.ops.tensor.unary import Unary

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


class Softplus(Unary):
    """log(1 + exp(x))."""

    names = ("_softrelu",)
    internal = True

    def formula(self, m: Math, x: Number) -> Number:
        return softplus(m, x)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return grad * F.sigmoid(data)


class Activation(Elementwise):
    """relu, sigmoid, tanh, softrelu (log(1 + exp(x))) or softsign (x / (1 + |x|))."""

    names = ("Activation",)
    float32_if = ("act_type", ("sigmoid", "tanh", "softrelu", "softsign"))
    act_type: Literal["relu", "sigmoid", "tanh", "softrelu", "softsign"]

    def function(self) -> Any:
        return find_op("_softrelu" if self.act_type == "softrelu" else self.act_type).parse({})

    def formula(self, m: Math, x: Number) -> Number:
        return self.function().formula(m, x)

    def compute(self, data: np.ndarray) -> np.ndarray:
        return self.function().compute(data)

    def expand(self, F: Emitter, data: Operand) -> Operand:
        return F(self.function(), data)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return self.function().gradient(F, grad, output, data)


class Leaky(Elementwise):
    """x where it is positive, otherwise slope * x."""

    slope: Scalar

    def formula(self, m: Math, x: Number) -> Number:
        return m.where(x > 0, x, x * self.slope)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return F._select(data > 0, grad, grad.masked(self.slope))


class Elu(Elementwise):
    """x where it is positive, otherwise alpha * (exp(x) - 1)."""

    alpha: Scalar

    def formula(self, m: Math, x: Number) -> Number:
        return m.where(x > 0, x, m.expm1(x) * self.alpha)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return F._select(data > 0, grad, grad * (output + self.alpha))


class Gelu(Elementwise):
    """x times the standard normal distribution function at x."""

    def formula(self, m: Math, x: Number) -> Number:
        return x * (0.5 + 0.5 * m.special.erf(x * math.sqrt(0.5)))

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        density = F.exp(data * data * -0.5) * (1 / math.sqrt(2 * math.pi))
        return grad * (F.erf(data * math.sqrt(0.5)) * 0.5 + 0.5 + data * density)


class RandomSlopes(GivenShape, AlwaysRandom, NoGradient):
    inputs = ()
    shape: Ints
    low: float
    high: float

    def dtypes(self, shared: None) -> DType:
        return float64

    def compute(self, seed: np.ndarray) -> np.ndarray:
        return generator(seed).uniform(self.low, self.high, self.shape)


class LeakyReLU(Op):
    """Activations that let some of a negative input through.

    leaky multiplies it by `slope`, and prelu by a learned gamma for each channel. rrelu draws the
    factor between the bounds in training, and otherwise takes their mean. elu gives
    slope * (exp(x) - 1), selu is a self-normalising elu, and gelu is x * (1 + erf(x / sqrt(2))) / 2.
    """

    names = ("LeakyReLU",)
    # SciPy's erf is slow enough for a kernel to pay for all but tiny arrays.
    heavy, one_numpy_call = property(lambda self: self.act_type == "gelu"), True
    inputs = ("data", "gamma")
    floating = True
    float32_if = ("act_type", ("elu", "selu", "prelu", "gelu"))
    act_type: Literal["leaky", "prelu", "rrelu", "elu", "selu", "gelu"] = "leaky"
    slope: float = 0.25
    lower_bound: float = 0.125
    upper_bound: float = 0.334
    training: bool = False

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[: 1 + (self.act_type == "prelu")]

    def is_random(self) -> bool:
        return self.act_type == "rrelu" and self.training

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        if inputs[0] is not None and inputs[-1] is None:
            return {"gamma": inputs[0][1:2] or (1,)}
        return {"data": outputs[0]}

    @staticmethod
    def _slopes_shape(data: Shape, gamma: Shape) -> Shape:
        """A vector of slopes runs along the channels, and an array along the leading axes."""
        return gamma + (1,) * (len(data) - len(gamma) - (len(gamma) == 1))

    def shapes(self, data: Shape, *gamma: Shape) -> Shape:
        if gamma:
            joint = broadcast_shapes(data, self._slopes_shape(data, gamma[0]))
            if len(joint) > len(data) or any(a > b for a, b in zip(joint, data)):
                raise MXNetError("gamma must broadcast to the shape of data")
        return data

    def expand(self, F: Emitter, data: Operand, *extra: Operand) -> Operand:
        if self.act_type == "prelu":
            slopes = extra[0].reshape(self._slopes_shape(data.shape, extra[0].shape))
        elif self.is_random():
            draw = RandomSlopes(shape=data.shape, low=self.lower_bound, high=self.upper_bound)
            slopes = F(draw, extra[0]).astype(data.dtype)
        elif self.act_type == "selu":
            return F(Elu(alpha=SELU_ALPHA), data) * SELU_SCALE
        elif self.act_type in ("elu", "gelu"):
            return F(Elu(alpha=self.slope) if self.act_type == "elu" else Gelu(), data)
        else:
            is_leaky = self.act_type == "leaky"
            slope = self.slope if is_leaky else (self.lower_bound + self.upper_bound) / 2
            # A slope of 0 would turn minus infinity to NaN.
            return F(Leaky(slope=slope), data) if slope else F.relu(data)
        return data.masked(slopes.unless(data > 0, 1))


class HardSigmoid(Elementwise):
    """alpha * x + beta, limited to the range from 0 to 1."""

    names = ("hard_sigmoid",)
    alpha: Scalar = 0.2
    beta: Scalar = 0.5

    def formula(self, m: Math, x: Number) -> Number:
        return m.minimum(m.maximum(x * self.alpha + self.beta, 0), 1)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return grad.masked((output > 0) * (output < 1) * self.alpha)
