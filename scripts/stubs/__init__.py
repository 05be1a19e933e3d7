"""Generates the type stubs in `mxnet/_stubs` from the operators and functions themselves."""
