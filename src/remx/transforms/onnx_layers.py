"""Exports quantized layers in ONNX's QDQ form: float layers between conversions from and to codes.

A runtime finds that pattern, and runs it on its own int8 kernels.
"""

from typing import Any

from remx.core.dtypes import DType, float32, int8, int32
from remx.formats.onnx.exporter import Exporter, converts
from remx.graph.emitter import Operand
from remx.ops.primitives.rescaling import LARGEST_CODE, AddDecoded, Decode, Encode
from remx.ops.primitives.standardize import along
from remx.ops.quantization.conversion import (
    SMALLEST_RANGE,
    Coded,
    QuantizeV2,
    magnitude,
    range_for,
    step_of,
)
from remx.ops.quantization.layers import QuantizedPooling
from remx.transforms.fused_operators import FusedConvolution, FusedDense


def _converted(F: Exporter, kind: str, data: Operand, step: Operand, dtype: DType) -> Operand:
    """There is one step, or one for each row. `dtype` is that of the codes."""
    step = step.reshape(() if step.size == 1 else (step.size,))
    zero = F.constant(0, step.shape, dtype)
    name = F.node(kind, data, step, zero, **{"axis": 0} if step.ndim else {})
    return F.tensor(name, data.shape, dtype if data.dtype == float32 else float32)


def _quantized(F: Exporter, real: Operand, step: Operand, dtype: DType) -> Operand:
    codes = _converted(F, "QuantizeLinear", real, step, dtype)
    if dtype != int8:
        return codes
    lowest = F.array(-LARGEST_CODE[int8], int8)  # ONNX's is one less
    return F.tensor(F.node("Clip", codes, lowest), codes.shape, int8)


def _within_range(F: Exporter, op: Any, real: Operand, dtype: DType) -> list[Operand]:
    ends = range_for(real, dtype, op.calibrated)
    return [_quantized(F, real, step_of(magnitude(*ends), dtype), dtype), *ends]


@converts(Encode)
def _encode(F: Exporter, op: Encode, real: Operand) -> Any:
    if op.dtype == int32 or real.dtype != float32:
        return NotImplemented
    return _quantized(F, real, F.array(1, float32), op.dtype)


@converts(Decode)
def _decode(F: Exporter, op: Decode, codes: Operand, step: Operand) -> Any:
    if codes.dtype.itemsize > 1 or step.shape not in ((), (1,)) or step.dtype != float32:
        return codes.astype(float32) * step.astype(float32)
    return _converted(F, "DequantizeLinear", codes, step, codes.dtype)


@converts(AddDecoded)
def _add_decoded(F: Exporter, op: Any, codes: Operand, step: Operand, term: Operand) -> Operand:
    return F(Decode(), codes, step) + term


@converts(QuantizeV2)
def _quantize(F: Exporter, op: QuantizeV2, real: Operand) -> Any:
    if real.dtype != float32:
        return NotImplemented
    return _within_range(F, op, real, op.dtypes(None, float32)[0])


@converts(QuantizedPooling)
def _pooling(F: Exporter, op: QuantizedPooling, *inputs: Operand) -> list[Operand]:
    data = Coded(*inputs)
    return [_quantized(F, F(op.real, data.decoded()), data.step, data.codes.dtype), *data[1:]]


@converts(FusedConvolution, FusedDense)
def _layer(F: Exporter, op: Any, *inputs: Operand) -> Any:
    if not op.quantized or (op.gives_codes() and not op.calibrated):
        return NotImplemented
    given = op.by_role(inputs)
    codes, step, bias = op.weights(F, given)
    # BatchNorm can make a step negative or zero, and ONNX's are positive.
    codes = (codes.astype(float32) * along(F.sign(step), 0, codes.ndim)).astype(int8)
    step = F._maximum_scalar(F.abs(step), scalar=SMALLEST_RANGE)
    weight = _converted(F, "DequantizeLinear", codes, step, int8)
    layer, bias = op.real.replace(no_bias=False), bias.broadcast_to(codes.shape[:1])
    data = given["data"]
    if getattr(layer, "flatten", False):  # nothing may come between the conversion and the layer
        data = data._replace(codes=F.Flatten(data.codes))
    result = F(layer, data.decoded(), weight, bias)
    if (residual := op.residual(given)) is not None:
        result = result + residual.decoded()
    result = op.activated(F, result)
    return _within_range(F, op, result, op.result_dtype({})) if op.gives_codes() else result
