"""Running sums and recurrences within a workgroup."""

import numpy as np

from benchmarks.cases.case import Benchmark, Case, equals, near


def scan(n: int, random: np.random.Generator) -> Case:
    x = random.integers(-1000, 1000, (n // 256, 256), np.int32)
    return Case((n,), (256,), [np.zeros_like(x), x], equals(x.cumsum(axis=1)))


def tree_scan(n: int, random: np.random.Generator) -> Case:
    x = random.integers(0, 1000, (n // 512, 512), np.uint32)
    return Case((n // 2,), (256,), [np.zeros_like(x), x], equals(x.cumsum(axis=1) - x))


def decay_scan(n: int, random: np.random.Generator) -> Case:
    shape = (n // 1024, 1024)
    decays, inputs = 1 - random.random(shape, np.float32) / 20, random.random(shape, np.float32)
    expected = inputs.astype(float)
    for k in range(1, 1024):
        expected[:, k] += decays[:, k] * expected[:, k - 1]
    return Case((n // 4,), (256,), [np.zeros_like(inputs), decays, inputs], near(expected, 1e-5))


BENCHMARKS = [
    Benchmark(scan, 1 << 18, 512),
    Benchmark(tree_scan, 1 << 17, 1024),
    Benchmark(decay_scan, 262144, 2048),
]
