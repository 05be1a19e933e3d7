"""Sample calls of the operators for sparse arrays, on the dense inputs that they also take."""

from ops.domains import exactly, index
from ops.samples import add

add("_sparse_retain", (5, 3), exactly([3, 0]))
add("_contrib_SparseEmbedding", index(0, 5, 2, 3), (5, 4), input_dim=5, output_dim=4)
add("_square_sum", (3, 4), axis=1, keepdims=True)
add("_square_sum", (2, 3, 4), axis=1, exclude=True)
add("_contrib_getnnz", index(0, 2, 3, 4))
add("_contrib_getnnz", index(0, 2, 3, 4), axis=1)
add("_identity_with_attr_like_rhs", (3, 4), (3, 4))
