"""Each kernel's inputs and launch shape, and a check of its result against numpy or the standard library."""

from pathlib import Path
from types import ModuleType

import numpy as np

from benchmarks.cases import (
    basics,
    databases,
    graphs,
    hashes,
    inference,
    integers,
    media,
    numerics,
    particles,
    scans,
    searches,
    simulations,
    solvers,
    sorts,
    stencils,
    transposes,
)
from benchmarks.cases.case import Benchmark
from benchmarks.cases.case import Case as Case


def _by_name(*modules: ModuleType) -> dict[str, Benchmark]:
    return {each.build.__name__: each for module in modules for each in module.BENCHMARKS}


_TUNED = basics, hashes, integers, numerics, particles, scans, searches, sorts, stencils, transposes
# These were written without knowledge of the engine. They show its speed on new code while it isn't tuned to them.
_UNTUNED = databases, graphs, inference, media, simulations, solvers

KERNELS = Path(__file__).parents[1] / "kernels"
SUITES = {module.__name__.rpartition(".")[2]: _by_name(module) for module in (*_TUNED, *_UNTUNED)}
GROUPS = {"tuned": _by_name(*_TUNED), "untuned": _by_name(*_UNTUNED)}
BENCHMARKS = _by_name(*_TUNED, *_UNTUNED)
# Sizes that make grids of 16 to 64 waves, as in a user's tests.
SMALL_GRIDS = {
    "saxpy": 1024,
    "reduction": 1024,
    "scan": 1024,
    "bitonic": 1024,
    "sgemm": 32,
    "transpose": 32,
    "histogram": 1024,
    "sparse": 1024,
    "collatz": 1024,
    "mandelbrot": 64,
}


def make(name: str, size: int) -> Case:
    return BENCHMARKS[name].build(size, np.random.default_rng(1))
