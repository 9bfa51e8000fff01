"""Fluids, sound, magnets and light, on lattices."""

import numpy as np

from benchmarks.cases.case import Benchmark, Case, equals, near, within


def lattice_boltzmann(n: int, random: np.random.Generator) -> Case:
    directions = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [-1, 1], [-1, -1], [1, -1]])
    weights, omega = np.repeat([4 / 9, 1 / 9, 1 / 36], [1, 4, 4])[:, None, None], np.float64(1.2)
    now, solid = weights * random.uniform(0.9, 1.1, (9, n, n)), np.hypot(*(np.indices((n, n)) - n / 3)) < n / 6
    f = np.array([np.roll(plane, shift, (1, 0)) for plane, shift in zip(now, directions, strict=True)])
    density = f.sum(axis=0)
    velocity = np.tensordot(directions.T, f, 1) / density
    along = np.tensordot(directions, velocity, 1)
    balance = weights * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * (velocity**2).sum(axis=0))
    expected = np.where(solid, f[[0, 3, 4, 1, 2, 7, 8, 5, 6]], f + omega * (balance - f))
    return Case((n, n), (32, 4), [np.zeros_like(now), now, solid.view("u1"), np.int32(n), omega], near(expected, 1e-13))


def seismic(n: int, random: np.random.Generator) -> Case:
    depth, inner = n // 3, np.s_[4:-4, 4:-4, 4:-4]
    before, now, speeds = random.random((3, depth + 8, n + 8, n + 8), np.float32)
    weights = np.float32([-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560])
    laplacian = sum(weights[abs(k)] * np.roll(now.astype(float), k, axis) for k in range(-4, 5) for axis in range(3))
    expected = before.astype(float)
    expected[inner] = (2 * now - expected + speeds * laplacian)[inner]
    return Case((n, n), (16, 16), [before, now, speeds, weights, *np.int32([n, n, depth])], within(expected, 1e-5))


def ising(n: int, random: np.random.Generator) -> Case:
    black, white = random.choice(np.int8([-1, 1]), (2, n, n), p=[0.2, 0.8])
    chances, sweep, seed = np.exp(-0.44 * 4 * np.arange(3)).astype("f4"), 17, 2024
    a, b = np.arange(n * n, dtype="u8").reshape(n, n), sweep
    for k in range(10):
        high, low = np.divmod(a * 0xD256D193, 1 << 32)
        a, b = high ^ (seed + k * 0x9E3779B9) % (1 << 32) ^ b, low
    beside = np.where(np.arange(n)[:, None] % 2, np.roll(white, -1, 1), np.roll(white, 1, 1))
    bonds = black * (white + np.roll(white, 1, 0) + np.roll(white, -1, 0) + beside)
    flips = (a >> 8) / 2**24 < chances[bonds.clip(0) // 2]
    args = [black, white, chances, np.int32(n), np.int32(n), np.uint32(sweep), np.uint32(seed)]
    return Case((n, n), (32, 8), args, equals(np.where(flips, -black, black)))


def ray_march(n: int, random: np.random.Generator) -> Case:
    side, centre, step = 32, 15.5, np.float32(1)
    # A ball of cloud in clear air. Rounding may give a ray one more sample at the edge, where that adds nothing.
    ball = (1 - np.linalg.norm(np.indices((side,) * 3) - centre, axis=0) / 15).clip(0)
    volume = (255 * ball * random.uniform(0.6, 1, ball.shape)).astype("u1")
    v, u = (np.indices((n, n)) + 0.5) / n - 0.5
    colour, light = np.zeros((n, n)), np.ones((n, n))
    for k in range(2 * side):
        z = k * step / np.sqrt(u * u + v * v + 1)
        cells, parts = np.divmod(np.clip([z, centre + v * (z + centre), centre + u * (z + centre)], 0, side - 1.001), 1)
        corners = np.indices((2, 2, 2)).reshape(3, 8, 1, 1)
        shares = np.where(corners, parts[:, None], 1 - parts[:, None]).prod(axis=0)
        density = (shares * volume[*(cells.astype(int)[:, None] + corners)]).sum(axis=0) / 255 * (light > 0.01)
        colour, light = colour + light * density**3, light * (1 - density**2)
    # It may also stop a ray one sample sooner or later, with a hundredth of the light left.
    return Case((n, n), (8, 8), [np.zeros((n, n), "f4"), volume, *np.int32([side, n]), step], within(colour, 3e-3))


BENCHMARKS = [
    Benchmark(lattice_boltzmann, 160, 32),
    Benchmark(seismic, 48, 16),
    Benchmark(ising, 320, 32),
    Benchmark(ray_march, 80, 16),
]
