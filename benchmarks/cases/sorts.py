"""Sorts, and statistics of order and frequency."""

import numpy as np

from benchmarks.cases.case import Array, Benchmark, Case, equals


def bitonic(n: int, random: np.random.Generator) -> Case:
    x = random.random((n // 256, 256), np.float32)
    return Case((n,), (256,), [x], equals(np.sort(x, axis=1)))


def radix_split(n: int, random: np.random.Generator) -> Case:
    keys, shift = random.integers(0, 1 << 32, (n // 512, 512), np.uint32), np.uint32(10)
    expected = np.take_along_axis(keys, np.argsort(keys >> shift & 3, axis=1, kind="stable"), axis=1)
    return Case((n // 2,), (256,), [np.zeros_like(keys), keys, shift], equals(expected))


def scatter(n: int, random: np.random.Generator) -> Case:
    keys = random.integers(0, 1 << 32, n, np.uint32)
    ordered = np.sort(keys)
    first_slots = np.searchsorted(ordered >> 22, np.arange(1024)).astype("u4")

    def check(result: Array) -> bool:  # the order inside a bucket is free
        return np.array_equal(result >> 22, ordered >> 22) and np.array_equal(np.sort(result), ordered)

    return Case((n,), (256,), [np.zeros(n, "u4"), first_slots, keys], check)


def median(n: int, random: np.random.Generator) -> Case:
    x = random.random((21, n), np.float32)
    return Case((n,), (256,), [np.zeros(n, "f4"), x, np.uint32(len(x))], equals(np.median(x, axis=0)))


def private_counts(n: int, random: np.random.Generator) -> Case:
    x = random.integers(0, 96, (32, n), np.uint8)
    ranks = [(x == value).sum(axis=0) << 8 | value for value in range(96)]
    return Case((n,), (256,), [np.zeros(n, "u4"), x], equals(np.max(ranks, axis=0)))


BENCHMARKS = [
    Benchmark(bitonic, 1 << 16, 512),
    Benchmark(radix_split, 262144, 1024),
    Benchmark(scatter, 1 << 21, 2048),
    Benchmark(median, 1 << 15, 256),
    Benchmark(private_counts, 1 << 16, 512),
]
