"""What a process holds on to as it does the same thing again and again. Linux only."""

import gc
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import hsaref
from benchmarks.stress.common import Broken, code, open_runtime
from hsaref.device.scheduler import LINGER


class Usage(NamedTuple):
    kibibytes: int
    objects: int
    mappings: int
    threads: int
    descriptors: int


def usage() -> Usage:
    time.sleep(1.5 * LINGER)  # for the device's thread to leave
    gc.collect()
    process = Path("/proc/self")
    resident = int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    mappings = len((process / "maps").read_text().splitlines())
    threads, descriptors = (len(os.listdir(process / folder)) for folder in ("task", "fd"))
    return Usage(resident >> 10, len(gc.get_objects()), mappings, threads, descriptors)


def _usage_by_quarter(cycle: Callable[[], None], count: int) -> list[Usage]:
    found = []
    for _ in range(4):
        for _ in range(count // 4):
            cycle()
        found.append(usage())
    return found


def _use(gpu: hsaref.Agent, queue: hsaref.Queue) -> None:
    with gpu.load(bytes(code())) as executable, gpu.zeros(64, "i4") as x:
        queue.dispatch(executable.kernel("increment"), 64, 64, [x]).wait()
        if not (x.numpy() == 1).all():
            raise Broken(f"the kernel gave {x.numpy()}")


def load_and_unload(backend: str, count: int, checks: str = "default") -> list[Usage]:
    with open_runtime(backend, checks=checks, timeout=60) as runtime:
        gpu = runtime.gpus[0]
        with gpu.create_queue() as queue:
            return _usage_by_quarter(lambda: _use(gpu, queue), count)


def open_and_close(backend: str, count: int, checks: str = "default") -> list[Usage]:
    def cycle() -> None:
        with open_runtime(backend, checks=checks, timeout=60) as runtime, runtime.gpus[0].create_queue() as queue:
            _use(runtime.gpus[0], queue)

    return _usage_by_quarter(cycle, count)
