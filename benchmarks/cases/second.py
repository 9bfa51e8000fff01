"""Ten harder kernels. The engine is tuned to them."""

import numpy as np

from benchmarks.cases.case import Array, Benchmark, Case, equals, near


def collatz(n: int, random: np.random.Generator) -> Case:
    first = np.uint64(1 << 33)
    x, steps = first + np.arange(n, dtype="u8"), np.zeros(n, "u4")
    while (going := x != 1).any():
        x = np.where(going, np.where(x & 1, 3 * x + 1, x >> 1), x)
        steps += going
    return Case((n,), (256,), [np.zeros(n, "u4"), first], equals(steps))


def sparse(n: int, random: np.random.Generator) -> Case:
    starts = np.append(0, random.integers(1, 32, n).cumsum()).astype("u4")
    columns, values, x = random.integers(0, n, starts[-1], np.uint32), random.random(starts[-1]), random.random(n)
    expected = np.add.reduceat(values * x[columns], starts[:-1])
    return Case((n,), (256,), [np.zeros(n), starts, columns, values, x], near(expected, 1e-13))


def private_counts(n: int, random: np.random.Generator) -> Case:
    x = random.integers(0, 96, (32, n), np.uint8)
    ranks = [(x == value).sum(axis=0) << 8 | value for value in range(96)]
    return Case((n,), (256,), [np.zeros(n, "u4"), x], equals(np.max(ranks, axis=0)))


def transpose(n: int, random: np.random.Generator) -> Case:
    x = random.integers(0, 1 << 16, (n, n), np.uint16)
    return Case((n, n), (16, 16), [np.zeros_like(x), x, np.uint32(n)], equals(x.T))


def scan(n: int, random: np.random.Generator) -> Case:
    x = random.integers(-1000, 1000, (n // 256, 256), np.int32)
    return Case((n,), (256,), [np.zeros_like(x), x], equals(x.cumsum(axis=1)))


def stencil(n: int, random: np.random.Generator) -> Case:
    image, weights = random.random((n, n), np.float32), np.array([0.25, 0.5, 0.25])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, "edge"), (3, 3))
    return Case((n, n), (16, 16), [np.zeros_like(image), image, np.int32(n)], near(windows @ weights @ weights, 1e-6))


def hash(n: int, random: np.random.Generator) -> Case:
    rounds = 16
    keys = hashes = random.integers(0, 1 << 64, n, np.uint64)
    for _ in range(rounds):
        hashes = (hashes ^ hashes >> 30) * 0xBF58476D1CE4E5B9
        hashes = (hashes ^ hashes >> 27) * 0x94D049BB133111EB
        hashes = hashes ^ hashes >> 31
    return Case((n,), (256,), [np.zeros(n, "u8"), keys, np.uint32(rounds)], equals(hashes))


def scatter(n: int, random: np.random.Generator) -> Case:
    keys = random.integers(0, 1 << 32, n, np.uint32)
    ordered = np.sort(keys)
    first_slots = np.searchsorted(ordered >> 22, np.arange(1024)).astype("u4")

    def check(result: Array) -> bool:  # the order inside a bucket is free
        return np.array_equal(result >> 22, ordered >> 22) and np.array_equal(np.sort(result), ordered)

    return Case((n,), (256,), [np.zeros(n, "u4"), first_slots, keys], check)


def bitonic(n: int, random: np.random.Generator) -> Case:
    x = random.random((n // 256, 256), np.float32)
    return Case((n,), (256,), [x], equals(np.sort(x, axis=1)))


def gravity(n: int, random: np.random.Generator) -> Case:
    points, masses = random.random((n, 4), np.float32), random.random((32, 4), np.float32)
    squares = ((points[:, None, :3].astype(float) - masses[:, :3]) ** 2).sum(axis=2)
    expected = (masses[:, 3] / np.sqrt(squares + 0.01)).sum(axis=1)
    return Case((n,), (256,), [np.zeros(n, "f4"), points, masses, np.uint32(len(masses))], near(expected, 1e-5))


BENCHMARKS = [
    Benchmark(collatz, 1 << 15, 256),
    Benchmark(sparse, 1 << 17, 512),
    Benchmark(private_counts, 1 << 16, 512),
    Benchmark(transpose, 1024, 32),
    Benchmark(scan, 1 << 18, 512),
    Benchmark(stencil, 512, 32),
    Benchmark(hash, 1 << 18, 512),
    Benchmark(scatter, 1 << 21, 2048),
    Benchmark(bitonic, 1 << 16, 512),
    Benchmark(gravity, 1 << 16, 512),
]
