"""Ten kernels written without regard to the engine, which has since been tuned to them a little."""

import numpy as np

from benchmarks.cases.case import Array, Benchmark, Case, equals, near


def jump_shard(n: int, random: np.random.Generator) -> Case:
    shards = 100_000
    keys = state = random.integers(0, 1 << 64, n, np.uint64)
    shard = following = np.zeros(n, "i8")
    while (going := following < shards).any():
        shard, state = np.where(going, following, shard), state * 2862933555777941757 + 1
        following = np.where(going, ((shard + 1) * (2.0**31 / ((state >> 33) + 1))).astype("i8"), following)
    return Case((n,), (256,), [np.zeros(n, "i4"), keys, np.int32(shards)], equals(shard))


def lennard_jones(n: int, random: np.random.Generator) -> Case:
    sites, cutoff_squared = np.indices((n // 64, 8, 8)).reshape(3, n).T.copy(), np.float64(2.5**2)
    places, counts = 1.1 * sites + 0.2 * random.random((n, 3)), random.integers(12, 25, n, np.uint32)
    shifts = np.indices((3, 3, 3)).reshape(3, 27).T @ [64, 8, 1] - 73
    lists = random.permuted(np.tile(shifts[shifts != 0], (n, 1)), axis=1).T[:24]
    neighbours = np.ascontiguousarray((np.arange(n) + lists) % n, "u4")
    apart = places - places[neighbours]
    squared = (apart**2).sum(axis=2)
    acting = (np.arange(24)[:, None] < counts) & (squared < cutoff_squared)
    expected = ((acting * (48 / squared**7 - 24 / squared**4))[..., None] * apart).sum(axis=0)

    def check(result: Array) -> bool:  # forces cancel, so a relative bound is not enough
        return np.allclose(result, expected, rtol=1e-12, atol=1e-11)

    return Case((n,), (128,), [np.zeros((n, 3)), places, counts, neighbours, cutoff_squared, np.uint32(n)], check)


def interval_tree(n: int, random: np.random.Generator) -> Case:
    leaves = 4096
    lows, points = np.sort(random.random(leaves, np.float32)), random.random(n, np.float32)
    highs = lows + 8 / leaves * random.random(leaves, np.float32)
    bounds = np.zeros((2 * leaves, 2), "f4")
    bounds[leaves:] = np.column_stack([lows, highs])
    for node in range(leaves - 1, 0, -1):
        children = bounds[2 * node : 2 * node + 2]
        bounds[node] = children.min(), children.max()
    expected = np.searchsorted(lows, points, "right") - np.searchsorted(np.sort(highs), points)
    return Case((n,), (256,), [np.zeros(n, "u4"), points, bounds, np.uint32(leaves)], equals(expected))


def swap_transpose(n: int, random: np.random.Generator) -> Case:
    x = random.integers(0, 1 << 16, (n, n), np.uint16)
    return Case((n, n // 8), (32, 4), [x, np.uint32(n)], equals(x.T.copy()))


def decay_scan(n: int, random: np.random.Generator) -> Case:
    shape = (n // 1024, 1024)
    decays, inputs = 1 - random.random(shape, np.float32) / 20, random.random(shape, np.float32)
    expected = inputs.astype(float)
    for k in range(1, 1024):
        expected[:, k] += decays[:, k] * expected[:, k - 1]
    return Case((n // 4,), (256,), [np.zeros_like(inputs), decays, inputs], near(expected, 1e-5))


def gray_scott(n: int, random: np.random.Generator) -> Case:
    now, feed, kill = 0.25 + random.random((n, n, 2), np.float32) / 4, np.float32(0.055), np.float32(0.062)
    weights = np.array([[0.05, 0.2, 0.05], [0.2, -1, 0.2], [0.05, 0.2, 0.05]])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(now, ((1, 1), (1, 1), (0, 0)), "wrap"), (3, 3), (0, 1))
    spread_u, spread_v = np.einsum("yxsij,ij->syx", windows, weights)
    u, v = now.astype(float).transpose(2, 0, 1)
    change = np.dstack([spread_u - u * v * v + feed * (1 - u), spread_v / 2 + u * v * v - (feed + kill) * v])
    return Case((n, n), (16, 16), [np.zeros_like(now), now, np.int32(n), feed, kill], near(now + change, 2e-6))


def fnv1a(n: int, random: np.random.Generator) -> Case:
    lengths = random.integers(4, 49, n)
    starts = np.append(0, lengths.cumsum()).astype("u4")
    text, hashes = random.integers(32, 127, starts[-1], np.uint8), np.full(n, 0xCBF29CE484222325, "u8")
    for k in range(lengths.max()):
        going = k < lengths
        hashes[going] = (hashes[going] ^ text[starts[:-1][going] + k]) * 0x100000001B3
    return Case((n,), (256,), [np.zeros(n, "u8"), starts, text], equals(hashes))


def deposit(n: int, random: np.random.Generator) -> Case:
    cells = n // 16
    places, charges = random.uniform(0, cells - 1.5, n).astype("f4"), 1 + random.random(n, np.float32)
    left = places.astype(int)
    fractions = places - left
    expected = np.bincount(left, charges * (1 - fractions), cells) + np.bincount(left + 1, charges * fractions, cells)
    return Case((n,), (256,), [np.zeros(cells, "f4"), places, charges], near(expected, 1e-5))


def depthwise(n: int, random: np.random.Generator) -> Case:
    channels = 64
    x, weights = (3 * random.random((n, n, channels))).astype("f2"), random.uniform(-1, 1, (3, 3, channels))
    weights, biases = weights.astype("f2"), random.random(channels).astype("f2")
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, ((1, 1), (1, 1), (0, 0))), (3, 3), (0, 1))
    expected = (np.einsum("yxcij,ijc->yxc", windows, weights.astype(float)) + biases).clip(0, 6)

    def check(result: Array) -> bool:  # nine partial sums are each rounded to half precision
        return np.allclose(result, expected, rtol=0, atol=0.02)

    args = [np.zeros_like(x), x, weights, biases, np.int32(n), np.int32(channels // 2)]
    return Case((channels // 2, n * n), (32, 8), args, check)


def resize(n: int, random: np.random.Generator) -> Case:
    source = n * 11 // 8
    image, ratio = random.integers(0, 256, (source, source, 3), np.uint8), np.float32(source / n)
    places = (np.arange(n) + 0.5) * ratio - 0.5
    weights = np.maximum(1 - abs(places[:, None] - np.arange(source)), 0)
    expected = weights @ image.transpose(2, 0, 1).astype(float) @ weights.T / 255
    args = [np.zeros((3, n, n), "f4"), image, np.int32(source), np.int32(n), ratio]
    return Case((n, n), (16, 16), args, near(expected, 1e-6))


BENCHMARKS = [
    Benchmark(jump_shard, 294912, 256),
    Benchmark(lennard_jones, 57344, 256),
    Benchmark(interval_tree, 57344, 256),
    Benchmark(swap_transpose, 1408, 64),
    Benchmark(decay_scan, 262144, 2048),
    Benchmark(gray_scott, 768, 32),
    Benchmark(fnv1a, 131072, 512),
    Benchmark(deposit, 917504, 1024),
    Benchmark(depthwise, 64, 4),
    Benchmark(resize, 576, 32),
]
