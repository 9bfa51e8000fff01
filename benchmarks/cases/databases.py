"""The operators of a query engine, over columns of numbers and of text."""

import numpy as np

from benchmarks.cases.case import Array, Benchmark, Case, equals, lists


def merge_path(n: int, random: np.random.Generator) -> Case:
    keys = random.integers(-(1 << 62), 1 << 62, n)
    a, b = map(np.sort, np.split(keys, [3 * n // 8]))
    args = [np.zeros_like(keys), a, b, np.int32(len(a)), np.int32(len(b))]
    return Case((n // 8,), (128,), args, equals(np.sort(keys)))


def select_rows(n: int, random: np.random.Generator) -> Case:
    days, discounts = random.integers(0, 2500, n, np.uint16), random.integers(0, 11, n, np.uint8)
    cents, first_day, last_day, least = random.integers(100, 10**7, n), 700, 1800, 3 * 10**6
    passing = (days >= first_day) & (days <= last_day) & (cents * (100 - discounts) // 100 >= least)
    args = [np.zeros(1 + n, "u4"), days, discounts, cents, np.int32(first_day), np.int32(last_day), np.int64(least)]
    return Case((n,), (256,), args, lists(np.flatnonzero(passing)))


def bloom_probe(n: int, random: np.random.Generator) -> Case:
    def avalanche(h: Array) -> Array:
        for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
            h = (h ^ h >> 33) * factor
        return h ^ h >> 33

    keys, bits, probes = random.integers(0, 1 << 64, (n, 2), np.uint64), np.zeros(3 * n, bool), 7
    hashes = avalanche(keys[:, 0] ^ avalanche(keys[:, 1]))[:, None]
    places = (hashes + np.arange(probes, dtype="u8") * (hashes >> 32 | 1)).astype("u4") % len(bits)
    bits[places[random.random(n) < 0.3]] = True
    words = np.packbits(bits, bitorder="little").view("u8")
    args = [np.zeros(n, "u1"), keys, words, np.uint32(len(bits)), np.int32(probes)]
    return Case((n,), (256,), args, equals(bits[places].all(axis=1)))


def edit_distance(n: int, random: np.random.Generator) -> Case:
    words, lengths = random.integers(97, 105, (n, 32), np.uint8), random.integers(3, 21, n, np.uint8)
    query = random.integers(97, 105, 11, np.uint8)
    table = np.indices((33, len(query) + 1, n))[:2].sum(axis=0)
    for k, j in np.ndindex(32, len(query)):
        gap = np.minimum(table[k, j + 1], table[k + 1, j]) + 1
        table[k + 1, j + 1] = np.minimum(gap, table[k, j] + (words[:, k] != query[j]))
    args = [np.zeros(n, "i4"), words, lengths, query, np.int32(len(query))]
    return Case((n,), (64,), args, equals(table[lengths, -1, np.arange(n)]))


BENCHMARKS = [
    Benchmark(merge_path, 262144, 2048),
    Benchmark(select_rows, 65536, 512),
    Benchmark(bloom_probe, 163840, 512),
    Benchmark(edit_distance, 5120, 128),
]
