"""Oclgrind and PoCL, through PyOpenCL. They run the OpenCL source, not the machine code.

Each measurement has a process of its own, since both read their settings from the environment when they start.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import cases

# What each one's command starts with, and a word in its platform's name.
PEERS = {
    "oclgrind": (["oclgrind", "--num-threads", "1"], "Oclgrind"),
    "oclgrind-races": (["oclgrind", "--num-threads", "1", "--data-races"], "Oclgrind"),
    "pocl": ([], "Portable"),
}
_SETTINGS = {"POCL_MAX_PTHREAD_COUNT": "1", "PYOPENCL_NO_CACHE": "1"}


class PeerError(Exception):
    """A peer is missing, or failed."""


def measure(peer: str, job: str, *arguments: str | int) -> Any:
    """What one of the jobs below returns on a peer."""
    launcher, platform = PEERS[peer]
    if launcher and not shutil.which(launcher[0]):
        raise PeerError(f"{launcher[0]} is not installed")
    command = [*launcher, sys.executable, "-m", "benchmarks.peers", json.dumps([platform, job, arguments])]
    result = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | _SETTINGS, cwd=Path(__file__).parents[1]
    )
    if result.returncode:
        raise PeerError(f"{peer} failed:\n{result.stderr[-2000:]}")
    return json.loads(result.stdout)


class _Device:
    def __init__(self, platform: str, name: str, size: int) -> None:
        import pyopencl as cl

        self.cl = cl
        matching = [each for each in cl.get_platforms() if platform in each.name]
        if not matching:
            sys.exit(f"no OpenCL platform is called {platform}")
        context = cl.Context(matching[0].get_devices()[:1])
        self.queue = cl.CommandQueue(context)
        header = (cases.KERNELS / "portable.h").read_text()
        source = (cases.KERNELS / f"{name}.cl").read_text().replace('#include "portable.h"', header)
        self.kernel = cl.Kernel(cl.Program(context, source).build(), name)
        self.case = cases.make(name, size)
        self.args = [
            cl.Buffer(context, cl.mem_flags.READ_WRITE, arg.nbytes) if arg.ndim else arg for arg in self.case.args
        ]
        self.reset()

    def reset(self) -> None:
        for buffer, array in zip(self.args, self.case.args, strict=True):
            if array.ndim:
                self.cl.enqueue_copy(self.queue, buffer, array)

    def launch(self) -> Any:
        return self.kernel(self.queue, self.case.grid, self.case.workgroup, *self.args)


def kernel_time(platform: str, name: str, size: int, runs: int) -> tuple[float, bool]:
    """The least CPU time of a dispatch, and whether the result was right."""
    device, times = _Device(platform, name, size), []
    for _ in range(runs):
        device.reset()
        start = time.process_time()
        device.launch().wait()
        times.append(time.process_time() - start)
    result = np.empty_like(device.case.args[0])
    device.cl.enqueue_copy(device.queue, result, device.args[0])
    return min(times), bool(device.case.check(result))


def launch_times(platform: str, count: int) -> tuple[float, float]:
    """For one workgroup of saxpy: the CPU time to launch and wait, and the calling thread's time only to launch."""
    device = _Device(platform, "saxpy", 256)
    device.launch().wait()
    start = time.process_time()
    for _ in range(count):
        device.launch().wait()
    round_trip = (time.process_time() - start) / count
    start = time.thread_time()
    for _ in range(count):
        device.launch()
    enqueue = (time.thread_time() - start) / count
    device.queue.finish()
    return round_trip, enqueue


if __name__ == "__main__":
    platform, job, arguments = json.loads(sys.argv[1])
    print(json.dumps(globals()[job](platform, *arguments)))
