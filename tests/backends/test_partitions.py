"""How work is divided between more threads than a test machine has."""

import math

import pytest
from compiler.ways import check, normal

from remx.backends import costs, threads

pytestmark = pytest.mark.needs("llvm")


def test_the_team_grows_with_the_work():
    teams = [costs.threads_worth(1 << power) for power in range(10, 26)]
    assert teams == sorted(teams) and teams[0] == 1 and teams[-1] > 96
    assert costs.threads_worth(100_000) < 12


@pytest.mark.parametrize("team", [8, 32, 59, 96])
@pytest.mark.parametrize(
    ("pixels", "panels"), [(3136, 1), (784, 8), (196, 16), (49, 32), (128, 48)]
)
def test_no_thread_has_much_more_than_its_share_of_tiles(team, pixels, panels):
    from remx.backends.llvm.products.tiles import thread_grid

    down, across = thread_grid(team, pixels, panels, by_rows=True, height=6)
    largest = math.ceil(math.ceil(pixels / down) / 6) * math.ceil(panels / across)
    assert down * across <= team
    assert largest <= 1.35 * math.ceil(math.ceil(pixels / 6) * panels / team)


def test_kernels_planned_for_many_threads_are_right():
    def layers(F, x, w):
        y = F.relu(F.Convolution(x, w, kernel=(3, 3), num_filter=64, no_bias=True))
        heads = y.reshape((4, 16, -1))
        return [y, F.batch_dot(heads, heads, transpose_b=True)]

    earlier = threads.thread_count()
    threads.set_thread_count(59)
    threads.set_limit(2)
    try:
        check(layers, normal((1, 64, 30, 30), (64, 64, 3, 3)), ["hybridized"], [True])
    finally:
        threads.set_thread_count(earlier)
