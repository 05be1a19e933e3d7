"""Operators that take a step for many weights in one call."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from remx.core.dtypes import DType, float32, float64, working_dtype
from remx.core.errors import MXNetError
from remx.core.types import Implied, Shape, Shapes, same_shape
from remx.graph.attributes import Floats, Ints, Scalar
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.common_rules import AtLeastOneInput, Float32Extras, Float32Result
from remx.ops.optimizers import scaled_updates, updates

Arrays = Sequence[np.ndarray]


def _sum_of_squares(array: np.ndarray) -> float:
    squares = np.square(array, dtype=working_dtype(array.dtype))
    return float(squares.sum(dtype=np.float64))


class _OfArrays(AtLeastOneInput):
    variadic = "num_arrays"
    num_arrays: int

    def input_names(self) -> tuple[str, ...]:
        return tuple(f"array_{i}" for i in range(self.num_arrays))

    own_dtype = property(input_names)


class MultiSumSq(Float32Result, _OfArrays):
    """The sum of each array's squares, as a float32 vector."""

    names = ("multi_sum_sq",)

    def shapes(self, *inputs: Shape) -> Shape:
        return (self.num_arrays,)

    def compute(self, *inputs: np.ndarray) -> np.ndarray:
        real = (x if x.dtype.kind == "f" else x.astype(np.float64) for x in inputs)
        return np.array([_sum_of_squares(x) for x in real])

    def expand(self, F: Emitter, *inputs: Operand) -> Operand:
        real = [
            x.astype(working_dtype(x.dtype) if x.dtype.kind == "f" else float64) for x in inputs
        ]
        sums = [F.square(x).sum(range(x.ndim)).astype(float32).reshape((1,)) for x in real]
        return F.Concat(*sums, dim=0)


class ResetArrays(_OfArrays):
    """Sets every array to zero, in place, and returns nothing."""

    names = ("reset_arrays",)

    def output_names(self) -> tuple[str, ...]:
        return self.input_names()

    def updates(self) -> tuple[int, ...]:
        return tuple(range(self.num_arrays))

    def shapes(self, *inputs: Shape) -> list[Shape]:
        return list(inputs)

    def dtypes(self, shared: DType | None, *inputs: DType | None) -> list[DType | None]:
        return list(inputs)

    def compute(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [np.zeros(x.shape, x.dtype) for x in inputs]


class _Grouped(Float32Extras):
    """The inputs are a group for each weight, (weight, grad, *states), and then the common ones."""

    variadic: ClassVar[str] = "num_weights"
    floating = True
    # The operator for one weight, which names a group's members.
    single: ClassVar[Any]
    common: ClassVar[tuple[str, ...]] = ()
    # The attributes that hold a value for each weight, and what `single` calls them.
    listed: ClassVar[dict[str, str]] = {}

    @classmethod
    def members(cls) -> list[str]:
        return [name for name in cls.single.inputs if name not in cls.common]

    @classmethod
    def count_for(cls, inputs: int) -> int:
        """The number of weights among so many inputs."""
        return (inputs - len(cls.common)) // len(cls.members())

    @property
    def count(self) -> int:
        return getattr(self, self.variadic)

    def check(self) -> None:
        if self.count < 1:
            raise MXNetError(f"{self.variadic} must be at least 1")
        for name in self.listed:
            if len(getattr(self, name)) != self.count:
                raise MXNetError(f"{name} needs {self.variadic}={self.count} values")

    def _numbered(self, members: Sequence[str]) -> tuple[str, ...]:
        return tuple(f"{name}_{i}" for i in range(self.count) for name in members)

    def _groups(self, inputs: Sequence[Any]) -> list[Sequence[Any]]:
        size = len(self.members())
        return [inputs[i * size : (i + 1) * size] for i in range(self.count)]

    @staticmethod
    def _as_outputs(groups: Sequence[Sequence[Any]]) -> list[Any]:
        """From each group's (weight, *states): all the weights, then all the states."""
        return [group[0] for group in groups] + [x for group in groups for x in group[1:]]

    def _like_inputs(self, inputs: Sequence[Any]) -> list[Any]:
        return self._as_outputs([(weight, *states) for weight, _, *states in self._groups(inputs)])

    def input_names(self) -> tuple[str, ...]:
        return (*self._numbered(self.members()), *self.common)

    def output_names(self) -> tuple[str, ...]:
        visible = ["output"] if self.count == 1 else [f"output{i}" for i in range(self.count)]
        return (*visible, *self._numbered(self.members()[2:]))

    def updates(self) -> tuple[int, ...]:
        return tuple(self._like_inputs(range(len(self.input_names())))[self.count :])

    @property
    def own_dtype(self) -> tuple[str, ...]:
        has_master = "weight32" in self.members()
        return (*self._numbered(self.members()[2:] if has_master else ()), *self.common)

    def dtypes(self, shared: DType | None, *inputs: DType | None) -> list[DType | None]:
        return self._like_inputs(inputs)

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        implied = {name: (1 if name == "rescale_grad" else self.count,) for name in self.common}
        groups = zip(self._groups(self.input_names()), self._groups(inputs), outputs)
        return implied | {
            name: reduce(same_shape, shapes, output)
            for names, shapes, output in groups
            for name in names
        }

    def shapes(self, *inputs: Shape) -> list[Shape]:
        return self._like_inputs(inputs)

    def configured(self, definition: type[Op], i: int, **more: float) -> Any:
        """An operator with the attributes that apply to weight `i`."""
        values = {name: getattr(self, name) for name in self.attributes()}
        values |= {own: values[name][i] for name, own in self.listed.items()} | more
        return definition(**{n: values[n] for n in definition.attributes() if n in values})

    def step(self, i: int, group: Arrays, common: Arrays) -> Any:
        """One weight's new value, or a tuple of it and its states."""
        return self.configured(self.single, i).compute(*group, *common)

    def compute(self, *inputs: np.ndarray) -> list[np.ndarray]:
        common = inputs[len(inputs) - len(self.common) :]
        results = [self.step(i, group, common) for i, group in enumerate(self._groups(inputs))]
        return self._as_outputs([x if isinstance(x, tuple) else (x,) for x in results])


class _ListedRates(_Grouped):
    listed = {"lrs": "lr", "wds": "wd"}
    lrs: Floats
    wds: Floats


class _LoadedRates(_Grouped):
    common = ("lrs", "wds")

    def step(self, i: int, group: Arrays, common: Arrays) -> Any:
        lr, wd = (float(values[i]) for values in common)
        return self.configured(self.single, i, lr=lr, wd=wd).compute(*group)


class _Momentum(Op):
    momentum: Scalar = 0.0


class _Sgd(Op):
    rescale_grad: Scalar = 1.0
    clip_gradient: float = -1.0
    num_weights: int = 1


def _define_sgd(single: type[Op]) -> None:
    name = single.names[0]
    settings = (_Sgd, _Momentum) if "mom" in single.inputs else (_Sgd,)
    order = f"{name} for several weights. The inputs are {', '.join(single.inputs)} for each"
    for prefix, rates, summary in (
        ("multi_", _ListedRates, f"{order}."),
        ("preloaded_multi_", _LoadedRates, f"{order}, then vectors of the rates and the decays."),
    ):
        members = {"__doc__": summary, "__module__": __name__, "single": single}
        type(prefix + name, (*settings, rates), members | {"names": (prefix + name,)})


_define_sgd(updates.SgdUpdate)
_define_sgd(updates.SgdMomUpdate)
_define_sgd(updates.MpSgdUpdate)
_define_sgd(updates.MpSgdMomUpdate)


class MultiAdamWUpdate(_Grouped):
    """adamw_update for several weights: weight, grad, mean, var for each, then rescale_grad."""

    names = ("_multi_adamw_update",)
    single = scaled_updates.AdamWUpdate
    common = ("rescale_grad",)
    listed = {"lrs": "lr", "wds": "wd", "etas": "eta"}
    lrs: Floats
    beta1: Scalar = 0.9
    beta2: Scalar = 0.999
    epsilon: Scalar = 1e-8
    wds: Floats
    etas: Floats
    clip_gradient: float = -1.0
    num_weights: int = 1


class MultiMpAdamWUpdate(MultiAdamWUpdate):
    """multi_adamw_update with a float32 master copy at the end of each weight's inputs."""

    names = ("_multi_mp_adamw_update",)
    single = scaled_updates.MpAdamWUpdate


class MultiLambUpdate(_Grouped):
    """Both halves of LAMB's step for several weights: weight, grad, mean, var for each."""

    names = ("_multi_lamb_update",)
    variadic = "num_tensors"
    single = scaled_updates.LambDirection
    listed = {"learning_rates": "lr", "wds": "wd", "step_count": "t"}
    learning_rates: Floats
    beta1: Scalar = 0.9
    beta2: Scalar = 0.999
    epsilon: Scalar = 1e-6
    wds: Floats
    rescale_grad: Scalar = 1.0
    lower_bound: float = -1.0
    upper_bound: float = -1.0
    clip_gradient: float = -1.0
    bias_correction: bool = True
    step_count: Ints
    num_tensors: int = 1

    def step(self, i: int, group: Arrays, common: Arrays) -> Any:
        direction, *moments = super().step(i, group, common)
        masters = group[4:]
        weight = masters[0] if masters else group[0]
        norms = (
            np.asarray(_sum_of_squares(x) ** 0.5, direction.dtype) for x in (weight, direction)
        )
        moved = self.configured(scaled_updates.LambMove, i).compute(weight, direction, *norms)
        return (moved, *moments, *[moved] * len(masters))


class MultiMpLambUpdate(MultiLambUpdate):
    """multi_lamb_update with a float32 master copy at the end of each weight's inputs."""

    names = ("_multi_mp_lamb_update",)
    single = scaled_updates.MpLambDirection
