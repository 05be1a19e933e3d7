"""Storage, tensors, types, errors, settings and the bounded cache."""
