"""MXNet's fused `_sg_mkldnn_*` operators, which are the layers of its quantized graphs.

Each holds a chain of layers, which it runs as in prediction. In float32 they gain nothing, since
the compiler fuses every graph in its own way.
"""

import json
from itertools import pairwise
from typing import Any, ClassVar

from remx.core.cache import cached_property
from remx.core.dtypes import DType, float32, int8, int32, uint8
from remx.core.errors import MXNetError
from remx.core.types import Shape, Shapes, same_shape
from remx.formats.models import symbol_json
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.graph.rules import refine_shapes
from remx.ops.nn.normalization import BatchNorm
from remx.ops.primitives.rescaling import AddDecoded, Encode, LargestMagnitude
from remx.ops.primitives.standardize import along
from remx.ops.quantization.conversion import Calibrated, Coded, magnitude, range_for, step_of
from remx.ops.quantization.wrapping import Given, Quantized, sums_of_codes

ADD = "elemwise_add"
_STATISTICS = BatchNorm.inputs[1:]
_NEVER_NEGATIVE = ("relu", "sigmoid", "softrelu", "square", "sqrt", "exp", "abs")


def _function_of(activation: Any) -> str:
    return getattr(activation, "act_type", activation.title())


class Fused(Quantized, Calibrated):
    """With `quantized` it takes codes, and gives 8-bit ones if it is calibrated or else int32."""

    internal = is_quicker = accumulates = has_float_output = True
    first_layer: ClassVar[str]
    subgraphs: str
    quantized: bool = False
    enable_float_output: bool = False

    @cached_property
    def layers(self) -> list[Any]:
        bodies = json.loads(self.subgraphs)
        if len(bodies) != 1:
            raise MXNetError("it needs one subgraph")
        nodes = symbol_json.loads(json.dumps(bodies[0])).nodes
        chain = [(position, node) for position, node in enumerate(nodes) if node.op is not None]
        linked = all(node.inputs[:1] == [(p, 0)] for (p, _), (_, node) in pairwise(chain))
        layers: list[Any] = [node.op for _, node in chain]
        if not layers or layers[0].title() != self.first_layer or not linked:
            raise MXNetError(f"its subgraph must be a chain that starts with {self.first_layer}")
        return layers

    real = property(lambda self: self.layers[0])

    def __repr__(self) -> str:
        return self.title()

    def coded_names(self) -> list[str]:
        return super().coded_names() if self.quantized else []

    def gives_codes(self) -> bool:
        return self.quantized and not self.enable_float_output

    def result_dtype(self, dtypes: Given) -> DType:
        return int32 if self.calibrated is None else int8

    def finished(self, real: Operand) -> Coded | Operand:
        dtype = self.result_dtype({})
        if not self.gives_codes():
            return real
        return self.encode(real, dtype)

    def apply(self, F: Emitter, given: Given) -> Coded | Operand:
        return self.finished(self.in_float(F, given))


class FusedScores(Fused):
    """Self-attention's queries times its keys."""

    names = ("_sg_mkldnn_selfatt_qk",)
    first_layer = "_contrib_interleaved_matmul_selfatt_qk"
    coded = ("queries_keys_values",)
    heads: int


class FusedValues(Fused):
    """Self-attention's weighted sum of its values."""

    names = ("_sg_mkldnn_selfatt_valatt",)
    first_layer = "_contrib_interleaved_matmul_selfatt_valatt"
    coded = ("queries_keys_values", "attention")
    heads: int


class _FusedProduct(Fused):
    """A product, and then perhaps BatchNorm, a sum and an activation."""

    dedup_sum = False
    auxiliary = _STATISTICS[2:]
    weight_inputs = ("weight", "bias", *_STATISTICS)

    def _find(self, title: str) -> Any:
        return next((layer for layer in self.layers[1:] if layer.title() == title), None)

    @cached_property
    def activation(self) -> Any:
        last = self.layers[-1]
        return None if last in (self.real, self._find("BatchNorm"), self._find(ADD)) else last

    def check(self) -> None:
        expected = [self.real, self._find("BatchNorm"), self._find(ADD), self.activation]
        is_unary = self.activation is None or len(self.activation.input_names()) == 1
        if self.layers != [layer for layer in expected if layer is not None] or not is_unary:
            raise MXNetError("only BatchNorm, a sum and an activation may follow, in that order")

    def real_names(self) -> tuple[str, ...]:
        statistics = _STATISTICS if self._find("BatchNorm") else ()
        added = ("sum",) if self._find(ADD) and not self.dedup_sum else ()
        return (*self.real.input_names(), *statistics, *added)

    def real_shapes(self, inputs: Shapes, output: Shape | None) -> tuple[Shapes, Shape | None]:
        count = len(self.real.input_names())
        if "sum" in self.real_names():
            output = same_shape(output, inputs[-1])
        refined, (shape,) = refine_shapes(self.real, inputs[:count], [output])
        others = self.real_names()[count:]
        return [
            *refined,
            *(shape if x == "sum" else (self.real.num_filter,) for x in others),
        ], shape

    def implied_dtypes(self, shared: DType) -> Any:
        return (
            super().implied_dtypes(shared)
            if self.quantized
            else dict.fromkeys(self.own_dtype, shared)
        )

    def dtypes(self, shared: DType | None, *inputs: DType | None) -> Any:
        return super().dtypes(shared, *inputs) if self.quantized else shared

    def result_dtype(self, dtypes: Given) -> DType:
        last = self.activation
        is_unsigned = last is not None and (
            _function_of(last) in _NEVER_NEGATIVE or getattr(last, "a_min", -1) >= 0
        )
        return uint8 if is_unsigned and self.calibrated else super().result_dtype(dtypes)

    def residual(self, given: Given) -> Any:
        return given.get("sum", given["data"]) if self._find(ADD) else None

    def apply(self, F: Emitter, given: Given) -> Coded | Operand:
        residual = self.residual(given)
        if self.quantized:
            return self._on_codes(F, given, residual)
        result = F(self.real, *[given[name] for name in self.real.input_names()])
        if self._find("BatchNorm"):
            result = F.all(self._find("BatchNorm"), result, *[given[x] for x in _STATISTICS])[0]
        return self.activated(F, result if residual is None else result + residual)

    def activated(self, F: Emitter, value: Operand) -> Operand:
        return value if self.activation is None else F.all(self.activation, value)[0]

    def weights(self, F: Emitter, given: Given) -> tuple[Operand, Operand, Operand]:
        """The weight's codes, and for each channel their step and the real bias."""
        weight, bias = given["weight"], given.get("bias")
        if isinstance(weight, Coded):
            codes, step, bias = weight.codes, weight.step, bias and bias.decoded()
        else:
            step = step_of(F(LargestMagnitude(axes=tuple(range(1, weight.ndim))), weight), int8)
            codes, step = F(Encode(dtype=int8), weight / step), step.reshape(weight.shape[:1])
        bias = F.constant(0, (1,), float32) if bias is None else bias
        if normalization := self._find("BatchNorm"):
            gamma, beta, mean, variance = (given[name] for name in _STATISTICS)
            scale = F.rsqrt(variance + normalization.eps) * (
                1 if normalization.fix_gamma else gamma
            )
            step, bias = step * scale, (bias - mean) * scale + beta
        return codes, step, bias

    def _clipping_is_activation(self) -> bool:
        """Whether keeping the result within its codes' range does all that the activation would."""
        last: Op | None = self.activation
        if last is None or _function_of(last) == "relu":
            return True
        ends: Any = getattr(last, "a_min", None), getattr(last, "a_max", None)
        return ends[0] == 0 and ends[1] >= max(map(abs, self.calibrated or ()))

    def _on_codes(self, F: Emitter, given: Given, residual: Coded | None) -> Coded | Operand:
        codes, step, bias = self.weights(F, given)
        sums, axis = sums_of_codes(F, self.real, given["data"].codes, codes)
        dtype, gain = self.result_dtype({}), F.constant(1, (1,), float32)
        is_direct = self.gives_codes() and self.calibrated and self._clipping_is_activation()
        if is_direct:
            ends = range_for(sums, dtype, self.calibrated)
            gain = 1 / step_of(magnitude(*ends), dtype)
        factor, term = (along(x * gain, axis, sums.ndim) for x in (step * given["data"].step, bias))
        result = F(AddDecoded(), sums, factor, term)
        if residual is not None:
            result = F(AddDecoded(), residual.codes, residual.step * gain, result)
        if is_direct:
            return Coded(F(Encode(dtype=dtype), result), *ends)
        return self.finished(self.activated(F, result))


class FusedConvolution(_FusedProduct):
    """Its weights are float32 even if it is quantized, which gives each filter its own step."""

    names = ("_sg_mkldnn_conv",)
    first_layer = "Convolution"
    coded = ("data", "sum")
    has_float_output = False  # MXNet, which must be able to read the file, has none
    # The first four only repeat what the subgraph holds.
    with_bn: bool = False
    with_act: bool = False
    with_sum: bool = False
    with_postsum_act: bool = False
    # MXNet 1.4's names for two of them.
    with_relu: bool = False
    with_postsum_relu: bool = False
    # The sum's other operand is the data.
    dedup_sum: bool = False


class FusedDense(_FusedProduct):
    """With channel_wise_quantize its weights are float32, and each row gets its own step."""

    names = ("_sg_mkldnn_fully_connected",)
    first_layer = "FullyConnected"
    with_eltwise: bool = False
    with_relu: bool = False
    channel_wise_quantize: bool | None = None

    coded = property(
        lambda self: ("data",) if self.channel_wise_quantize else ("data", "weight", "bias")
    )

    def check(self) -> None:
        super().check()
        if self._find("BatchNorm") or self._find(ADD):
            raise MXNetError("only an activation may follow FullyConnected")
