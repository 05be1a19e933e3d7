"""What accelerates this process."""

from remx.backends import selection


def features() -> set[str]:
    """MXNet's build features that hold, and the instruction sets that kernels may use."""
    backends = selection.backends()
    # Programs take it to mean that operators use several threads, as OMP_NUM_THREADS says.
    openmp = {"OPENMP"} if backends else set()
    return openmp.union(*(backend.features() for backend in backends))


def multiplies_bfloat16() -> bool:
    return any({"AVX512BF16", "AVX512VL"} <= x.features() for x in selection.first_backend())
