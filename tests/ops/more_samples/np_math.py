import numpy as np
from ops.domains import Input, between, exactly, index, positive, real
from ops.more_samples.linalg import SYMMETRIC, regular
from ops.samples import CUBE, add, large

from remx.graph.op import registry
from remx.ops.numpy.binary import Arithmetic, Comparison, ScalarArithmetic, ScalarComparison


def whole(*shape):
    return Input(shape, lambda rng, shape: rng.integers(1, 9, shape), True, "int32")


def names_of(*kinds):
    return [name for name, op in registry.items() if issubclass(op, kinds)]


# These forms share their code and their kernels, so one small call of each is enough.
for name in names_of(Arithmetic, Comparison, ScalarArithmetic, ScalarComparison):
    values = whole if "lcm" in name or "bitwise" in name else positive
    if name.endswith("_scalar"):
        add(name, values(3), scalar=3)
    else:
        add(name, values(2, 1), values(3))
add("_npi_absolute _npi_negative _npi_sign _npi_square _npi_exp _npi_expm1 _npi_degrees", (3,))
add("_npi_radians _npi_sin _npi_cos _npi_arctan _npi_sinh _npi_cosh _npi_tanh _npi_arcsinh", (3,))
add("_npi_ceil _npi_floor _npi_trunc _npi_fix _npi_rint _npi_logical_not _npi_nan_to_num", (3,))
add("_npi_isnan _npi_isinf _npi_isfinite _npi_isposinf _npi_isneginf", (3,))
add("_npi_sqrt _npi_cbrt _npi_log _npi_log2 _npi_log10 _npi_log1p _npi_reciprocal", positive(3))
add("_npi_tan _npi_arcsin _npi_arccos _npi_arctanh", between(-0.9, 0.9, 3))
add("_npi_arccosh", between(1.2, 3, 3))
add("_npi_bitwise_not", whole(3))
add("_npi_around", (3,), decimals=-1)
add("_npi_clip", (5,), a_min=-0.5, a_max=0.5)
large("_npi_multiply _npi_less", (130, 257), (257,))
large("_npi_rsubtract_scalar _npi_greater_scalar", (130, 257), scalar=0.5)
large("_npi_tanh _npi_logical_not _npi_std", (130, 257))

add("_np_sum _np_prod _np_max _np_min _npi_mean _npi_var _npi_std", CUBE, axis=(0, -1))
add("_np_sum _np_max", (3,), axis=(), initial=0.5)
add("_npi_std", CUBE, axis=1, ddof=1, keepdims=True)
add("_np_all _np_any", index(0, 2, 2, 3), axis=1)
add("_npi_average", CUBE, positive(3), axis=1, returned=True)
add("_npi_percentile", CUBE, exactly([0, 30, 100]), axis=(0, 2))

add("_np_dot", (2, 3), (2, 3, 4))
add("_npi_matmul", (2, 1, 2, 3), (4, 3, 2))
large("_npi_matmul", (3, 40, 65), (65,))
add("_npi_tensordot", CUBE, (4, 2), a_axes_summed=(-1, 0), b_axes_summed=(0, 1))
add("_npi_tensordot_int_axes", CUBE, (3, 4), axes=2)
add("_npi_einsum", (2, 3, 3), (3, 4), (1, 4), num_args=3, subscripts="...ii,ij,...j->j...")
add("_np_trace", CUBE, offset=1, axis1=-1, axis2=0)
add("_npi_polyval", (3,), (2, 2))

add("_npi_cholesky _npi_eigh _npi_eigvalsh", SYMMETRIC)
SEPARATED = Input((3, 3), lambda rng, shape: rng.uniform(-0.3, 0.3, shape) + np.diag([1, 4, 8]))
add("_npi_eig _npi_eigvals _npi_inv _npi_det _npi_slogdet", SEPARATED)
add("_npi_svd _npi_pinv_scalar_rcond", (2, 3))
add("_npi_svd", (3, 2))
add("_npi_pinv", regular(2, 3, 2), exactly([0, 0]))
add("_npi_solve", regular(2, 3, 3), (2, 3))
add("_npi_tensorinv", regular(3, 3), ind=1)
add("_npi_tensorsolve", regular(3, 3), (3,), a_axes=(0,))
add("_npi_norm", CUBE, flag=-2)
add("_npi_norm", CUBE, ord=3, axis=1)
add("_npi_norm", CUBE, axis=(2, 0), flag=2)

# These give float32, which is too coarse for finite differences; tests/np_api has their gradients.
PARAMETER = exactly([1, 2, 3])
add("_npi_normal _npi_normal_n", real(2, 1), positive(3), size=(2, 3), dtype="float64")
add("_npi_gumbel _npi_logistic", PARAMETER, loc=1)
add("_npi_exponential _npi_rayleigh", PARAMETER, scale=None)
add("_npi_weibull _npi_pareto _npi_powerd", PARAMETER)
add("_npi_uniform _npi_uniform_n", PARAMETER, low=0, size=(2, 3))
add("_npi_gamma", PARAMETER, scale=2)
add("_npi_bernoulli", PARAMETER, is_logit=True)
add("_npi_random_randint", low=0, high=5, shape=(3,))
add("_npi_choice", PARAMETER, a=3, size=(2,), replace=False, weighted=True)
add("_npi_multinomial", n=5, pvals=(0.25, 0.75), size=(2,))
