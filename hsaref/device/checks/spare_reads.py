"""Racing reads whose values may go unused.

Where a tensor has fewer elements than the workgroup has lanes, Triton has several waves load each element, and only one
of them store it back. The spare loads race with that store, and don't matter. So when waves of one workgroup have read
a cell by the same instruction, and one then writes it, the verdict waits for what the others go on to write.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hsaref.device.checks.wave_order import Numbers
from hsaref.device.memory import Region
from hsaref.records.report import Report


class _Suspect(NamedTuple):
    # A write here shows that the value was needed. None is all of global memory.
    region: Region | None
    # The time of each wave's last such read, or 0.
    read_at: Numbers
    make_report: Callable[[], Report]


class SpareReads:
    def __init__(self, waves: int) -> None:
        self._waves = waves
        self._wrote_at: dict[Region | None, Numbers] = {}
        self._suspects: dict[object, _Suspect] = {}

    def wrote(self, region: Region, waves: Numbers, time: int) -> None:
        for where in (region, None):
            if where not in self._wrote_at:
                self._wrote_at[where] = np.zeros(self._waves, np.int32)
            self._wrote_at[where][waves] = time

    def suspect(
        self, key: object, region: Region | None, waves: Numbers, times: Numbers, make_report: Callable[[], Report]
    ) -> None:
        if key not in self._suspects:
            self._suspects[key] = _Suspect(region, np.zeros(self._waves, np.int32), make_report)
        self._suspects[key].read_at[waves] = times

    def needed(self) -> Iterator[tuple[object, Callable[[], Report]]]:
        for key, (region, read_at, make_report) in self._suspects.items():
            if ((read_at > 0) & (self._wrote_at[region] > read_at)).any():
                yield key, make_report
