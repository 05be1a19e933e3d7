"""SyncBatchNorm's training over several contexts of one process."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mxnet.context import Context, current_context
from remx.core.dtypes import DType, float64
from remx.core.types import Shape, TensorType
from remx.graph.differentiate import Gradients
from remx.graph.op import Op
from remx.graph.rules import output_types
from remx.ops.nn.synchronized import SyncBatchNorm
from remx.ops.primitives.standardize import ApplyStatistics, other_axes
from remx.runtime.array import Array, store
from remx.runtime.autograd.tape import TapeNode, live_entry
from remx.runtime.eager import dispatch
from remx.runtime.engine.rendezvous import sum_over
from remx.runtime.procedure import Procedure
from remx.runtime.state import state


class _Pass(NamedTuple):
    """What contexts meet for. A backward pass belongs to one meeting of the forward pass."""

    layer: str
    channels: int
    size: int
    forward: Any = None

    def __str__(self) -> str:
        direction = "forward" if self.forward is None else "backward"
        return f"the {direction} pass of SyncBatchNorm {self.layer}".rstrip()


class _Sum(TapeNode):
    """The gradient of a sum that every context gets is the sum of their gradients."""

    # The others wait for this context, even if its results were cut off.
    needs_no_head = True

    def __init__(self, parent: Any, type_: TensorType, purpose: _Pass, ctx: Context) -> None:
        super().__init__([parent], 1)
        self.type, self.purpose, self.ctx = type_, purpose, ctx

    def backward(self, F: Any, heads: Gradients, wanted: Sequence[bool]) -> Gradients:
        term = F.constant(0, *self.type[:2]) if heads[0] is None else F._copy(heads[0])
        return [_summed(F, term, self.purpose, self.ctx)]


def _summed(F: Any, term: Any, purpose: _Pass, ctx: Context) -> Any:
    total, meeting = sum_over(purpose, purpose.size, ctx, term.payload.tensor)
    parent = live_entry(term.payload) if F.recording else None
    backward = purpose._replace(forward=meeting)
    return F.operand(total, parent and (_Sum(parent, total.type, backward, ctx), 0))


class AcrossContexts(Procedure):
    """Runs a SyncBatchNorm as the current context's part of the batch."""

    norm: SyncBatchNorm

    def __repr__(self) -> str:
        return repr(self.norm)

    def input_names(self) -> tuple[str, ...]:
        return self.norm.input_names()

    own_dtype = property(input_names)

    def output_names(self) -> tuple[str, ...]:
        return self.norm.output_names()[:3]

    def implied_shapes(self, inputs: Any, outputs: Any) -> Any:
        return self.norm.implied_shapes(inputs, outputs)

    def shapes(self, *inputs: Shape) -> Any:
        return self.norm.shapes(*inputs)[:3]

    def dtypes(self, shared: None, *inputs: DType | None) -> Any:  # type: ignore[override]
        return self.norm.dtypes(inputs[0])[:3]

    def run(self, inputs: Sequence[Array], recording: bool, node: str) -> list[Array]:
        norm, F = self.norm, dispatch.EagerEmitter(recording)
        output_types(norm, [array.tensor.type for array in inputs], node)
        data, gamma, beta, *moving = (F.operand(x.tensor, live_entry(x)) for x in inputs)
        x, (channels,) = data.astype(beta.dtype), beta.shape
        axes, count = other_axes(1, x.ndim), x.size // max(channels, 1)
        own = F.moments(x, axes=axes) if count else [x.sum(axes)] * 2
        mean, variance = (moment.astype(float64) for moment in own)
        powers = F.stack(F.constant(1, beta.shape, float64), mean, variance + mean * mean) * count
        sums = _summed(F, powers, _Pass(norm.layer, channels, norm.ndev), current_context())
        whole, first, second = F.split(sums, num_outputs=3, axis=0, squeeze_axis=True)
        mean = first / whole
        variance = F.relu(second / whole - mean * mean)
        mean, variance = mean.astype(beta.dtype), variance.astype(beta.dtype)
        apply = ApplyStatistics(axis=1, eps=norm.eps)
        result = F(apply, x, norm._factor(F, gamma), beta, mean, variance).astype(data.dtype)
        for array, moved in zip(inputs[3:], norm.moved(moving, (mean, variance))):
            store(array, moved.payload.tensor)
        return [operand.payload for operand in (result, mean, variance)]


def in_graphs(op: Op) -> Op:
    """What a graph runs for an operator."""
    return AcrossContexts(norm=op) if isinstance(op, SyncBatchNorm) and op.spans_contexts() else op


def invoke(op: Any, inputs: Sequence[Any], wrap: dispatch.Wrap[Any]) -> list[Any]:
    """An eager call of SyncBatchNorm."""
    if not op.spans_contexts():
        return dispatch.invoke(op, inputs, wrap)
    with inputs[0].context:
        results = AcrossContexts(norm=op).run(inputs, state.recording, "")
    return [wrap(x.tensor, x.tape_entry) for x in results[: op.visible_outputs()]]
