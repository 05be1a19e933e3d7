"""How many threads are used, in a container or on a crowded machine."""

import pytest

from remx.backends.contention import Throttle


def test_crowding_halves_the_threads_for_a_while():
    own = Throttle()
    own.adjust(0.05, threads=8, now=0)
    assert own.limit.value >= 8
    own.adjust(0.6, threads=8, now=1)
    own.adjust(0.0, threads=8, now=1.1)
    assert own.limit.value == 4
    own.adjust(0.0, threads=8, now=10)
    assert own.limit.value >= 8


THIN_PRODUCT = """
    import ctypes
    import numpy as np
    from mxnet import nd
    from remx.backends.onednn_library import load_onednn

    def check(_=None):
        x, w = np.random.default_rng(0).standard_normal((2, 512, 2048), "f4")
        found = nd.FullyConnected(nd.array(x[:8]), nd.array(w), num_hidden=512, no_bias=True)
        errors.append(abs(found.asnumpy() - x[:8].astype("f8") @ w.T).max())

    errors, runtime = [], load_onednn()
    check()
    runtime.omp_set_num_threads(1)
    runtime.omp_set_dynamic(1)
    check()
    assert runtime.omp_get_max_threads() == 1 and runtime.omp_get_dynamic()
    runtime.omp_set_dynamic(0)
    runtime.GOMP_parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(check), None, 2, 0)
    assert len(errors) >= 3 and np.max(errors) < 1e-2, errors
"""


@pytest.mark.needs("onednn")
@pytest.mark.parametrize(
    "setting", [{"OMP_DYNAMIC": "true"}, {"OMP_THREAD_LIMIT": "3"}, {"OMP_MAX_ACTIVE_LEVELS": "0"}]
)
def test_answers_hold_when_openmp_would_grant_fewer_threads(fresh_python, setting):
    """Also after another library has changed the settings, and inside its parallel region."""
    fresh_python(THIN_PRODUCT, OMP_NUM_THREADS="8", **setting)
