"""Filters and time steps that make each element from its neighbours."""

import numpy as np

from benchmarks.cases.case import Benchmark, Case, near, within


def stencil(n: int, random: np.random.Generator) -> Case:
    image, weights = random.random((n, n), np.float32), np.array([0.25, 0.5, 0.25])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, "edge"), (3, 3))
    return Case((n, n), (16, 16), [np.zeros_like(image), image, np.int32(n)], near(windows @ weights @ weights, 1e-6))


def fir(n: int, random: np.random.Generator) -> Case:
    x, taps = random.random(n + 15).astype("f2"), random.random(16).astype("f2")
    expected = np.correlate(x.astype(float), taps.astype(float))
    return Case((n,), (256,), [np.zeros(n, "f2"), x, taps, np.uint32(len(taps))], near(expected, 5e-4))


def depthwise(n: int, random: np.random.Generator) -> Case:
    channels = 64
    x, weights = (3 * random.random((n, n, channels))).astype("f2"), random.uniform(-1, 1, (3, 3, channels))
    weights, biases = weights.astype("f2"), random.random(channels).astype("f2")
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, ((1, 1), (1, 1), (0, 0))), (3, 3), (0, 1))
    expected = (np.einsum("yxcij,ijc->yxc", windows, weights.astype(float)) + biases).clip(0, 6)
    check = within(expected, 0.02)  # nine partial sums are each rounded to half precision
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


def heat(n: int, random: np.random.Generator) -> Case:
    now, rate, inner = 1 + random.random((n, n, n)), np.float64(0.1), np.s_[1:-1, 1:-1, 1:-1]
    around = sum(np.roll(now, shift, axis) for shift in (-1, 1) for axis in range(3))
    expected = now.copy()
    expected[inner] += rate * (around - 6 * now)[inner]
    return Case((n, n, n), (8, 8, 4), [np.zeros_like(now), now, np.int32(n), rate], near(expected, 1e-14))


def gray_scott(n: int, random: np.random.Generator) -> Case:
    now, feed, kill = 0.25 + random.random((n, n, 2), np.float32) / 4, np.float32(0.055), np.float32(0.062)
    weights = np.array([[0.05, 0.2, 0.05], [0.2, -1, 0.2], [0.05, 0.2, 0.05]])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(now, ((1, 1), (1, 1), (0, 0)), "wrap"), (3, 3), (0, 1))
    spread_u, spread_v = np.einsum("yxsij,ij->syx", windows, weights)
    u, v = now.astype(float).transpose(2, 0, 1)
    change = np.dstack([spread_u - u * v * v + feed * (1 - u), spread_v / 2 + u * v * v - (feed + kill) * v])
    return Case((n, n), (16, 16), [np.zeros_like(now), now, np.int32(n), feed, kill], near(now + change, 2e-6))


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
    check = within(expected, 5e-6)  # fluxes cancel, so a relative bound is not enough
    return Case((n, n), (32, 4), [np.zeros_like(state), state, np.int32(n), ratio], check)


BENCHMARKS = [
    Benchmark(stencil, 512, 32),
    Benchmark(fir, 1 << 17, 512),
    Benchmark(depthwise, 64, 4),
    Benchmark(resize, 576, 32),
    Benchmark(heat, 64, 8),
    Benchmark(gray_scott, 768, 32),
    Benchmark(shallow_water, 384, 32),
]
