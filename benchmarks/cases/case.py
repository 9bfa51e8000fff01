"""What a benchmark consists of."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Case(NamedTuple):
    """`args` holds arrays and numpy scalars. The first is the output, which `check` judges."""

    grid: tuple[int, ...]
    workgroup: tuple[int, ...]
    args: list[Any]
    check: Callable[[Array], bool]


def equals(expected: Array) -> Callable[[Array], bool]:
    return lambda result: np.array_equal(result, expected)


def near(expected: Array, tolerance: float) -> Callable[[Array], bool]:
    return lambda result: np.allclose(result, expected, rtol=tolerance, atol=0)


def within(expected: Array, distance: float) -> Callable[[Array], bool]:
    """For results whose terms cancel, so that a relative bound is not enough."""
    return lambda result: np.allclose(result, expected, rtol=0, atol=distance)


def lists(expected: Array) -> Callable[[Array], bool]:
    """For a result that holds a length, and then that many items in any order. `expected` is sorted."""
    return lambda result: np.array_equal(np.sort(result[1 : 1 + result[0]]), expected)


class Benchmark(NamedTuple):
    build: Callable[[int, np.random.Generator], Case]
    full_size: int
    small_size: int
