"""What a driver never learns: the exact size of each allocation, and which code object is where.

ROCr tells these to a tool, by letting its OnLoad function wrap any function of the API.
"""

from __future__ import annotations

import ctypes
import functools
import time
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_int, c_int64, c_uint64, c_void_p
from typing import TYPE_CHECKING, Any

from hsaref.abi import rocr
from hsaref.abi.enums import PoolFlag
from hsaref.abi.rocr import LoadedInfo
from hsaref.abi.signal import AmdSignal, Condition
from hsaref.abi.status import Status
from hsaref.device.memory import SCALAR_SLACK
from hsaref.device.observer import CodeLoad
from hsaref.errors import Error
from hsaref.kfd.hooks import c_function, callback, libc, redirect
from hsaref.kfd.settings import TOOL_LIBRARY
from hsaref.rocr.library import Rocr

if TYPE_CHECKING:
    from hsaref.kfd.driver import Driver


class Tool:
    def __init__(self, driver: Driver, api: Rocr) -> None:
        self._driver = driver
        self.api = api
        self._dlsym = c_function("dlsym", c_void_p, c_void_p, c_char_p)
        self._dladdr = c_function("dladdr", c_int, c_void_p, c_void_p)
        self._own_handle = ctypes.CDLL(TOOL_LIBRARY)._handle
        self._on_load = callback(self._wrap_api, c_bool, c_void_p, failure=False)
        self.on_start: Callable[[], None] = lambda: None
        self._originals: dict[str, Callable[..., Any]] = {}
        wrappers: dict[str, Callable[..., Any]] = {
            "hsa_memory_allocate": self._allocate,
            "hsa_amd_memory_pool_allocate": self._allocate,
            "hsa_amd_memory_lock": self._lock,
            "hsa_amd_memory_lock_to_pool": self._lock,
            "hsa_executable_load_agent_code_object": self._load,
            "hsa_signal_wait_relaxed": self._wait,
            "hsa_signal_wait_scacquire": self._wait,
            "hsa_memory_copy": self._spin,
            "hsa_amd_memory_fill": self._spin,
            "hsa_executable_freeze": self._spin,
        }
        self._wrappers = {name: self._as_c(name, wrapper) for name, wrapper in wrappers.items()}

    def replacements(self) -> dict[str, int]:
        return {
            "dlsym": callback(self._find_symbol, c_void_p, c_void_p, c_char_p, failure=None),
            "dladdr": callback(self._find_library, c_int, c_void_p, c_void_p, failure=0),
        }

    def _find_symbol(self, library: int | None, name: bytes) -> int | None:
        if library == self._own_handle and name == b"OnLoad":
            return self._on_load
        # RTLD_DEFAULT includes the caller's own dependencies, and the caller is no longer ROCr.
        return self._dlsym(library, name) or (None if library else self._dlsym(self.api.library._handle, name))

    def _find_library(self, address: int, info: int) -> int:
        """ROCr checks that OnLoad is in the tool's own file."""
        return int(self._dladdr(libc.gnu_get_libc_version if address == self._on_load else address, info))

    def _as_c(self, name: str, wrapper: Callable[..., Any]) -> int:
        return callback(
            lambda *args: wrapper(self._originals[name], *args), *rocr.FUNCTIONS[name], failure=Status.ERROR
        )

    def _wrap_api(self, tables: int) -> bool:
        self.on_start()
        slots = rocr.api_slots(hasattr(self.api.library, rocr.INSERTED_FUNCTION))
        for name, address in self._wrappers.items():
            table, offset = slots[name]
            slot = c_uint64.from_address(tables + rocr.API_TABLES[table]).value + offset
            if (original := c_uint64.from_address(slot).value) != address:
                self._originals[name] = ctypes.CFUNCTYPE(*rocr.FUNCTIONS[name])(original)
                redirect(name, slot, address)
        return True

    def _allocate(self, allocate: Callable[..., int], pool: int, size: int, *rest: int) -> int:
        status = allocate(pool, size, *rest)
        if status == Status.SUCCESS:
            region = self._driver.memory.narrow(c_uint64.from_address(rest[-1]).value, size, "buffer")
            if region is not None and self._is_for_kernargs(pool):
                region.label, region.scalar_slack = "kernarg block", SCALAR_SLACK
            elif region is not None:
                region.origin = self._driver.caller()
            if region is not None:
                self._driver.tell(self._driver.observers.on_allocate, region)
        return status

    def _lock(self, lock: Callable[..., int], address: int | None, size: int, *rest: int) -> int:
        with self._driver.memory.pinning(address or 0, size):
            return lock(address, size, *rest)

    def _is_for_kernargs(self, pool: int) -> bool:
        """To ROCr, a region and a pool are the same thing."""
        flags = ctypes.c_uint32()
        self.api.hsa_amd_memory_pool_get_info(pool, rocr.PoolInfo.GLOBAL_FLAGS, ctypes.byref(flags))
        return bool(flags.value & PoolFlag.KERNARG_INIT)

    def _load(self, load: Callable[..., int], *arguments: Any) -> int:
        from hsaref.codeobject import CodeObject

        *inputs, output = arguments
        loaded = c_uint64.from_address(output) if output else c_uint64()
        status = load(*inputs, ctypes.addressof(loaded))
        if status != Status.SUCCESS:
            return status
        info = functools.partial(self.api.loaded_info, loaded.value)
        region = self._driver.memory.narrow(info(LoadedInfo.LOAD_BASE), info(LoadedInfo.LOAD_SIZE), "code object")
        if region is not None:
            region.scalar_slack, region.load_base = SCALAR_SLACK, info(LoadedInfo.LOAD_DELTA, c_int64)
            # A copy, as the program may free the original once the reader is gone.
            start = info(LoadedInfo.CODE_OBJECT_STORAGE_MEMORY_BASE)
            data = ctypes.string_at(start, info(LoadedInfo.CODE_OBJECT_STORAGE_MEMORY_SIZE))
            try:
                region.code_object = CodeObject(data)
            except Error:  # ROCr is the judge of what loads. Reports will just lack the names.
                region.code_object = None
            else:
                self._driver.tell(self._driver.observers.on_load, CodeLoad(region.code_object, region.load_base))
        return status

    def _wait(self, wait: Callable[..., int], signal: int, condition: int, value: int, timeout: int, _: int) -> int:
        """Sleep where the program would spin: the GPU needs the processor, and the GIL if the caller holds it."""
        self._driver.device.nudge()
        if not signal or condition > max(Condition) or AmdSignal.from_address(signal).event_mailbox_ptr:
            return wait(signal, condition, value, timeout, rocr.WAIT_STATE_BLOCKED)
        # A signal with no event, as most of HIP's are, is one that ROCr would spin on whatever it is told.
        # The timeout counts ticks of the system's clock, which our driver says are nanoseconds.
        deadline = time.monotonic() + timeout / 10**9
        with self._driver.events.watching(signal) as nap:
            while True:
                seen: int = self.api.hsa_signal_load_scacquire(signal)
                if Condition(condition).holds(seen, value) or (left := deadline - time.monotonic()) <= 0:
                    return seen
                nap(left)

    def _spin(self, function: Callable[..., int], *arguments: Any) -> int:
        """These spin inside ROCr until its own kernels end. A call through ctypes lets go of the GIL for that."""
        self._driver.device.nudge()
        return function(*arguments)
