"""Hash functions, checksums and a hash table."""

import hashlib
import zlib

import numpy as np

from benchmarks.cases.case import Array, Benchmark, Case, equals


def hash(n: int, random: np.random.Generator) -> Case:
    rounds = 16
    keys = hashes = random.integers(0, 1 << 64, n, np.uint64)
    for _ in range(rounds):
        hashes = (hashes ^ hashes >> 30) * 0xBF58476D1CE4E5B9
        hashes = (hashes ^ hashes >> 27) * 0x94D049BB133111EB
        hashes = hashes ^ hashes >> 31
    return Case((n,), (256,), [np.zeros(n, "u8"), keys, np.uint32(rounds)], equals(hashes))


def crc(n: int, random: np.random.Generator) -> Case:
    records = random.integers(0, 256, (n, 40), np.uint8)
    expected = np.array([zlib.crc32(record) for record in records])
    return Case((n,), (256,), [np.zeros(n, "u4"), records, np.uint32(records.shape[1])], equals(expected))


def fnv1a(n: int, random: np.random.Generator) -> Case:
    lengths = random.integers(4, 49, n)
    starts = np.append(0, lengths.cumsum()).astype("u4")
    text, hashes = random.integers(32, 127, starts[-1], np.uint8), np.full(n, 0xCBF29CE484222325, "u8")
    for k in range(lengths.max()):
        going = k < lengths
        hashes[going] = (hashes[going] ^ text[starts[:-1][going] + k]) * 0x100000001B3
    return Case((n,), (256,), [np.zeros(n, "u8"), starts, text], equals(hashes))


def blake2s(n: int, random: np.random.Generator) -> Case:
    children = random.integers(0, 1 << 32, (n, 16), np.uint32)
    digests = b"".join(hashlib.blake2s(pair.tobytes()).digest() for pair in children)
    return Case((n,), (128,), [np.zeros(8 * n, "u4"), children], equals(np.frombuffer(digests, "u4")))


def jump_shard(n: int, random: np.random.Generator) -> Case:
    shards = 100_000
    keys = state = random.integers(0, 1 << 64, n, np.uint64)
    shard = following = np.zeros(n, "i8")
    while (going := following < shards).any():
        shard, state = np.where(going, following, shard), state * 2862933555777941757 + 1
        following = np.where(going, ((shard + 1) * (2.0**31 / ((state >> 33) + 1))).astype("i8"), following)
    return Case((n,), (256,), [np.zeros(n, "i4"), keys, np.int32(shards)], equals(shard))


def insert(n: int, random: np.random.Generator) -> Case:
    keys, slots = random.integers(1, 4 * n, n, np.uint32), 3 * n // 2 + 1

    def check(table: Array) -> bool:  # which key gets which slot is free
        return np.array_equal(np.sort(table[table != 0]), np.unique(keys))

    return Case((n,), (256,), [np.zeros(slots, "u4"), keys, np.uint32(slots)], check)


BENCHMARKS = [
    Benchmark(hash, 1 << 18, 512),
    Benchmark(crc, 1 << 16, 512),
    Benchmark(fnv1a, 131072, 512),
    Benchmark(blake2s, 24576, 256),
    Benchmark(jump_shard, 294912, 256),
    Benchmark(insert, 1 << 19, 1024),
]
