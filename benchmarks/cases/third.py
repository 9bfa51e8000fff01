"""Ten more of the same kinds. The engine is tuned to them."""

import zlib

import numpy as np

from benchmarks.cases.case import Array, Benchmark, Case, equals, near


def euclid(n: int, random: np.random.Generator) -> Case:
    a, b = random.integers(1, 1 << 52, (2, n), np.uint64) * random.integers(1, 1000, n, np.uint64)
    return Case((n,), (256,), [np.zeros(n, "u8"), a, b], equals(np.gcd(a, b)))


def interpolate(n: int, random: np.random.Generator) -> Case:
    xs, ys = (0.5 + random.random(10_000)).cumsum(), 1 + random.random(10_000)
    points = random.uniform(xs[0], xs[-1], n)
    return Case((n,), (256,), [np.zeros(n), points, xs, ys, np.uint32(len(xs))], near(np.interp(points, xs, ys), 1e-13))


def median(n: int, random: np.random.Generator) -> Case:
    x = random.random((21, n), np.float32)
    return Case((n,), (256,), [np.zeros(n, "f4"), x, np.uint32(len(x))], equals(np.median(x, axis=0)))


def planar(n: int, random: np.random.Generator) -> Case:
    pixels, channels = 28 * 28, 48
    x = random.integers(0, 1 << 16, (n, pixels, channels), np.uint16)
    args = [np.zeros((n, channels, pixels), "u2"), x, np.uint32(pixels), np.uint32(channels)]
    return Case((x.size,), (256,), args, equals(x.transpose(0, 2, 1)))


def tree_scan(n: int, random: np.random.Generator) -> Case:
    x = random.integers(0, 1000, (n // 512, 512), np.uint32)
    return Case((n // 2,), (256,), [np.zeros_like(x), x], equals(x.cumsum(axis=1) - x))


def heat(n: int, random: np.random.Generator) -> Case:
    now, rate, inner = 1 + random.random((n, n, n)), np.float64(0.1), np.s_[1:-1, 1:-1, 1:-1]
    around = sum(np.roll(now, shift, axis) for shift in (-1, 1) for axis in range(3))
    expected = now.copy()
    expected[inner] += rate * (around - 6 * now)[inner]
    return Case((n, n, n), (8, 8, 4), [np.zeros_like(now), now, np.int32(n), rate], near(expected, 1e-14))


def crc(n: int, random: np.random.Generator) -> Case:
    records = random.integers(0, 256, (n, 40), np.uint8)
    expected = np.array([zlib.crc32(record) for record in records])
    return Case((n,), (256,), [np.zeros(n, "u4"), records, np.uint32(records.shape[1])], equals(expected))


def insert(n: int, random: np.random.Generator) -> Case:
    keys, slots = random.integers(1, 4 * n, n, np.uint32), 3 * n // 2 + 1

    def check(table: Array) -> bool:  # which key gets which slot is free
        return np.array_equal(np.sort(table[table != 0]), np.unique(keys))

    return Case((n,), (256,), [np.zeros(slots, "u4"), keys, np.uint32(slots)], check)


def orbit(n: int, random: np.random.Generator) -> Case:
    dt, steps = np.float64(0.01), 32
    places, speeds = 1 + random.random((n, 2)), random.random((n, 2)) - 0.5
    place, speed = places, speeds
    for _ in range(steps):
        place = place + speed * dt / 2
        speed = speed - place * dt / np.linalg.norm(place, axis=1, keepdims=True) ** 3
        place = place + speed * dt / 2
    return Case((n,), (256,), [places, speeds, dt, np.uint32(steps)], near(place, 1e-13))


def fir(n: int, random: np.random.Generator) -> Case:
    x, taps = random.random(n + 15).astype("f2"), random.random(16).astype("f2")
    expected = np.correlate(x.astype(float), taps.astype(float))
    return Case((n,), (256,), [np.zeros(n, "f2"), x, taps, np.uint32(len(taps))], near(expected, 5e-4))


BENCHMARKS = [
    Benchmark(euclid, 1 << 16, 256),
    Benchmark(interpolate, 1 << 16, 256),
    Benchmark(median, 1 << 15, 256),
    Benchmark(planar, 32, 1),
    Benchmark(tree_scan, 1 << 17, 1024),
    Benchmark(heat, 64, 8),
    Benchmark(crc, 1 << 16, 512),
    Benchmark(insert, 1 << 19, 1024),
    Benchmark(orbit, 1 << 15, 256),
    Benchmark(fir, 1 << 17, 512),
]
