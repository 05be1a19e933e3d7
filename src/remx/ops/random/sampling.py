"""Random operators. Each distribution has three: by shape, like an array, and from parameter arrays."""

import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from remx.core.dtypes import DType, float32, float64, int32, is_floating
from remx.core.errors import MXNetError
from remx.core.memory import empty
from remx.core.types import Implied, Shape, Shapes
from remx.graph.attributes import Ints, Scalar
from remx.graph.emitter import Emitter, Operand
from remx.ops.common_rules import AlwaysRandom, NoGradient, ShapeOfData
from remx.ops.primitives import direct
from remx.ops.primitives.choosing import choose
from remx.ops.tensor.creation import Shaped
from remx.ops.tensor.joining import common_shape

if TYPE_CHECKING:
    from numpy.random import Generator
else:
    Generator = Any  # NumPy loads its random module on first use


def generator(seed: np.ndarray) -> Generator:
    """The random numbers that a kernel's seed stands for."""
    return np.random.Generator(np.random.SFC64(np.ascontiguousarray(seed).view(np.uint32)))


class Random(AlwaysRandom, NoGradient):
    """A random operator whose result has no gradient."""


def is_any_negative(parameter: Any) -> bool:
    return bool((parameter < 0).any() if isinstance(parameter, np.ndarray) else parameter < 0)


def refuse_negative(what: str, *parameters: Any) -> None:
    """Zero and NaN pass, so that one such element does not stop a whole batch."""
    if any(map(is_any_negative, parameters)):
        raise MXNetError(f"{what} cannot be negative")


def _gamma_noise(rng: Generator, alpha: Any, shape: Shape, precision: Any) -> np.ndarray:
    alpha = np.abs(np.asarray(alpha, precision))  # NumPy takes -0.0 for negative
    is_finite = np.isfinite(alpha)
    if is_finite.all():
        return rng.standard_gamma(alpha, shape, precision)
    noise = rng.standard_gamma(np.where(is_finite, alpha, 1), shape, precision)
    return np.where(is_finite, noise, alpha)


def _poisson(rng: Generator, mean: Any, shape: Shape) -> np.ndarray:
    if np.ndim(mean) == 0 and 0 < mean <= 256 and math.prod(shape) >= 4096:
        # Many counts of one mean are drawn from a table of chances. Beyond it they are below 1e-20.
        ratios = mean / np.arange(1, mean + 10 * math.sqrt(mean) + 25)
        draws = rng.random((1, math.prod(shape)))
        return choose(np.append(1, ratios).cumprod()[None], draws).reshape(shape)
    # NumPy refuses NaN and counts beyond int64, whose spread is a billionth of their mean at most.
    is_ordinary = mean < 1e18
    if np.all(is_ordinary):
        return rng.poisson(mean, shape)
    return np.where(is_ordinary, rng.poisson(np.where(is_ordinary, mean, 0), shape), mean)


def _precision(dtype: DType) -> Any:
    return float64 if dtype == float64 else float32


def _scaled(values: np.ndarray, factor: Any, offset: Any = None) -> np.ndarray:
    values *= factor
    if offset is not None:
        values += offset
    return values


class Distribution(Random):
    """The attributes of a subclass are its parameters, which its methods take as numbers or arrays."""

    @classmethod
    def validate(cls, *parameters: Any, **_: Any) -> None:
        """Raises MXNetError for parameters outside the distribution's domain."""
        if any(map(is_any_negative, parameters)):
            raise MXNetError(f"{' and '.join(cls.attributes())} cannot be negative")

    @staticmethod
    def draw(*arguments: Any, **_: Any) -> np.ndarray:
        """`draw(rng, shape, dtype, *parameters)`."""
        raise NotImplementedError


class Uniform(Distribution):
    """Samples spread evenly from `low` up to but excluding `high`"""

    low: Scalar = 0.0
    high: Scalar = 1.0

    @staticmethod
    def validate(low: Any, high: Any) -> None:
        """Any bounds will do."""

    @staticmethod
    def draw(rng: Generator, shape: Shape, dtype: DType, low: Any, high: Any) -> np.ndarray:
        if dtype == float32 and (found := direct.uniform(rng, shape, low, high)) is not None:
            return found
        values = empty(shape, _precision(dtype))
        values = _scaled(rng.random(dtype=values.dtype, out=values), high - low, low)
        values = values.astype(dtype, copy=False)
        # Rounding can reach the upper end; wrapping it round keeps the distribution even.
        start, end = np.asarray(low).astype(dtype), np.asarray(high).astype(dtype)
        if (is_end := values == end).any():
            np.copyto(values, start, where=is_end)
        return values


class Normal(Distribution):
    """Samples of a normal distribution with the given mean and standard deviation"""

    loc: Scalar = 0.0
    scale: Scalar = 1.0

    @staticmethod
    def validate(loc: Any, scale: Any) -> None:
        refuse_negative("the standard deviation", scale)

    @staticmethod
    def draw(rng: Generator, shape: Shape, dtype: DType, loc: Any, scale: Any) -> np.ndarray:
        return _scaled(rng.standard_normal(shape, _precision(dtype)), scale, loc)


class Gamma(Distribution):
    """Samples of a gamma distribution with the shape `alpha` and the scale `beta`"""

    alpha: Scalar = 1.0
    beta: Scalar = 1.0

    @staticmethod
    def draw(rng: Generator, shape: Shape, dtype: DType, alpha: Any, beta: Any) -> np.ndarray:
        return _scaled(_gamma_noise(rng, alpha, shape, _precision(dtype)), beta)


class Exponential(Distribution):
    """Samples of an exponential distribution with the rate `lam`"""

    lam: Scalar = 1.0

    @staticmethod
    def draw(rng: Generator, shape: Shape, dtype: DType, lam: Any) -> np.ndarray:
        return _scaled(rng.standard_exponential(shape, _precision(dtype)), 1 / np.abs(lam))


class Poisson(Distribution):
    """Samples of a Poisson distribution with the mean `lam`"""

    lam: Scalar = 1.0

    @staticmethod
    def draw(rng: Generator, shape: Shape, dtype: DType, lam: Any) -> np.ndarray:
        return _poisson(rng, lam, shape)


class NegativeBinomial(Distribution):
    """Counts of the failures before `k` successes, each of probability `p`"""

    k: int = 1
    p: Scalar = 1.0

    @staticmethod
    def validate(k: Any, p: Any) -> None:
        refuse_negative("k, p and 1 - p", k, p, 1 - p)

    @staticmethod
    def draw(rng: Generator, shape: Shape, dtype: DType, k: Any, p: Any) -> np.ndarray:
        odds = (1 - p) / np.abs(p)
        return _poisson(
            rng, _gamma_noise(rng, k, shape, float64) * np.where(k == 0, 0, odds), shape
        )


class GeneralizedNegativeBinomial(Distribution):
    """Counts with the mean `mu` and the variance mu + alpha * mu**2"""

    mu: Scalar = 1.0
    alpha: Scalar = 1.0

    @staticmethod
    def draw(rng: Generator, shape: Shape, dtype: DType, mu: Any, alpha: Any) -> np.ndarray:
        spread = np.where(alpha == 0, 1, alpha)
        factors = _gamma_noise(rng, 1 / spread, shape, float64) * spread
        return _poisson(rng, mu * np.where(alpha == 0, 1, factors), shape)


def _floating_result(dtype: DType | None) -> DType:
    if dtype is not None and not is_floating(dtype):
        raise MXNetError(f"dtype must be a floating-point type, not {dtype}")
    return float32 if dtype is None else dtype


class _FromAttributes(Random):
    distribution: ClassVar[type[Distribution]]

    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.distribution.attributes()}

    def check(self) -> None:
        self.distribution.validate(*self.parameters().values())

    def sample(self, seed: np.ndarray, shape: Shape, dtype: DType) -> np.ndarray:
        flat = (math.prod(shape),)
        return self.distribution.draw(generator(seed), flat, dtype, *self.parameters().values())


class _ByShape(_FromAttributes, Shaped):
    shape: Ints | None = None
    ctx: str = ""
    dtype: DType | None = None

    def check(self) -> None:
        _FromAttributes.check(self)
        Shaped.check(self)
        _floating_result(self.dtype)

    def dtypes(self, shared: None) -> DType:
        return _floating_result(self.dtype)

    def compute(self, seed: np.ndarray) -> np.ndarray:
        return self.sample(seed, self.shape or (), self.dtypes(None))


class _Like(ShapeOfData, _FromAttributes):
    floating = True
    by_shape: ClassVar[Any]

    def compute(self, data: np.ndarray, seed: np.ndarray) -> np.ndarray:
        return self.sample(seed, data.shape, data.dtype)

    def expand(self, F: Emitter, data: Operand, seed: Operand) -> Operand:
        return F(self.by_shape(shape=data.shape, dtype=data.dtype, **self.parameters()), seed)


def check_sample_shape(shape: Ints) -> None:
    if any(dim < 0 for dim in shape):
        raise MXNetError("a dimension cannot be negative")


class _FromArrays(Random):
    distribution: ClassVar[type[Distribution]]
    shape: Ints = ()
    dtype: DType | None = None

    def check(self) -> None:
        check_sample_shape(self.shape)
        _floating_result(self.dtype)

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        return dict.fromkeys(self.inputs, common_shape(inputs))

    def shapes(self, *parameters: Shape) -> Shape:
        return parameters[0] + self.shape

    def dtypes(self, shared: DType | None, *parameters: DType | None) -> DType:
        return _floating_result(self.dtype)

    def compute(self, *inputs: np.ndarray) -> np.ndarray:
        columns = [x.astype(float64).reshape(-1, 1) for x in inputs[:-1]]
        self.distribution.validate(*columns)
        shape = (inputs[0].size, math.prod(self.shape))
        return self.distribution.draw(generator(inputs[-1]), shape, self.dtypes(None), *columns)


def _define(distribution: type[Distribution], name: str, inputs: str, *aliases: str) -> None:
    def form(bases: tuple[type, ...], names: tuple[str, ...], words: str, **traits: Any) -> type:
        members = {"__doc__": f"{distribution.__doc__}{words}.", "__module__": __name__}
        return type(
            names[0], bases, members | {"names": names, "distribution": distribution} | traits
        )

    names = (f"_random_{name}", f"random_{name}", *aliases)
    by_shape = form((_ByShape, distribution), names, "")
    like = (f"_random_{name}_like",)
    form((_Like, distribution), like, ", with the input's shape and dtype", by_shape=by_shape)
    words = ": `shape` of them for each element of the parameter arrays"
    form((_FromArrays,), (f"_sample_{name}", f"sample_{name}"), words, inputs=tuple(inputs.split()))


_define(Uniform, "uniform", "low high", "uniform")
_define(Normal, "normal", "mu sigma", "normal")
_define(Gamma, "gamma", "alpha beta")
_define(Exponential, "exponential", "lam")
_define(Poisson, "poisson", "lam")
_define(NegativeBinomial, "negative_binomial", "k p")
_define(GeneralizedNegativeBinomial, "generalized_negative_binomial", "mu alpha")


class RandInt(Random, Shaped):
    """Integers spread evenly from `low` up to but excluding `high`."""

    names = ("_random_randint", "random_randint")
    low: int
    high: int
    shape: Ints | None = None
    ctx: str = ""
    dtype: DType | None = None

    def check(self) -> None:
        super().check()
        dtype = self.dtypes(None)
        if dtype.kind not in "iu":
            raise MXNetError(f"dtype must be an integer type, not {dtype}")
        if not np.iinfo(dtype).min <= self.low < self.high <= np.iinfo(dtype).max + 1:
            raise MXNetError(f"low must be below high, and both within the range of {dtype}")

    def dtypes(self, shared: None) -> DType:
        return int32 if self.dtype is None else self.dtype

    def compute(self, seed: np.ndarray) -> np.ndarray:
        drawn = generator(seed).integers(self.low, self.high, self.shape, self.dtypes(None))
        return np.asarray(drawn)
