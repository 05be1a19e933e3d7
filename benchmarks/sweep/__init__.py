"""Single operators, and a recurrent language model, beside MXNet: `python -m benchmarks.sweep`."""
