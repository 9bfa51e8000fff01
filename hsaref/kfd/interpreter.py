"""Sharing an interpreter with a Python program: the driver needs its GIL, and must outlast its finalizers."""

from __future__ import annotations

import atexit
import ctypes
import functools
import gc
import sys
import time
from collections.abc import Collection
from ctypes import c_int, c_void_p
from typing import TYPE_CHECKING

from hsaref.kfd import destructors, hooks
from hsaref.kfd.hooks import c_function, callback, libc, replace_imports
from hsaref.rocr import library

if TYPE_CHECKING:
    from hsaref.kfd.driver import Driver
    from hsaref.kfd.tool import Tool

_YIELD_SECONDS = 50e-6
_TRIES_TO_LEAVE, _TIME_TO_LEAVE = 400, 0.005


def release_gil_in_waits(api: library.Rocr) -> None:
    """An extension module may call HIP with the GIL held. HIP then waits for threads that need the driver."""
    _replace_in_runtimes(api, _waits())


def sleep_in_yields(api: library.Rocr) -> None:
    """For a native program, whose threads never hold the GIL and so need not enter Python for this."""
    _replace_in_runtimes(api, {"sched_yield": hooks.address_of_function(libc.hsaref_yield)})


def _replace_in_runtimes(api: library.Rocr, replacements: dict[str, int]) -> None:
    for loaded in (api.library, *map(ctypes.CDLL, library.loaded_paths("libamdhip64"))):
        replace_imports(loaded, replacements)


@functools.cache
def _waits() -> dict[str, int]:
    def yield_() -> int:
        time.sleep(_YIELD_SECONDS)
        return 0

    signature = c_int, c_void_p, c_void_p
    blocking = "sem_wait", "sem_timedwait", "nanosleep", "pthread_join"
    waits = {name: callback(c_function(name, *signature), *signature) for name in blocking}
    return waits | {"sched_yield": callback(yield_, c_int)}


def prepare_for_exit(driver: Driver, tools: Collection[Tool]) -> None:
    # atexit drops its arguments when it has run all its functions, which may still use the GPU.
    atexit.register(id, _Ending(driver, tools))


class _Ending:
    """Python is about to kill each thread that enters it, and ROCr's threads do. This matters if ROCr is running."""

    def __init__(self, driver: Driver, tools: Collection[Tool]) -> None:
        self._driver = driver
        self._tools = tools

    def __del__(self) -> None:
        if not any(tool.api.is_running() for tool in self._tools):
            return
        _drop_modules()
        self._driver.device.stop()
        # From here on ROCr does without us: each request succeeds, and each wait is over at once.
        hooks.withdraw(pretend={"ioctl", "hsa_signal_wait_relaxed", "hsa_signal_wait_scacquire"})
        for _ in range(_TRIES_TO_LEAVE):
            self._driver.events.wake_all()
            time.sleep(_TIME_TO_LEAVE)
            if not hooks.busy_threads():
                break
        # HIP's destructors would wait for a GPU that has gone, so the process ends before they run.
        # exit() calls these before all others, the last one first, and on_exit passes the status.
        c_function("on_exit", c_int, c_void_p, c_void_p)(libc._exit, None)
        for function in (libc.fflush, *destructors.of_bystanders()):
            c_function("__cxa_atexit", c_int, c_void_p, c_void_p, c_void_p)(function, None, None)


def _drop_modules() -> None:
    """Python's own next step, but while the GPU still works, as finalizers such as a memory pool's will use it."""
    needed = {"hsaref", "numpy", "attr", "attrs", *sys.stdlib_module_names}
    for name in [name for name in sys.modules if name.partition(".")[0] not in needed]:
        del sys.modules[name]
    gc.collect()
