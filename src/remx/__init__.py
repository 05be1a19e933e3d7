"""The engine behind the `mxnet` package. docs/architecture.md describes its layers."""

__version__ = "0.1.0"
