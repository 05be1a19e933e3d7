"""The operators of nd.linalg, on stacks of matrices."""
