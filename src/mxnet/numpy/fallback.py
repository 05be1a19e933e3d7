"""The functions of `mx.np` that NumPy computes. They work on arrays only, without gradients."""

from typing import Any

import numpy as np

from mxnet._numpy.interop import borrowed

__all__ = """
    allclose alltrue apply_along_axis apply_over_axes argpartition argwhere array_equal array_equiv
    choose compress corrcoef correlate count_nonzero cov digitize divmod extract flatnonzero
    float_power frexp heaviside histogram2d histogram_bin_edges histogramdd i0 in1d interp
    intersect1d isclose isin ix_ lexsort min_scalar_type modf msort nanargmax nanargmin nancumprod
    nancumsum nanmax nanmedian nanmin nanpercentile nanprod nanquantile ndim packbits partition
    piecewise poly polyadd polydiv polyfit polyint polymul polysub positive promote_types ptp real
    result_type rollaxis roots searchsorted select setdiff1d setxor1d signbit size spacing
    take_along_axis trapz tril_indices_from trim_zeros triu_indices_from union1d unpackbits unwrap
    vander
""".split()  # noqa: SIM905


def _in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    return np.isin(ar1, ar2, assume_unique, invert).ravel()


# What NumPy 2 has removed or renamed.
_SUCCESSORS: dict[str, Any] = {
    "alltrue": np.all,
    "in1d": _in1d,
    "msort": lambda a: np.sort(a, axis=0),
    "trapz": getattr(np, "trapezoid", None),
}

globals().update(
    {name: borrowed(name, _SUCCESSORS.get(name) or getattr(np, name)) for name in __all__}
)
