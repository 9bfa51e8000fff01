"""The kernels of a first course in GPU programming, and a lone wave."""

import numpy as np

from benchmarks.cases.case import Benchmark, Case, equals, near


def saxpy(n: int, random: np.random.Generator) -> Case:
    x, y = random.random((2, n), np.float32)
    return Case((n,), (256,), [y, x, np.float32(1.7), np.uint32(n)], near(1.7 * x.astype(float) + y, 3e-7))


def reduction(n: int, random: np.random.Generator) -> Case:
    x = random.random(n, np.float32)
    sums = x.reshape(-1, 256)
    while sums.shape[1] > 1:  # in the kernel's order, so that the rounding is the same
        left, right = np.hsplit(sums, 2)
        sums = left + right
    return Case((n,), (256,), [np.zeros(n // 256, "f4"), x], equals(sums[:, 0]))


def sgemm(n: int, random: np.random.Generator) -> Case:
    a, b = random.random((2, n, n), np.float32)
    return Case((n, n), (16, 16), [np.zeros((n, n), "f4"), a, b, np.uint32(n)], near(a.astype(float) @ b, 1e-5))


def mandelbrot(n: int, random: np.random.Generator) -> Case:
    step, limit = np.float32(3 / n), 256
    axis = np.arange(n, dtype="f4") * step
    c_real, c_imaginary = np.meshgrid(axis - 2, axis - 1.5)
    real = imaginary = np.zeros((n, n), "f4")
    counts, inside = np.zeros((n, n), "u4"), np.ones((n, n), bool)
    with np.errstate(all="ignore"):
        for _ in range(limit):
            inside &= real * real + imaginary * imaginary <= 4
            real, imaginary = real * real - imaginary * imaginary + c_real, 2 * real * imaginary + c_imaginary
            counts += inside
    return Case((n, n), (64, 1), [np.zeros_like(counts), step, np.uint32(n), np.uint32(limit)], equals(counts))


def histogram(n: int, random: np.random.Generator) -> Case:
    x = random.integers(0, 1 << 32, n, np.uint32)
    return Case((n,), (256,), [np.zeros(256, "u4"), x, np.uint32(n)], equals(np.bincount(x & 255, minlength=256)))


def one_wave(n: int, random: np.random.Generator) -> Case:
    state, sums = np.arange(1, 65, dtype="u4"), np.zeros(64, "u4")
    for k in range(n):
        state ^= state << 13
        state ^= state >> 17
        state ^= state << 5
        sums += state ^ k
    return Case((64,), (64,), [np.zeros(64, "u4"), np.uint32(n)], equals(sums))


BENCHMARKS = [
    Benchmark(saxpy, 1 << 22, 1024),
    Benchmark(reduction, 1 << 20, 1024),
    Benchmark(sgemm, 256, 32),
    Benchmark(mandelbrot, 512, 64),
    Benchmark(histogram, 1 << 20, 1024),
    Benchmark(one_wave, 100_000, 100),
]
