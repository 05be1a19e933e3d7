"""The Op protocol, the immutable IR, type inference and differentiation."""
