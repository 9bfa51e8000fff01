"""Sparse products, small determinants and option prices."""

import math

import numpy as np

from benchmarks.cases.case import Benchmark, Case, near, within


def sparse(n: int, random: np.random.Generator) -> Case:
    starts = np.append(0, random.integers(1, 32, n).cumsum()).astype("u4")
    columns, values, x = random.integers(0, n, starts[-1], np.uint32), random.random(starts[-1]), random.random(n)
    expected = np.add.reduceat(values * x[columns], starts[:-1])
    return Case((n,), (256,), [np.zeros(n), starts, columns, values, x], near(expected, 1e-13))


def sddmm(n: int, random: np.random.Generator) -> Case:
    side, rank = n // 8, 12
    rows, columns = np.sort(random.integers(0, side, n, np.int32)), random.integers(0, side, n, np.int32)
    values, (left, right) = random.random(n), random.random((2, side, rank))
    args = [np.zeros(n), rows, columns, values, left, right, np.int32(rank), np.int32(n)]
    return Case((n,), (256,), args, near(values * (left[rows] * right[columns]).sum(axis=1), 1e-13))


def determinant(n: int, random: np.random.Generator) -> Case:
    order = 6
    dominant = random.uniform(-1, 1, (n, order, order)) + order * np.eye(order)
    shuffles = random.random((n, order, 1)).argsort(axis=1)  # so that the pivots differ from lane to lane
    matrices = np.take_along_axis(dominant, shuffles, axis=1).astype("f4")
    args = [np.zeros(n, "f4"), matrices.transpose(1, 2, 0).copy(), np.int32(order), np.int32(n)]
    return Case((n,), (64,), args, near(np.linalg.det(matrices.astype(float)), 1e-5))


def black_scholes(n: int, random: np.random.Generator) -> Case:
    options = random.uniform([[5], [1], [0.25]], [[30], [100], [10]], (3, n)).astype("f4")
    (spots, strikes, years), rate, volatility = options.astype(float), 0.02, 0.3
    spreads, discounted = volatility * np.sqrt(years), strikes * np.exp(-rate * years)
    d1 = np.log(spots / discounted) / spreads + spreads / 2
    n1, n2 = np.vectorize(math.erfc)(-np.array([d1, d1 - spreads]) / math.sqrt(2)) / 2
    calls = spots * n1 - discounted * n2
    expected = np.column_stack([calls, calls - spots + discounted])
    check = within(expected, 1e-4)  # a price near zero is the difference of much larger terms
    return Case((n,), (256,), [np.zeros((n, 2), "f4"), *options, np.float32(rate), np.float32(volatility)], check)


BENCHMARKS = [
    Benchmark(sparse, 1 << 17, 512),
    Benchmark(sddmm, 229376, 512),
    Benchmark(determinant, 16384, 256),
    Benchmark(black_scholes, 393216, 512),
]
