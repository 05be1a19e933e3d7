from ops.domains import between, exactly
from ops.samples import add

from remx.graph.op import find_op
from remx.graph.rules import refine_shapes


def layers(data, lengths=None, training=False, large=False, **attributes):
    op = find_op("RNN").parse(attributes)
    unknown = [None] * (len(op.input_names()) - 1)
    (_, parameters, *states), _ = refine_shapes(op, [data, *unknown], [None] * op.visible_outputs())
    if lengths:
        attributes["use_sequence_length"], states = True, [*states, exactly(lengths)]
    weights = between(-0.3, 0.3, *parameters)
    add("RNN", data, weights, *states, training=training, large=large, **attributes)


DEEP = {"state_size": 3, "num_layers": 2, "bidirectional": True, "state_outputs": True}

layers((3, 2, 4), mode="rnn_tanh", state_size=5, num_layers=1)
layers((1, 2, 4), mode="rnn_relu", training=True, **DEEP)
layers((3, 2, 4), mode="gru", p=0.3, training=True, **DEEP)
layers((3, 2, 4), [3, 1], mode="lstm", projection_size=2, training=True, **DEEP)
layers((3, 2, 4), mode="lstm", lstm_state_clip_min=-0.3, lstm_state_clip_max=0.4, **DEEP)
layers((4, 19, 30), mode="lstm", state_size=70, num_layers=1, large=True)
add("_rnn_param_concat", (6,), (2,), (3,), num_args=3, dim=0)
