from ops.domains import exactly
from ops.samples import CUBE, add

add("_npx_reshape", CUBE, newshape=(-2, -5))
add("_npx_reshape", (1, 6, 2), newshape=(-3, -6, 2, -1, -4))
add("_npx_reshape", CUBE, newshape=(-4, -1, 2, -6), reverse=True)
add("_npx_nonzero", exactly([[0, 1, 2], [3, 0, 0]]))
add("_npx_constraint_check", exactly([1, 1]))

mask = exactly([1, 0, 1])
add("_npi_boolean_mask_assign_scalar", CUBE, mask, value=2, start_axis=1)
add("_npi_boolean_mask_assign_tensor", CUBE, mask, (2, 1, 4), start_axis=1)
add("_npi_boolean_mask_assign_tensor", (3, 2), mask, (2,))
