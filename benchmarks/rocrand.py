"""Times kernels of AMD's rocRAND, through its own HIP and ROCr, beside sgemm. Run it on the virtual GPU:

hsaref exec --target gfx90a -- python -m benchmarks.rocrand
"""

import ctypes
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_double, c_float, c_size_t, c_void_p
from unittest import mock

import click
import numpy as np

from benchmarks.cases import BENCHMARKS
from benchmarks.run import Timing, report, simulate
from hsaref.device.engine.grid import Grid

GENERATORS = {"xorwow": 401, "mrg32k3a": 402, "mtgp32": 403, "philox": 404, "sobol32": 501}
# The type of the numbers, the function's last arguments, and the mean and variance that they should have.
DISTRIBUTIONS = {
    "uniform": ("f4", (), 1 / 2, 1 / 12),
    "normal": ("f4", (c_float(0), c_float(1)), 0, 1),
    "normal_double": ("f8", (c_double(0), c_double(1)), 0, 1),
}
DEVICE_TO_HOST = 2


def call(library: ctypes.CDLL, function: str, *arguments: object) -> None:
    if status := getattr(library, function)(*arguments):
        raise click.ClickException(f"{function} failed with status {status}; is this running under `hsaref exec`?")


@contextmanager
def counting() -> Iterator[list[int]]:
    """The wave-instructions of each dispatch that ends meanwhile. HIP has no way to ask for them."""
    counts, run = [], Grid.run

    def counted(grid: Grid, until: float) -> bool:
        if has_ended := run(grid, until):
            counts.append(grid.instructions)
        return has_ended

    with mock.patch.object(Grid, "run", counted):
        yield counts


def generate(hip: ctypes.CDLL, rocrand: ctypes.CDLL, generator: c_void_p, name: str, count: int, runs: int) -> Timing:
    """The least CPU time of a call and its wait, in all threads. The first call also sets the generator up."""
    dtype, parameters, mean, variance = DISTRIBUTIONS[name]
    numbers, device, times = np.empty(count, dtype), c_void_p(), []
    call(hip, "hipMalloc", byref(device), c_size_t(numbers.nbytes))
    for _ in range(1 + runs):
        with counting() as counts:
            start = time.process_time()
            call(rocrand, f"rocrand_generate_{name}", generator, device, c_size_t(count), *parameters)
            call(hip, "hipDeviceSynchronize")
            times.append(time.process_time() - start)
    call(hip, "hipMemcpy", c_void_p(numbers.ctypes.data), device, c_size_t(numbers.nbytes), DEVICE_TO_HOST)
    call(hip, "hipFree", device)
    # Five standard errors of a normal sample's mean and variance. Those of a uniform one are no larger.
    standard, margin = (numbers - mean) / variance**0.5, 5 / count**0.5
    right = abs(standard.mean()) < margin and abs(standard.var() - 1) < margin * 2**0.5
    return Timing(min(times[1:]), bool(right), sum(counts))


@click.command(help=__doc__)
@click.argument("generators", nargs=-1, type=click.Choice(list(GENERATORS)))
@click.option("--small", is_flag=True, help="Use tiny sizes, to check the results quickly.")
@click.option("--runs", default=2, type=click.IntRange(1), show_default=True, help="Our time is the best of these.")
def main(generators: tuple[str, ...], small: bool, runs: int) -> None:
    hip, rocrand = ctypes.CDLL("libamdhip64.so.5"), ctypes.CDLL("librocrand.so.1")
    timings = []
    for name in generators or GENERATORS:
        generator = c_void_p()
        call(rocrand, "rocrand_create_generator", byref(generator), GENERATORS[name])
        for distribution in DISTRIBUTIONS:
            timings.append(generate(hip, rocrand, generator, distribution, 1 << (12 if small else 20), runs))
            report(f"{name} {distribution}", timings[-1])
        call(rocrand, "rocrand_destroy_generator", generator)
    size = BENCHMARKS["sgemm"].small_size if small else BENCHMARKS["sgemm"].full_size
    report(f"sgemm {size}", simulate("sgemm", size, 1 + runs, "gfx90a"))
    sys.exit(not all(timing.right for timing in timings))


if __name__ == "__main__":
    main()
