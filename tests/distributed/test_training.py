"""Several ranks against one process on the joined batch."""

import numpy as np
import pytest
from distributed.launching import UNCOMPILED, mpiexec, needs_mpi
from distributed.overlap import LAYERS
from distributed.scenarios import SCENARIOS, Job, outcome
from numpy.testing import assert_allclose, assert_array_equal

from remx.core.settings import settings

pytestmark = needs_mpi


def alone(folder):
    with settings.override(accelerate=False):
        return {name: outcome(name, Job(folder)) for name in SCENARIOS}


def mismatches(ranks, folder):
    """The scenarios in which the ranks differ from each other at all, or from one process."""
    for name, arrays_alone in alone(folder).items():
        try:
            for number, expected in enumerate(arrays_alone):
                first, *others = (arrays[f"{name}/{number}"] for arrays in ranks)
                assert first.dtype == expected.dtype
                assert_allclose(first, expected, rtol=1e-5, atol=2e-6)
                for other in others:
                    assert_array_equal(other, first)
        except AssertionError as error:
            yield f"{name}, array {number}: {error}"


# One test for each launch, since parallel test processes would each repeat a shared one.
@pytest.mark.parametrize("count", [2, 4])
def test_ranks_learn_what_one_process_does(count, tmp_path):
    done = mpiexec(
        count, "-m", "distributed.scenarios", tmp_path, **(UNCOMPILED if count > 2 else {})
    )
    assert done.returncode == 0, done.stdout + done.stderr
    ranks = [dict(np.load(tmp_path / f"{rank}.npz")) for rank in range(count)]
    assert not "\n".join(mismatches(ranks, tmp_path))
    assert [arrays["local_rank"] for arrays in ranks] == list(range(count))
    for arrays in ranks if count == 2 else ():
        for hybridized in (False, True):
            assert arrays[f"overlap/{hybridized}"].tolist() == [True] * (LAYERS - 1)
