"""Forces on particles, their motion, and their cells in a grid."""

import numpy as np

from benchmarks.cases.case import Array, Benchmark, Case, near


def gravity(n: int, random: np.random.Generator) -> Case:
    points, masses = random.random((n, 4), np.float32), random.random((32, 4), np.float32)
    squares = ((points[:, None, :3].astype(float) - masses[:, :3]) ** 2).sum(axis=2)
    expected = (masses[:, 3] / np.sqrt(squares + 0.01)).sum(axis=1)
    return Case((n,), (256,), [np.zeros(n, "f4"), points, masses, np.uint32(len(masses))], near(expected, 1e-5))


def orbit(n: int, random: np.random.Generator) -> Case:
    dt, steps = np.float64(0.01), 32
    places, speeds = 1 + random.random((n, 2)), random.random((n, 2)) - 0.5
    place, speed = places, speeds
    for _ in range(steps):
        place = place + speed * dt / 2
        speed = speed - place * dt / np.linalg.norm(place, axis=1, keepdims=True) ** 3
        place = place + speed * dt / 2
    return Case((n,), (256,), [places, speeds, dt, np.uint32(steps)], near(place, 1e-13))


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


def deposit(n: int, random: np.random.Generator) -> Case:
    cells = n // 16
    places, charges = random.uniform(0, cells - 1.5, n).astype("f4"), 1 + random.random(n, np.float32)
    left = places.astype(int)
    fractions = places - left
    expected = np.bincount(left, charges * (1 - fractions), cells) + np.bincount(left + 1, charges * fractions, cells)
    is_right = near(expected, 1e-5)
    return Case((n,), (256,), [np.zeros(cells, "u4"), places, charges], lambda bits: is_right(bits.view("f4")))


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


BENCHMARKS = [
    Benchmark(gravity, 1 << 16, 512),
    Benchmark(orbit, 1 << 15, 256),
    Benchmark(lennard_jones, 57344, 256),
    Benchmark(deposit, 917504, 1024),
    Benchmark(cell_lists, 917504, 1024),
]
