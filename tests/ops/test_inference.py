"""Shapes that operators infer from partial knowledge."""

import pytest

import remx.ops  # noqa: F401
from remx.core.dtypes import float32
from remx.core.types import UNKNOWN as U
from remx.core.types import TensorType
from remx.graph.op import Mode, find_op
from remx.graph.program import ProgramBuilder, specialize
from remx.graph.rules import output_types, refine_shapes

LEGACY = Mode(np_shape=False)


@pytest.mark.parametrize(
    "name, attributes, inputs, outputs, expected",
    [
        ("Reshape", {"shape": (0, -1)}, [(U, 3, 4)], [None], [(U, 3, 4), (U, 12)]),
        ("Reshape", {"shape": (6, 4)}, [(U, 3, 4)], [(6, 4)], [(2, 3, 4), (6, 4)]),
        ("Flatten", {}, [(U, 3, 4)], [None], [(U, 3, 4), (U, 12)]),
        ("expand_dims", {"axis": 1}, [None], [(2, 1, 3)], [(2, 3), (2, 1, 3)]),
        ("SwapAxis", {"dim2": 1}, [None], [(2, 3)], [(3, 2), (2, 3)]),
        ("Concat", {"num_args": 2}, [(2, 3), None], [(U, 5)], [(2, 3), (2, 2), (2, 5)]),
        ("stack", {"num_args": 2}, [(U, 3), (2, U)], [None], [(2, 3), (2, 3), (2, 2, 3)]),
        ("split", {"num_outputs": 2}, [None], [(2, 3), None], [(2, 6), (2, 3), (2, 3)]),
        ("pick", {}, [(2, 3), None], [None], [(2, 3), (2,), (2,)]),
        ("SoftmaxOutput", {}, [(2, 3), None], [None], [(2, 3), (2,), (2, 3)]),
        ("LinearRegressionOutput", {}, [(2, 1), None], [None], [(2, 1), (2,), (2, 1)]),
    ],
)
def test_shapes_flow_both_ways(name, attributes, inputs, outputs, expected):
    found = refine_shapes(find_op(name).parse(attributes), inputs, outputs)
    assert found[0] + found[1] == expected


@pytest.mark.parametrize(
    "name, attributes, shape",
    [
        ("_zeros", {"shape": (0, 3)}, (5, 3)),
        ("_random_normal", {"shape": (0, 3)}, (5, 3)),
        ("_arange", {"start": 1, "step": 0.1, "infer_range": True}, (7,)),
    ],
)
def test_open_dimensions_follow_from_use(name, attributes, shape):
    op, builder = find_op(name).parse(attributes, LEGACY), ProgramBuilder()
    inputs = [builder.input("data"), *builder.call(op, [], "source")]
    program = builder.finish(builder.call(find_op("elemwise_add").parse({}), inputs, "sum"))
    types = [
        TensorType(shape, float32),
        *(TensorType(*v.type[:2]) for v in program.graph.inputs[1:]),
    ]
    assert specialize(program.graph, types).nodes[0].outputs[0].type.shape == shape


def test_a_zero_that_nothing_determines_means_empty():
    op = find_op("_zeros").parse({"shape": (0, 3)}, LEGACY).resolved([None])
    assert output_types(op, [])[0].shape == (0, 3)
