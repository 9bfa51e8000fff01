"""Each kernel's inputs and launch shape, and a check of its result against numpy or the standard library."""

from pathlib import Path

import numpy as np

from benchmarks.cases import fifth, first, fourth, second, third
from benchmarks.cases.case import Case as Case

KERNELS = Path(__file__).parents[1] / "kernels"
BENCHMARKS = {
    benchmark.build.__name__: benchmark
    for each in (first, second, third, fourth, fifth)
    for benchmark in each.BENCHMARKS
}
SUITES = tuple(dict.fromkeys(benchmark.suite for benchmark in BENCHMARKS.values()))


def make(name: str, size: int) -> Case:
    return BENCHMARKS[name].build(size, np.random.default_rng(1))
