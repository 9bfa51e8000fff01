"""Each kernel's inputs and launch shape, and a check of its result against numpy or the standard library."""

from pathlib import Path

import numpy as np

from benchmarks.cases import fifth, first, fourth, second, third
from benchmarks.cases.case import Case as Case

KERNELS = Path(__file__).parents[1] / "kernels"
SUITES = {
    module.__name__.rpartition(".")[2]: {each.build.__name__: each for each in module.BENCHMARKS}
    for module in (first, second, third, fourth, fifth)
}
BENCHMARKS = {name: each for suite in SUITES.values() for name, each in suite.items()}


def make(name: str, size: int) -> Case:
    return BENCHMARKS[name].build(size, np.random.default_rng(1))
