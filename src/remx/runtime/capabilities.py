"""What accelerates this process."""

from remx.backends import selection
from remx.backends.target import target


def features() -> set[str]:
    """MXNet's build features that hold, and the instruction sets that kernels may use."""
    backends = selection.backends()
    # Programs take it to mean that operators use several threads, as OMP_NUM_THREADS says.
    openmp = {"OPENMP"} if backends else set()
    return openmp.union(*(backend.features() for backend in backends))


def multiplies_bfloat16() -> bool:
    used = set().union(*(backend.features() for backend in selection.first_backend()))
    return target().multiplies_bfloat16 and bool(used & {"AVX512BF16", "BF16"})
