"""Changes of layout of 16-bit elements."""

import numpy as np

from benchmarks.cases.case import Benchmark, Case, equals


def transpose(n: int, random: np.random.Generator) -> Case:
    x = random.integers(0, 1 << 16, (n, n), np.uint16)
    return Case((n, n), (16, 16), [np.zeros_like(x), x, np.uint32(n)], equals(x.T))


def swap_transpose(n: int, random: np.random.Generator) -> Case:
    x = random.integers(0, 1 << 16, (n, n), np.uint16)
    return Case((n, n // 8), (32, 4), [x, np.uint32(n)], equals(x.T.copy()))


def pair_transpose(n: int, random: np.random.Generator) -> Case:
    x = random.integers(0, 1 << 16, (n, 2 * n), np.uint16)
    return Case((n, n // 8), (32, 8), [np.zeros((2 * n, n), "u2"), x, np.uint32(2 * n), np.uint32(n)], equals(x.T))


def planar(n: int, random: np.random.Generator) -> Case:
    pixels, channels = 28 * 28, 48
    x = random.integers(0, 1 << 16, (n, pixels, channels), np.uint16)
    args = [np.zeros((n, channels, pixels), "u2"), x, np.uint32(pixels), np.uint32(channels)]
    return Case((x.size,), (256,), args, equals(x.transpose(0, 2, 1)))


BENCHMARKS = [
    Benchmark(transpose, 1024, 32),
    Benchmark(swap_transpose, 1408, 64),
    Benchmark(pair_transpose, 1024, 64),
    Benchmark(planar, 32, 1),
]
