"""What the steps of `idioms.py` mean, in plain operators, and how `mx.np` spells plain operators."""

from typing import Any

from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op


class _Construct(Op):
    floating = True

    def shapes(self, data: Any, *_: Any) -> Any:
        return data


class Stored(_Construct):
    stype: str

    def expand(self, F: Emitter, data: Operand) -> Operand:
        return F.identity(data)


class Scan(_Construct):
    inputs = ("data", "state", "weight")

    def expand(self, F: Emitter, data: Operand, state: Operand, weight: Operand) -> Operand:
        states = []
        for t in range(data.shape[0]):
            row = F.slice_axis(data, axis=0, begin=t, end=t + 1).reshape(data.shape[1:] or (1,))
            states.append(state := F.tanh(F.elemwise_add(F.elemwise_mul(row, weight), state)))
        return F.stack(*states)


class Iterate(_Construct):
    inputs = ("data", "weight")
    times: int

    def expand(self, F: Emitter, data: Operand, weight: Operand) -> Operand:
        state = data
        for _ in range(self.times):
            state = F.tanh(F.elemwise_mul(state, weight)) + data
        return state


class Branch(_Construct):
    inputs = ("flag", "data")
    own_dtype = ("flag",)

    def shapes(self, flag: Any, data: Any) -> Any:  # type: ignore[override]
        return data if flag == (1,) else None

    def expand(self, F: Emitter, flag: Operand, data: Operand) -> Operand:
        return F._select(flag.reshape(()), data * 2, -data)


class Assign(_Construct):
    inputs = ("x", "y")
    how: str
    buffered: bool

    def expand(self, F: Emitter, x: Operand, y: Operand) -> Operand:
        rest = F.slice_axis(x * 2, axis=0, begin=1, end=None)
        return F.concat(F.slice_axis(y, axis=0, begin=0, end=1), rest, dim=0)


class Custom(_Construct):
    inputs = ("x", "y")

    def expand(self, F: Emitter, x: Operand, y: Operand) -> Operand:
        return F.elemwise_mul(F.tanh(x), y)


CONSTRUCTS = {kind.__name__.lower(): kind for kind in _Construct.__subclasses__()}

_SAME_NAMES = "tanh negative abs square sin cos sign floor exp expm1 sinh arctan log sqrt log1p"
_REDUCED = "({0}, axis={axis}, keepdims={keepdims})"
# A step's operands and attributes fill the fields.
NUMPY_SPELLINGS = {
    **{name: f"F.np.{name}({{0}})" for name in _SAME_NAMES.split()},
    **{name: f"F.np.{name}{_REDUCED}" for name in ("sum", "mean", "max", "min", "prod")},
    **{name: f"F.npx.{name}({{0}})" for name in ("relu", "sigmoid")},
    "broadcast_add": "({0} + {1})",
    "broadcast_sub": "({0} - {1})",
    "broadcast_mul": "({0} * {1})",
    "broadcast_div": "({0} / {1})",
    "broadcast_maximum": "F.np.maximum({0}, {1})",
    "broadcast_minimum": "F.np.minimum({0}, {1})",
    "_plus_scalar": "({0} + {scalar})",
    "_mul_scalar": "({0} * {scalar})",
    "_rminus_scalar": "({scalar} - {0})",
    "_power_scalar": "({0} ** {scalar})",
    "clip": "F.np.clip({0}, {a_min}, {a_max})",
    "where": "F.np.where({0}, {1}, {2})",
    "transpose": "F.np.transpose({0}, {axes})",
    "flip": "F.np.flip({0}, {axis})",
    "repeat": "F.np.repeat({0}, {repeats}, {axis})",
    "tile": "F.np.tile({0}, {reps})",
    "expand_dims": "F.np.expand_dims({0}, {axis})",
    "stack": "F.np.stack([{0}, {1}], {axis})",
    "cumsum": "F.np.cumsum({0}, {axis})",
    "concat": "F.np.concatenate([{all}], {dim})",
    "dot": "F.np.tensordot({0}, {1}, [[1 - {transpose_a}], [0 + {transpose_b}]])",
    "batch_dot": "F.np.einsum(('bik', 'bki')[{transpose_a}] + (',bkj->bij', ',bjk->bij')"
    "[{transpose_b}], {0}, {1})",
}
