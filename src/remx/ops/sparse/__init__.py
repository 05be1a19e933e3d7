"""Operators on csr and row_sparse arrays."""
