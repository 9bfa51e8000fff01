"""Small grids with barriers and divergence, as a user's tests run them: all checks on, and a new runtime for each.

pytest benchmarks/through_pytest.py -q -s [--hsaref-checks=default] [--target=gfx90a]
"""

import pytest

from benchmarks import cases
from benchmarks.run import best, report, time_dispatch


@pytest.mark.parametrize(("name", "size"), cases.SMALL_GRIDS.items())
def test_a_small_grid(name, size, queue, build):
    case, kernel = cases.make(name, size), build(cases.KERNELS / f"{name}.cl").kernel(name)
    timings = [time_dispatch(queue, kernel, case) for _ in range(4)]
    assert best(timings).right
    report(f"{name}={size}", best(timings), f"{timings[0].seconds * 1e3:6.1f} ms at first")
