"""The inside of `hsaref exec`. preload.c calls this in the program's own process, when that opens /dev/kfd."""

from __future__ import annotations

import atexit
import ctypes
import fcntl
import json
import os
import signal
import sys
from contextlib import suppress
from typing import Any

from hsaref.codeobject import Target, code_objects
from hsaref.errors import Error
from hsaref.kfd import hooks, installation, machine, messages
from hsaref.kfd.callers import NativeCaller
from hsaref.records.report import Report
from hsaref.rocr import library
from hsaref.tools.timeline import Timeline
from hsaref.tools.trace_file import TraceFile

CANNOT_RUN = 125
_LAST_SECONDS = 5
# HIP's own kernel for setting up the heap has a race, about which a program can do nothing.
_NOT_THE_PROGRAMS = [("global-race", "__amd_rocclr_initHeap")]
# ROCr's and HIP's threads call the driver while kernels run, and each waits this long for the GIL.
_SWITCH_INTERVAL = 2e-4


def _shared(name: str) -> ctypes.c_int:
    return ctypes.c_int.in_dll(hooks.libc, f"hsaref_{name}")


def open_driver(options: str) -> None:
    embedded = bool(_shared("embedded").value)
    if embedded and installation.driver is None:
        sys.setswitchinterval(_SWITCH_INTERVAL)
        # Merely importing `signal` has taken Ctrl-C from the program.
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        for api in library.in_process():
            if api.path not in installation.tools:
                _attach(api, embedded, **json.loads(options))
    except Error as error:
        print(f"hsaref: {error}", file=sys.stderr, flush=True)
        os._exit(CANNOT_RUN)
    # A program may look for the driver before it loads ROCr.
    driver = installation.driver
    _shared("descriptor").value = driver.open() if driver else os.open(os.devnull, os.O_RDWR)


def _attach(api: library.Rocr, embedded: bool, target: str | None, trace: str | None, **options: Any) -> None:
    options["suppress"] = [*options["suppress"], *_NOT_THE_PROGRAMS]
    chosen = machine.target_for(api.path, target, [] if target else _built_for())
    # As on an Instinct card, the host can address all of the GPU's memory.
    described = machine.describe(chosen, host_visible_memory=True, **options)
    driver = installation.attach(api, described, starting=True, embedded=embedded)
    if len(installation.tools) > 1:
        return
    driver.on_fault = _fail_at_exit
    said: set[object] = set()

    def on_finding(report: Report) -> None:
        # An instruction is the same one wherever its code object is loaded, and whatever it races with.
        place = report.place
        where = report.cause if place is None else (place.function, place.offset) if place.function else place.pc
        if (mistake := (report.kind, report.kernel, where)) not in said:
            said.add(mistake)
            _fail_at_exit()
            messages.say_finding(str(report))

    driver.findings.on_report = on_finding

    if trace:
        # A program's child processes write to the same file.
        file = TraceFile(trace, lock=lambda opened: fcntl.flock(opened, fcntl.LOCK_EX))
        driver.change_observers(lambda observers: observers.add(Timeline(file, eager=True)))

    def finish() -> None:
        # A real GPU would long since have run the kernels that the program did not wait for, and faulted.
        driver.device.drain(_LAST_SECONDS)

    if embedded:
        driver.caller = NativeCaller
        ctypes.c_void_p.in_dll(hooks.libc, "hsaref_at_exit").value = hooks.callback(finish, None, failure=None)
    else:
        atexit.register(finish)


def _fail_at_exit() -> None:
    _shared("faulted").value = 1


def _built_for() -> list[Target]:
    with suppress(Error):
        return [code.target for code in code_objects(os.readlink("/proc/self/exe"))]
    return []
