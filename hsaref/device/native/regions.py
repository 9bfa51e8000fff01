"""The regions that native code may touch on one GPU. It is told of each when it first comes to an address there."""

from __future__ import annotations

import ctypes
from typing import Any

from hsaref.device.gpu import Gpu
from hsaref.device.memory import Region
from hsaref.device.native.machine import RegionEntry
from hsaref.device.pages import address_of
from hsaref.device.permissions import Use, reach, refusal

# The hints in the records point into a table of this size, whichever GPU they were left by.
MOST_REGIONS = 1024


class RegionTable:
    def __init__(self) -> None:
        self._entries = (RegionEntry * MOST_REGIONS)()
        self.address = ctypes.addressof(self._entries)
        # The entries from this one on have never been used.
        self.count = 0
        self._places: dict[int, int] = {}
        self._free: list[int] = []
        # While native code runs, this keeps the memory of regions that go, since an access may be under way.
        self.departed: list[Region] | None = None

    def admit(self, gpu: Gpu, address: int) -> bool:
        """Enter the region at an address. False if there is none that the GPU may read."""
        region = gpu.memory.find(address)
        if region is None or refusal(gpu, region, Use.READ):
            return False
        if not self._free and self.count == MOST_REGIONS:
            self._forget_start(next(iter(self._places)))
        place = self._places[region.start] = self._free.pop() if self._free else self.count
        self.count = max(self.count, place + 1)
        self._entries[place] = self._entry(gpu, region)
        region.on_change.add(self._forget)
        # Another thread may have freed it, or taken it from this GPU, before it could tell us.
        if gpu.memory.find(address) is not region or refusal(gpu, region, Use.READ):
            self._forget(region)
        return True

    def _entry(self, gpu: Gpu, region: Region) -> Any:
        writable = region.size * (not refusal(gpu, region, Use.WRITE))
        slack = reach(region, Use.SCALAR_READ) - region.start
        host, is_shared = address_of(region.data), region.host_atomics is not None
        return RegionEntry(region.start, host, region.size, writable, slack, is_shared)

    def _forget(self, region: Region) -> None:
        if (departed := self.departed) is not None:
            departed.append(region)
        self._forget_start(region.start)

    def _forget_start(self, start: int) -> None:
        if (place := self._places.pop(start, None)) is not None:
            entry = self._entries[place]
            entry.readable = entry.writable = entry.scalar_readable = 0
            self._free.append(place)
