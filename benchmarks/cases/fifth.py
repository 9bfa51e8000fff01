"""Ten kernels written without regard to the engine. It is not tuned to them: they show its speed on new code."""

import hashlib
import math

import numpy as np

from benchmarks.cases.case import Array, Benchmark, Case, equals, near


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


def pair_transpose(n: int, random: np.random.Generator) -> Case:
    x = random.integers(0, 1 << 16, (n, 2 * n), np.uint16)
    return Case((n, n // 8), (32, 8), [np.zeros((2 * n, n), "u2"), x, np.uint32(2 * n), np.uint32(n)], equals(x.T))


def radix_split(n: int, random: np.random.Generator) -> Case:
    keys, shift = random.integers(0, 1 << 32, (n // 512, 512), np.uint32), np.uint32(10)
    expected = np.take_along_axis(keys, np.argsort(keys >> shift & 3, axis=1, kind="stable"), axis=1)
    return Case((n // 2,), (256,), [np.zeros_like(keys), keys, shift], equals(expected))


def shallow_water(n: int, random: np.random.Generator) -> Case:
    state, ratio = random.uniform(-0.5, 0.5, (3, n, n)).astype("f4"), np.float32(0.1)
    state[0] += 2
    padded = np.pad(state.astype(float), ((0, 0), (1, 1), (1, 1)), "edge")
    h, hu, hv = padded
    hu[:, [0, -1]] *= -1
    hv[[0, -1]] *= -1
    pressure, shear = 9.81 / 2 * h * h, hu * hv / h
    flux_x, flux_y = np.array([hu, hu * hu / h + pressure, shear]), np.array([hv, shear, hv * hv / h + pressure])
    west, east, south, north = np.s_[:, 1:-1, :-2], np.s_[:, 1:-1, 2:], np.s_[:, :-2, 1:-1], np.s_[:, 2:, 1:-1]
    mean = (padded[west] + padded[east] + padded[south] + padded[north]) / 4
    expected = mean - ratio / 2 * (flux_x[east] - flux_x[west] + flux_y[north] - flux_y[south])

    def check(result: Array) -> bool:  # fluxes cancel, so a relative bound is not enough
        return np.allclose(result, expected, rtol=0, atol=5e-6)

    return Case((n, n), (32, 4), [np.zeros_like(state), state, np.int32(n), ratio], check)


def blake2s(n: int, random: np.random.Generator) -> Case:
    children = random.integers(0, 1 << 32, (n, 16), np.uint32)
    digests = b"".join(hashlib.blake2s(pair.tobytes()).digest() for pair in children)
    return Case((n,), (128,), [np.zeros(8 * n, "u4"), children], equals(np.frombuffer(digests, "u4")))


def cell_lists(n: int, random: np.random.Generator) -> Case:
    side, positions = round((n / 8) ** (1 / 3)), random.random((n, 4), np.float32)
    cells = (positions[:, :3] * np.float32(side)).astype(int).clip(0, side - 1) @ [1, side, side * side]

    def check(result: Array) -> bool:  # in any order, the lists reach every particle once, from its own cell
        current, successors = np.split(result, [side**3])
        owners, visits = np.arange(side**3), np.zeros(n, int)
        while (going := current != -1).any():
            current, owners = current[going], owners[going]
            if ((current < 0) | (current >= n)).any() or (cells[current] != owners).any() or visits[current].any():
                return False
            visits[current] += 1
            current = successors[current]
        return bool(visits.all())

    links = np.repeat(np.array([-1, -2], "i4"), [side**3, n])
    return Case((n,), (256,), [links, positions, np.float32(side), np.int32(side), np.int32(n)], check)


def black_scholes(n: int, random: np.random.Generator) -> Case:
    options = random.uniform([[5], [1], [0.25]], [[30], [100], [10]], (3, n)).astype("f4")
    (spots, strikes, years), rate, volatility = options.astype(float), 0.02, 0.3
    spreads, discounted = volatility * np.sqrt(years), strikes * np.exp(-rate * years)
    d1 = np.log(spots / discounted) / spreads + spreads / 2
    n1, n2 = np.vectorize(math.erfc)(-np.array([d1, d1 - spreads]) / math.sqrt(2)) / 2
    calls = spots * n1 - discounted * n2
    expected = np.column_stack([calls, calls - spots + discounted])

    def check(result: Array) -> bool:  # a price near zero is the difference of much larger terms
        return np.allclose(result, expected, rtol=0, atol=1e-4)

    return Case((n,), (256,), [np.zeros((n, 2), "f4"), *options, np.float32(rate), np.float32(volatility)], check)


def kmeans(n: int, random: np.random.Generator) -> Case:
    clusters = 20
    points, centroids = random.random((8, n), np.float32), random.random((clusters, 8), np.float32)
    distances = np.array([((points.T - centroid) ** 2).sum(axis=1) for centroid in centroids.astype(float)])
    nearest = distances <= distances.min(axis=0) * (1 + 2e-6)

    def check(result: Array) -> bool:  # rounding may settle a near tie either way
        return bool((nearest & (np.arange(clusters)[:, None] == result)).any(axis=0).all())

    return Case((n,), (256,), [np.full(n, -1, "i4"), points, centroids, np.int32(clusters), np.int32(n)], check)


BENCHMARKS = [
    Benchmark(unrank, 81920, 256),
    Benchmark(sddmm, 229376, 512),
    Benchmark(determinant, 16384, 256),
    Benchmark(pair_transpose, 1024, 64),
    Benchmark(radix_split, 262144, 1024),
    Benchmark(shallow_water, 384, 32),
    Benchmark(blake2s, 24576, 256),
    Benchmark(cell_lists, 917504, 1024),
    Benchmark(black_scholes, 393216, 512),
    Benchmark(kmeans, 16384, 256),
]
