"""The operators of neural networks, on half-precision and quantised tensors."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.cases.case import Array, Benchmark, Case, equals, within


def causal_softmax(n: int, random: np.random.Generator) -> Case:
    length, scale = 256, np.float32(0.125)
    scores = (8 * random.standard_normal((n, length))).astype("f2")
    weights = np.exp(scale * scores.astype(float)) * (np.arange(length) <= np.arange(n)[:, None] % length)
    args = [np.zeros_like(scores), scores, np.int32(length), scale]

    def check(result: Array) -> bool:  # the least weights are subnormal in half precision
        return np.allclose(result, weights / weights.sum(axis=1, keepdims=True), rtol=1e-3, atol=1e-7)

    return Case((64 * n,), (64,), args, check)


def q4_matvec(n: int, random: np.random.Generator) -> Case:
    blocks = 128
    nibbles, scales = random.integers(0, 256, (n, blocks, 16), np.uint8), (random.random((n, blocks)) / 64).astype("f2")
    x = random.standard_normal(32 * blocks, np.float32)
    weights = (np.dstack([nibbles & 15, nibbles >> 4]) - 8.0) * scales[..., None]
    args = [np.zeros(n, "f4"), nibbles, scales, x, np.int32(blocks)]
    return Case((64 * n,), (64,), args, within(weights.reshape(n, -1) @ x, 1e-4))


def int8_conv(n: int, random: np.random.Generator) -> Case:
    width, channels, shift = 16, 16, 40
    image = random.integers(-128, 128, (n, width, channels), np.int8)
    filters = random.integers(-127, 128, (16, 3, 3, channels), np.int8)
    biases, multipliers = random.integers(-9999, 9999, 16, np.int32), random.integers(1 << 30, 1 << 31, 16, np.int32)
    windows = sliding_window_view(np.pad(image, ((1, 1), (1, 1), (0, 0))), (3, 3), (0, 1))[::2, ::2]
    sums = np.einsum("yxcij,fijc->yxf", windows.astype("i8"), filters) + biases
    expected = ((sums * multipliers + (1 << shift - 1)) >> shift).clip(0, 127).astype("i1")
    args = [np.zeros(expected.shape, "i1"), image, filters, biases, multipliers]
    return Case((16, n * width // 4), (16, 8), [*args, *np.int32([n, width, channels // 4, shift])], equals(expected))


BENCHMARKS = [
    Benchmark(causal_softmax, 896, 8),
    Benchmark(q4_matvec, 288, 4),
    Benchmark(int8_conv, 208, 4),
]
