"""The cost of small work, which is most of any test suite, and how costs grow with scale."""

import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

import click
import numpy as np
from rich.console import Console
from rich.table import Column, Table

import hsaref
from benchmarks import cases, peers
from hsaref import kfd


class Figure(NamedTuple):
    """Two measurements of one run, to be read as a ratio."""

    name: str
    value: float
    baseline_name: str
    baseline: float
    unit: str = "us"


def microseconds(action: Callable[[], object], count: int, rounds: int = 5) -> float:
    """CPU time for each call, in the best of several rounds."""
    times = []
    for _ in range(rounds):
        start = time.process_time()
        for _ in range(count):
            action()
        times.append(time.process_time() - start)
    return min(times) / count * 1e6


class Saxpy:
    """A runtime with saxpy ready to launch."""

    def __init__(self, runtime: hsaref.Runtime, size: int = 256) -> None:
        self.gpu = gpu = runtime.gpus[0]
        self.code = hsaref.compile(cases.KERNELS / "saxpy.cl", target=gpu.target, code_object_version=4)
        self.kernel = gpu.load(self.code).kernel("saxpy")
        self.queue = gpu.create_queue()
        self.size = size
        self.launches = 0
        self.args = [gpu.zeros(size, "f4"), gpu.to_device(np.ones(size, "f4")), 1.0, size]

    def launch(self, after: tuple[hsaref.Signal, ...] = ()) -> hsaref.Dispatch:
        self.launches += 1
        return self.queue.dispatch(self.kernel, self.size, 256, self.args, after=after)

    def run(self) -> None:
        self.launch().wait()

    def check(self) -> None:
        if not (np.asarray(self.args[0]) == self.launches).all():
            raise click.ClickException("saxpy gave a wrong result")


def small_dispatches(count: int, pocl: float | None) -> Iterator[Figure]:
    with hsaref.open("sim") as runtime:
        saxpy = Saxpy(runtime)
        saxpy.run()
        warm = microseconds(saxpy.run, count)
        if pocl is not None:
            yield Figure("warm dispatch and wait", warm, "PyOpenCL on PoCL", pocl)
        saxpy.kernel = saxpy.gpu.load(saxpy.code).kernel("saxpy")
        yield Figure("a kernel's first dispatch", microseconds(saxpy.run, 1, 1), "a warm one", warm)
        saxpy.check()


def hw_dispatches(count: int, pocl: float) -> Iterator[Figure]:
    """Only the calling thread's time to pack, write and ring: a barrier keeps the GPU from starting."""
    with hsaref.open("hw") as runtime:
        saxpy, times = Saxpy(runtime), []
        count = min(count, saxpy.queue.size // 2)
        for _ in range(3):
            gate = runtime.create_signal(1)
            last = saxpy.launch(after=(gate,))
            start = time.thread_time()
            for _ in range(count):
                last = saxpy.launch()
            times.append(time.thread_time() - start)
            gate.store(0)
            last.wait()
            saxpy.queue.wait_idle()
        saxpy.check()
    yield Figure("hw: pack, write and ring", min(times) / count * 1e6, "PyOpenCL's enqueue on PoCL", pocl)


def start_up(rounds: int) -> Iterator[Figure]:
    """Both with their bytecode cached, as pip leaves a package. A checkout may have none, and be compiled each time."""

    def milliseconds(statements: str) -> float:
        program = f"import time; start = time.thread_time(); {statements}; print(time.thread_time() - start)"
        return float(subprocess.check_output([sys.executable, "-c", program], env=environment)) * 1e3

    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        programs = "import hsaref; hsaref.open('sim')", "import numpy"
        times = [[milliseconds(program) for program in programs] for _ in range(1 + rounds)]
    ours, numpys = map(min, zip(*times[1:], strict=True))
    yield Figure("import hsaref and open", ours, "import numpy", numpys, "ms")


def grid_growth(largest: int) -> Iterator[Figure]:
    def measure(size: int) -> tuple[float, float]:
        with hsaref.open("sim") as runtime:
            saxpy = Saxpy(runtime, size)
            tracemalloc.start()
            saxpy.run()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            nanoseconds = microseconds(saxpy.run, 1, 2) * 1e3 / size
            saxpy.check()
            return nanoseconds, peak / 1e6

    smaller = largest // 16
    (small_time, small_peak), (large_time, large_peak) = measure(smaller), measure(largest)
    yield Figure(f"a work-item in a grid of {largest:,}", large_time, f"of {smaller:,}", small_time, "ns")
    yield Figure(f"engine memory for a grid of {largest:,}", large_peak, f"of {smaller:,}", small_peak, "MB")


def crowding(live: int, count: int) -> Iterator[Figure]:
    """Operations among many live objects, against the same in a runtime that has few."""
    with closing(hsaref.open("sim")) as runtime:  # Its crowd of packets is never meant to run.
        saxpy = Saxpy(runtime)
        gpu, gate = saxpy.gpu, runtime.create_signal(1)
        blocked = gpu.create_queue(gpu.info.queue_max_size)
        packet = hsaref.BarrierAndPacket([gate])
        kinds: list[tuple[str, int, Callable[[], hsaref.Buffer | hsaref.Signal | hsaref.Executable | int]]] = [
            ("buffers", live, lambda: gpu.allocate(64)),
            ("signals", live, lambda: runtime.create_signal(0)),
            ("packets", min(live, blocked.size - 10 * count), lambda: blocked.submit(packet)),
            ("executables", live // 100, lambda: gpu.load(saxpy.code)),
        ]
        saxpy.run()
        for name, number, create in kinds:
            before = microseconds(create, count), microseconds(saxpy.run, count)
            crowd = [create() for _ in range(number)]
            yield Figure(f"one more among {number:,} {name}", microseconds(create, count), "among few", before[0])
            yield Figure(f"dispatch among {number:,} {name}", microseconds(saxpy.run, count), "among few", before[1])
            crowd.clear()
        saxpy.check()


def untouched_buffer() -> Iterator[Figure]:
    def peak_megabytes(size: int) -> float:
        program = (
            f"import hsaref, resource; buffer = hsaref.open('sim').gpus[0].allocate({size}); "
            "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
        )
        peak = int(subprocess.check_output([sys.executable, "-c", program]))
        return peak / (1e6 if sys.platform == "darwin" else 1e3)

    yield Figure(
        "process with an untouched 8 GB buffer", peak_megabytes(8 << 30), "with 64 bytes", peak_megabytes(64), "MB"
    )


@click.command()
@click.option("--small", is_flag=True, help="Use tiny counts, to check that everything works.")
@click.option("--pocl/--no-pocl", default=True, help="Time PyOpenCL on PoCL too (the default).")
@click.option("--hw", is_flag=True, help="Also time the hw backend's dispatch, against PoCL.")
@click.option("--virtual-gpu", is_flag=True, help="The same, with a simulated GPU under the real ROCr.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
def main(small: bool, pocl: bool, hw: bool, virtual_gpu: bool, as_json: bool) -> None:
    """Time small work and growth, in CPU time."""
    count = 5 if small else 200
    try:
        round_trip, enqueue = (
            (1e6 * each for each in peers.measure("pocl", "launch_times", 10 * count)) if pocl else (None, None)
        )
        figures = [
            *small_dispatches(count, round_trip),
            *start_up(1 if small else 7),
            *untouched_buffer(),
            *grid_growth(1 << (14 if small else 26)),
            *crowding(200 if small else 100_000, count),
        ]
        if virtual_gpu:
            kfd.install()
        if hw or virtual_gpu:
            figures += hw_dispatches(count, enqueue or float("nan"))
    except (peers.PeerError, hsaref.Error) as error:
        raise click.ClickException(str(error)) from error

    if as_json:
        click.echo(json.dumps([figure._asdict() for figure in figures]))
        return
    table = Table("what", Column("cost", justify="right"), "against", Column("cost", justify="right"), "ratio")
    for name, value, baseline_name, baseline, unit in figures:
        table.add_row(name, f"{value:,.1f} {unit}", baseline_name, f"{baseline:,.1f} {unit}", f"{value / baseline:.2f}")
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
