"""Searches and counts over graphs whose vertices have uneven degrees."""

import numpy as np

from benchmarks.cases.case import Array, Benchmark, Case, equals, lists


def _graph(n: int, random: np.random.Generator) -> tuple[Array, Array, Array]:
    """Each edge's source and target, sorted, and each vertex's first edge. Most edges are short, as in a community."""
    sources = np.repeat(np.arange(n), np.ceil(random.lognormal(2, 0.8, n)).astype(int))
    targets = (sources + random.geometric(1 / 40, len(sources))) % n
    sources, targets = np.divmod(np.unique(sources * n + targets), n)
    return sources.astype("u4"), targets.astype("u4"), np.searchsorted(sources, np.arange(n + 1)).astype("u4")


def _covering(count: int) -> tuple[int]:
    return (-(-count // 256) * 256,)


def frontier(n: int, random: np.random.Generator) -> Case:
    sources, targets, starts = _graph(n, random)
    current, visited = random.permutation(n)[: n // 5].astype("u4"), random.random(n) < 0.3
    visited[current] = True
    reached = np.unique(targets[np.isin(sources, current) & ~visited[targets]])
    bitmap = np.packbits(visited, bitorder="little").view("u4")
    args = [np.zeros(1 + n, "u4"), bitmap, current, starts, targets, np.uint32(len(current))]
    return Case(_covering(len(current)), (256,), args, lists(reached))


def triangles(n: int, random: np.random.Generator) -> Case:
    sources, targets, starts = _graph(n, random)
    neighbours = [set(each.tolist()) for each in np.split(targets, starts[1:-1])]
    total = sum(len(neighbours[u] & neighbours[v]) for u, v in zip(sources, targets, strict=True))
    args = [np.zeros(1, "u4"), sources, starts, targets, np.uint32(len(sources))]
    return Case(_covering(len(sources)), (256,), args, equals(np.array([total])))


def relax_edges(n: int, random: np.random.Generator) -> Case:
    sources, targets, _ = _graph(n, random)
    weights, unreached = random.integers(1, 1000, len(sources), np.uint16), np.uint32(0xFFFF_FFFF)
    distances = np.where(random.random(n) < 0.7, random.integers(0, 5000, n, np.uint32), unreached)
    best, offers = distances.astype("u8") << 32 | unreached, distances[sources].astype("u8") + weights
    expected, shorter = best.copy(), offers < distances[targets]
    np.minimum.at(expected, targets[shorter], (offers << 32 | sources)[shorter])
    args = [best, distances, np.column_stack([sources, targets]), weights, np.uint32(len(sources))]
    return Case((n,), (256,), args, equals(expected))


BENCHMARKS = [
    Benchmark(frontier, 327680, 2048),
    Benchmark(triangles, 4096, 256),
    Benchmark(relax_edges, 61440, 256),
]
