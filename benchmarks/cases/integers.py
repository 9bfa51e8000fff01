"""Loops over 64-bit integers, which lanes leave at different times."""

import math

import numpy as np

from benchmarks.cases.case import Benchmark, Case, equals


def collatz(n: int, random: np.random.Generator) -> Case:
    first = np.uint64(1 << 33)
    x, steps = first + np.arange(n, dtype="u8"), np.zeros(n, "u4")
    while (going := x != 1).any():
        x = np.where(going, np.where(x & 1, 3 * x + 1, x >> 1), x)
        steps += going
    return Case((n,), (256,), [np.zeros(n, "u4"), first], equals(steps))


def euclid(n: int, random: np.random.Generator) -> Case:
    a, b = random.integers(1, 1 << 52, (2, n), np.uint64) * random.integers(1, 1000, n, np.uint64)
    return Case((n,), (256,), [np.zeros(n, "u8"), a, b], equals(np.gcd(a, b)))


def unrank(n: int, random: np.random.Generator) -> Case:
    items, chosen = 56, 14
    total = math.comb(items, chosen)
    ranks = random.integers(0, total, n, np.uint64)
    rest, masks = ranks.copy(), np.zeros(n, "u8")
    for k in range(chosen, 0, -1):
        binomials = np.array([math.comb(item, k) for item in range(items)], "u8")
        highest = np.searchsorted(binomials, rest, "right") - 1
        rest -= binomials[highest]
        masks |= np.uint64(1) << highest.astype("u8")
    args = [np.zeros(n, "u8"), ranks, np.uint64(total), np.uint32(items), np.uint32(chosen)]
    return Case((n,), (256,), args, equals(masks))


BENCHMARKS = [
    Benchmark(collatz, 1 << 15, 256),
    Benchmark(euclid, 1 << 16, 256),
    Benchmark(unrank, 81920, 256),
]
