"""Steps that are more than one call. This file is copied into the script that reproduces a failure.

`constructs.py` says what each means.
"""

from typing import Any

import mxnet as mx


def stored(F: Any, x: Any, stype: str) -> Any:
    return F.cast_storage(x, stype=stype)


def scan(F: Any, x: Any, state: Any, weight: Any) -> Any:
    def body(row: Any, state: Any) -> Any:
        state = F.tanh(row * weight + state)
        return state, state

    return F.contrib.foreach(body, x, state)[0]


def iterate(F: Any, x: Any, weight: Any, times: int) -> Any:
    def body(count: Any, state: Any) -> Any:
        return [], [count + 1, F.tanh(state * weight) + x]

    first = [F.zeros((1,)), x]
    return F.contrib.while_loop(lambda count, _: count < times, body, first, times + 1)[1][1]


def branch(F: Any, flag: Any, x: Any) -> Any:
    return F.contrib.cond(flag > 0, lambda: x * 2, lambda: -x)


def assign(F: Any, x: Any, y: Any, how: str, buffered: bool) -> Any:
    """Twice x, with the first row of y. Arrays get it by a write through a view, unless refused."""
    out, row = x * 2, F.slice_axis(y, 0, 0, 1)
    if F is mx.nd:
        try:
            if buffered:  # which is no operator's result
                out = F.zeros(x.shape, dtype=x.dtype)
                out[1:] = x[1:] * 2
            if how == "row":
                out[0:1][:] = row
            elif how == "reshape":
                out.reshape((-1,))[: row.size] = row.reshape((-1,))
            elif how == "out":
                F.identity(row, out=out[0:1])
            elif how == "twice":
                view = out[0:1]
                view[:] = F.sqrt(x[0:1] * 0)  # whose derivative is infinite
                view[:] = row
            elif how == "whole":
                F.concat(row, x[1:] * 2, dim=0, out=out)
            elif how == "base":
                base, out = out, out.reshape(out.shape)
                base[0:1] = row
            return out
        except mx.MXNetError:
            if not mx.autograd.is_recording():
                raise
    return F.concat(row, F.slice_axis(x * 2, 0, 1, None), dim=0)


class Gate(mx.operator.CustomOp):
    """tanh(x) * y. Its backward pass reads its inputs."""

    def forward(self, is_train: bool, req: Any, in_data: Any, out_data: Any, aux: Any) -> None:
        self.assign(out_data[0], req[0], in_data[0].tanh() * in_data[1])

    def backward(
        self, req: Any, out_grad: Any, in_data: Any, out_data: Any, in_grad: Any, aux: Any
    ) -> None:
        squashed = in_data[0].tanh()
        self.assign(in_grad[0], req[0], out_grad[0] * in_data[1] * (1 - squashed * squashed))
        self.assign(in_grad[1], req[1], out_grad[0] * squashed)


@mx.operator.register("gate")
class GateProp(mx.operator.CustomOpProp):
    def list_arguments(self) -> list[str]:
        return ["x", "y"]

    def create_operator(self, ctx: Any, shapes: Any, dtypes: Any) -> Gate:
        return Gate()


def custom(F: Any, x: Any, y: Any) -> Any:
    return F.Custom(x, y, op_type="gate")
