"""What a sample call is made of: an operator's name, its attributes, and its inputs' values."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import remx.ops  # noqa: F401
from remx.graph.op import Mode, find_op


class Input(NamedTuple):
    shape: tuple
    # Takes a random generator and the shape.
    draw: Callable
    # Positions, labels and masks, which are never perturbed or differentiated.
    discrete: bool = False
    # Set if it does not follow the dtype that the call is made in.
    dtype: str | None = None


def real(*shape, dtype=None):
    return Input(shape, lambda rng, shape: rng.standard_normal(shape), dtype=dtype)


def between(low, high, *shape):
    return Input(shape, lambda rng, shape: rng.uniform(low, high, shape))


def positive(*shape):
    return between(0.5, 2, *shape)


def index(low, high, *shape):
    return Input(shape, lambda rng, shape: rng.integers(low, high, shape), discrete=True)


def exactly(values):
    return Input(np.shape(values), lambda rng, shape: values, discrete=True)


class Sample(NamedTuple):
    name: str
    inputs: tuple
    attributes: dict
    training: bool = False
    # Big enough for the backends' vector loops and threads, and too big for the slower checks.
    large: bool = False

    def __str__(self):
        shapes = ["x".join(map(str, x.shape)) or "scalar" for x in self.inputs]
        settings = [f"{name}={value}" for name, value in self.attributes.items()]
        return "-".join([self.name, *shapes, *settings, *["training"] * self.training]).replace(
            " ", ""
        )

    def op(self, np_shape=True):
        return find_op(self.name).parse(self.attributes, Mode(self.training, np_shape))

    def arrays(self, dtype="float64", index_dtype="float32"):
        """The named inputs, always with the same values, which float32 holds exactly."""
        rng, op, arrays = np.random.default_rng(zlib.crc32(str(self).encode())), self.op(), []
        for name, spec in zip(op.input_names(), self.inputs, strict=True):
            values = np.asarray(spec.draw(rng, spec.shape), np.float32)
            own = dtype
            if name in op.own_dtype:
                own = op.implied_dtypes(np.dtype(dtype)).get(
                    name, index_dtype if spec.discrete else own
                )
            target = np.dtype(spec.dtype or own)
            if target.kind in "iub" and not spec.discrete:
                values = np.ceil(values if target.kind == "i" else abs(values))
            arrays.append(
                np.asarray(values.astype(np.int64) if spec.discrete else values).astype(target)
            )
        return arrays

    def differentiable(self):
        """The positions of the inputs that a test may differentiate by."""
        op = self.op()
        if not (op.defines("gradient") or op.defines("expand")):
            return []
        specs = enumerate(zip(op.input_names(), self.inputs))
        return [i for i, (name, x) in specs if not (x.discrete or x.dtype or name in op.auxiliary)]
