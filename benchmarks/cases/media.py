"""Work on sound, video and photographs."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.cases.case import Benchmark, Case, equals, within


def fft(n: int, random: np.random.Generator) -> Case:
    signals = random.standard_normal((n, 1024), np.float32).view("c8")
    expected = np.fft.fft(signals.astype(complex)).view(float)
    return Case((256 * n,), (256,), [np.zeros((n, 1024), "f4"), signals.view("f4")], within(expected, 2e-4))


def motion_search(n: int, random: np.random.Generator) -> Case:
    before = random.integers(0, 240, (n + 16, n + 16), np.uint8)
    frame = before[5 : n + 5, 11 : n + 11] + random.integers(0, 16, (n, n), np.uint8)
    differences = abs(sliding_window_view(before, (n, n))[:16, :16] - frame.astype("i2"))
    sums = differences.reshape(256, n // 8, 8, n // 8, 8).sum(axis=(2, 4))
    args = [np.zeros((n // 8, n // 8), "u4"), frame, before, np.int32(n)]
    return Case((2 * n, 2 * n), (16, 16), args, equals(sums.min(axis=0) << 8 | sums.argmin(axis=0)))


def bilateral(n: int, random: np.random.Generator) -> Case:
    image, falloffs = random.integers(64, 160, (n, n, 4), np.uint8), np.float32([1 / 8, 1 / 5000])
    windows = sliding_window_view(np.pad(image.astype(float), ((2, 2), (2, 2), (0, 0)), "edge"), (5, 5), (0, 1))
    places, colours = ((np.indices((5, 5)) - 2) ** 2).sum(axis=0), ((windows - image[..., None, None]) ** 2).sum(axis=2)
    weights = np.exp(-falloffs[0] * places - falloffs[1] * colours)
    expected = np.einsum("yxcij,yxij->yxc", windows, weights / weights.sum(axis=(2, 3), keepdims=True))
    args = [np.zeros_like(image), image, *np.int32([n, n, 2]), *falloffs]
    return Case((n, n), (16, 16), args, within(expected, 0.501))


BENCHMARKS = [
    Benchmark(fft, 112, 2),
    Benchmark(motion_search, 56, 8),
    Benchmark(bilateral, 128, 16),
]
