import pytest
from compiler.random_programs import check_program


def test_values_and_gradients(backend_mix):
    first = {"both": 0, "onednn": 100, "llvm": 200}[backend_mix]
    for seed in range(first, first + 8):
        check_program(seed)


def test_nan_and_infinity(backend_mix):
    for seed in range(300, 304):
        check_program(seed, special_values=True)


@pytest.mark.parametrize("variables", [{"OMP_NUM_THREADS": "3"}, {"REMX_MAX_ISA": "AVX2"}], ids=str)
def test_other_threads_and_vector_widths(fresh_python, variables):
    program = """
        from compiler.random_programs import check_program
        for seed in range(5):
            check_program(seed, ways=["hybridized"])
    """
    fresh_python(program, OMP_WAIT_POLICY="passive", **variables)
