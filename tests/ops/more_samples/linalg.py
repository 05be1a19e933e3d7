import itertools

import numpy as np
from ops.domains import Input, exactly, positive
from ops.samples import add, large


def regular(*shape):
    """Well-conditioned matrices, whose triangles are so too."""
    return Input(shape, lambda rng, shape: rng.uniform(-0.4, 0.4, shape) + 3 * np.eye(*shape[-2:]))


# Their gradients assume symmetry, which test_linalg.py keeps while it takes differences.
SYMMETRIC = exactly([[[5, 1, 2], [1, 4, 0], [2, 0, 7]], [[9, 3, 1], [3, 6, 2], [1, 2, 3]]])

add("_linalg_gemm2", (2, 3, 4), (2, 4, 5))
add("_linalg_gemm2", (4, 2, 3), (5, 2, 4), transpose_a=True, transpose_b=True, alpha=0.5, axis=0)
large("_linalg_gemm2", (3, 40, 65), (3, 33, 65), transpose_b=True, alpha=0.5)
add("_linalg_gemm", (3, 4), (5, 4), (3, 5), transpose_b=True, alpha=2, beta=-0.5)
add("_linalg_syrk", (2, 3, 4))
add("_linalg_syrk", (3, 4), transpose=True, alpha=1.5)
for transpose, rightside, lower in itertools.product((False, True), repeat=3):
    sides = {"transpose": transpose, "rightside": rightside, "lower": lower}
    other = (2, 4, 3) if rightside else (2, 3, 4)
    add("_linalg_trmm _linalg_trsm", regular(2, 3, 3), other, alpha=1.5, **sides)
add("_linalg_trsm", regular(4, 2, 2), (4, 2, 3))
add("_linalg_potrf _linalg_syevd", SYMMETRIC)
add("_linalg_potrf", SYMMETRIC, lower=False)
add("_linalg_potri _linalg_inverse _linalg_det _linalg_slogdet", regular(2, 3, 3))
add("_linalg_potri", regular(3, 3), lower=False)
add("_linalg_det _linalg_slogdet _linalg_sumlogdiag", regular(3, 3))
add("_linalg_sumlogdiag", positive(2, 3, 3))
add("_linalg_gelqf", regular(2, 3, 4))
for offset in (0, 1, -2):
    add("_linalg_extractdiag _linalg_extracttrian", (2, 4, 4), offset=offset)
    add("_linalg_makediag _linalg_maketrian", (2, 3), offset=offset)
add("_linalg_maketrian", (6,), lower=False)
add("khatri_rao", (2, 3), (4, 3), (2, 3), num_args=3)
