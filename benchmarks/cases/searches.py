"""Searches of a table, a tree and a list."""

import numpy as np

from benchmarks.cases.case import Array, Benchmark, Case, equals, near


def interpolate(n: int, random: np.random.Generator) -> Case:
    xs, ys = (0.5 + random.random(10_000)).cumsum(), 1 + random.random(10_000)
    points = random.uniform(xs[0], xs[-1], n)
    return Case((n,), (256,), [np.zeros(n), points, xs, ys, np.uint32(len(xs))], near(np.interp(points, xs, ys), 1e-13))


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


def kmeans(n: int, random: np.random.Generator) -> Case:
    clusters = 20
    points, centroids = random.random((8, n), np.float32), random.random((clusters, 8), np.float32)
    distances = np.array([((points.T - centroid) ** 2).sum(axis=1) for centroid in centroids.astype(float)])
    nearest = distances <= distances.min(axis=0) * (1 + 2e-6)

    def check(result: Array) -> bool:  # rounding may settle a near tie either way
        return bool((nearest & (np.arange(clusters)[:, None] == result)).any(axis=0).all())

    return Case((n,), (256,), [np.full(n, -1, "i4"), points, centroids, np.int32(clusters), np.int32(n)], check)


BENCHMARKS = [
    Benchmark(interpolate, 1 << 16, 256),
    Benchmark(interval_tree, 57344, 256),
    Benchmark(kmeans, 16384, 256),
]
