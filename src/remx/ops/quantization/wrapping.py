"""What quantized operators share: each wraps a float one, and takes its inputs' ranges after them."""

import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from remx.core.cache import cached_property
from remx.core.dtypes import DType, float32, int8
from remx.core.types import Implied, Shape, Shapes
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import REQUIRED, Op
from remx.graph.rules import refine_shapes
from remx.ops.nn.convolution import Convolution
from remx.ops.primitives.convolution import Conv
from remx.ops.primitives.matmul import MatMul, swap_last
from remx.ops.primitives.windows import to_channels_first, to_layout
from remx.ops.quantization.conversion import Coded, require_codes

Given = Mapping[str, Any]

# By the title of the float operator.
quantized_kinds: dict[str, type["Quantized"]] = {}


class Quantized(Op):
    """A subclass names its float operator, whose attributes it gets, and writes `apply`."""

    real_kind: ClassVar[type[Op]]
    # The inputs that are codes, in the order of their ranges.
    coded: ClassVar[tuple[str, ...]] = ("data",)
    heavy = True
    # It is quicker than the float operator. Others are worth it only where they save a conversion.
    is_quicker: ClassVar[bool] = False
    # Without a calibrated range it gives int32 codes, which a Requantize makes 8-bit.
    accumulates: ClassVar[bool] = False
    # With enable_float_output it gives real values.
    has_float_output: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "real_kind" in vars(cls):
            quantized_kinds[cls.real_kind.title()] = cls
            inherited = cls.real_kind.attributes()
            annotations = {name: attribute.annotation for name, attribute in inherited.items()}
            cls.__annotations__ = annotations | inspect.get_annotations(cls)
            for name, attribute in inherited.items():
                if attribute.default is not REQUIRED:
                    setattr(cls, name, attribute.default)

    @staticmethod
    def can_replace(real: Any) -> bool:
        """Whether quantizing a graph may put it in the place of this float operator."""
        return True

    @cached_property
    def real(self) -> Any:
        values = {name: getattr(self, name) for name in self.real_kind.attributes()}
        return self.real_kind(np_shape=self.np_shape, **values)

    def check(self) -> None:
        self.real.check()

    def real_names(self) -> tuple[str, ...]:
        return self.real.input_names()

    def coded_names(self) -> list[str]:
        return [name for name in self.coded if name in self.real_names()]

    def range_names(self, role: str) -> tuple[str, str]:
        return f"min_{role}", f"max_{role}"

    def _all_range_names(self) -> tuple[str, ...]:
        return tuple(name for role in self.coded_names() for name in self.range_names(role))

    def input_names(self) -> tuple[str, ...]:
        return self.real_names() + self._all_range_names()

    own_dtype = property(lambda self: self.input_names()[1:])
    weight_inputs = property(lambda self: self.real.weight_inputs)

    def gives_codes(self) -> bool:
        return True

    def output_names(self) -> tuple[str, ...]:
        return ("output", "min_output", "max_output") if self.gives_codes() else ("output",)

    def real_shapes(self, inputs: Shapes, output: Shape | None) -> tuple[Shapes, Shape | None]:
        others = [None] * (len(self.real.output_names()) - 1)
        refined, outputs = refine_shapes(self.real, inputs, [output, *others])
        return refined, outputs[0]

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        refined = self.real_shapes(inputs[: len(self.real_names())], outputs[0])[0]
        return dict(zip(self.real_names(), refined)) | dict.fromkeys(self._all_range_names(), (1,))

    def shapes(self, *inputs: Shape) -> Any:
        shape = self.real_shapes(inputs[: len(self.real_names())], None)[1]
        return [shape, (1,), (1,)][: len(self.output_names())]

    def implied_dtypes(self, shared: DType) -> Mapping[str, DType]:
        implied = {name: float32 for name in self.own_dtype if name not in self.coded_names()}
        return implied | {name: int8 for name in ("weight", "bias") if name in self.coded_names()}

    def result_dtype(self, dtypes: Given) -> DType | None:
        return dtypes[self.coded_names()[0]]

    def dtypes(self, shared: DType | None, *inputs: DType | None) -> Any:
        by_name = dict(zip(self.input_names(), inputs))
        for name in self.coded_names():
            require_codes(by_name[name], name)
        return [self.result_dtype(by_name), float32, float32] if self.gives_codes() else float32

    def by_role(self, inputs: Sequence[Operand]) -> Given:
        """The float operator's inputs by name, of which some are Coded."""
        given: dict[str, Any] = dict(zip(self.input_names(), inputs))
        for role in self.coded_names():
            given[role] = Coded(given[role], *(given[name] for name in self.range_names(role)))
        return {name: given[name] for name in self.real_names()}

    def expand(self, F: Emitter, *inputs: Operand) -> Any:
        result = self.apply(F, self.by_role(inputs))
        return list(result) if isinstance(result, Coded) else result

    def apply(self, F: Emitter, given: Given) -> Coded | Operand:
        raise NotImplementedError

    def in_float(self, F: Emitter, given: Given) -> Operand:
        """The float operator's first result on the decoded inputs."""
        return F.all(
            self.real, *[x.decoded() if isinstance(x, Coded) else x for x in given.values()]
        )[0]


def sums_of_codes(F: Emitter, layer: Any, data: Operand, weight: Operand) -> tuple[Operand, int]:
    """A Convolution or a FullyConnected on codes, in float32 and without its bias; and the axis
    of the result's channels."""
    weight = weight.astype(float32)
    if isinstance(layer, Convolution):
        last = layer.channels_last()
        data, weight = to_channels_first(data, last), to_channels_first(weight, last)
        op = Conv(windows=layer.windows(data.shape[2:]), groups=layer.num_group, narrow=True)
        return to_layout(F(op, data, weight), last), data.ndim - 1 if last else 1
    count = data.shape[0] if layer.flatten else math.prod(data.shape[:-1])
    rows = data.reshape((count, weight.shape[1]))
    return F(MatMul(narrow=True), rows, swap_last(weight)), 1
