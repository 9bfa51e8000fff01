"""The steps of dense, banded and sparse linear solvers."""

import numpy as np

from benchmarks.cases.case import Benchmark, Case, within


def cholesky(n: int, random: np.random.Generator) -> Case:
    roots = random.standard_normal((n, 16, 16))
    matrices = roots @ roots.mT + 16 * np.eye(16)
    return Case((16, n), (16, 4), [np.zeros_like(matrices), matrices], within(np.linalg.cholesky(matrices), 1e-12))


def tridiagonal(n: int, random: np.random.Generator) -> Case:
    lower, upper, x = random.uniform(-1, 1, (3, n, 128)).astype("f4")
    diagonal = 2.5 + random.random((n, 128), np.float32)
    lower[:, 0] = upper[:, -1] = 0
    right = lower * np.roll(x, 1, axis=1) + diagonal * x + upper * np.roll(x, -1, axis=1)
    return Case((x.size,), (128,), [np.zeros_like(x), lower, diagonal, upper, right], within(x, 1e-5))


def block_residual(n: int, random: np.random.Generator) -> Case:
    lengths = random.integers(7, 28, n)
    starts, rows = np.append(0, lengths.cumsum()).astype("i4"), np.repeat(np.arange(n), lengths)
    columns = ((rows + random.integers(-200, 200, len(rows))) % n).astype("i4")
    blocks, (x, b) = random.random((len(rows), 3, 3), np.float32), random.uniform(-1, 1, (2, n, 3)).astype("f4")
    products = np.add.reduceat(np.einsum("kji,kj->ki", blocks.astype(float), x[columns]), starts[:-1])
    return Case((8 * n,), (128,), [np.zeros_like(b), starts, columns, blocks, x, b], within(b - products, 1e-5))


BENCHMARKS = [
    Benchmark(cholesky, 560, 8),
    Benchmark(tridiagonal, 240, 2),
    Benchmark(block_residual, 8192, 32),
]
