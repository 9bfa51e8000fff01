"""Putting the virtual driver beneath the ROCr of this process."""

from __future__ import annotations

import ctypes
from functools import partial

from hsaref.errors import Error
from hsaref.kfd import hooks, interpreter
from hsaref.kfd.driver import Driver
from hsaref.kfd.machine import Machine
from hsaref.kfd.system import System
from hsaref.kfd.tool import Tool
from hsaref.rocr import library

driver: Driver | None = None
# By the path of the ROCr that each is in.
tools: dict[str, Tool] = {}


def attach(api: library.Rocr, machine: Machine, *, starting: bool = False, embedded: bool = False) -> Driver:
    """The process's driver, made to describe that machine and to serve that ROCr, which may be `starting` now.

    An `embedded` interpreter is the driver's alone, and is never finalized.
    """
    global driver
    if (driver is None or driver.machine != machine) and not starting and api.is_running():
        now = f"{driver.machine.gpus} simulated {driver.machine.target}" if driver else "the real driver"
        raise Error(f"ROCr has already started on {now}: close every hw runtime first, or use a new process")
    if driver is None:
        library.libatomic()  # if it is missing, say so now
        library.simulator = driver = Driver(machine)
        if not embedded:
            hooks.hold_interrupts_in_callbacks()
            interpreter.prepare_for_exit(driver, tools.values())
    elif driver.machine != machine:
        driver.configure(machine)

    if api.path not in tools:
        tools[api.path] = tool = Tool(driver, api)
        tool.on_start = partial(interpreter.sleep_in_yields if embedded else interpreter.release_gil_in_waits, api)
        replacements = System(driver).replacements()
        hooks.replace_imports(api.library, replacements | tool.replacements())
        # The part of ROCr that talks to the driver may be a library of its own.
        if hasattr(api.library, "hsaKmtOpenKFD"):
            thunk = library.path_of(api.library.hsaKmtOpenKFD)
            if thunk != library.path_of(api.library.hsa_init):
                hooks.replace_imports(ctypes.CDLL(thunk), replacements)
    return driver
