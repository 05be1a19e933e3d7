"""How the RNN operator's modes correspond to ONNX's recurrent layers."""

# ONNX's operator, and which of our gates each of its gates is.
CELLS = {
    "lstm": ("LSTM", (0, 3, 1, 2)),
    "gru": ("GRU", (1, 0, 2)),
    "rnn_tanh": ("RNN", (0,)),
    "rnn_relu": ("RNN", (0,)),
}
