"""Racing reads whose values go unused.

Where a tensor has fewer elements than the workgroup has lanes, Triton has several waves load each element, and only one
of them store it back. The spare loads race with that store, and don't matter. So when a read races with a write in the
same workgroup, the verdict waits until it is known which stores the reading wave has made.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from hsaref.device.checks.value_flow import ValueFlow
from hsaref.device.checks.wave_order import Numbers
from hsaref.records.report import Report


class _Suspects(NamedTuple):
    flow: ValueFlow
    waves: Numbers
    times: Numbers
    # Given a place in `waves`.
    make_report: Callable[[int], Report]


class SpareReads:
    """For the waves of some workgroups that are on the GPU together."""

    def __init__(self, first_wave: int, waves: int) -> None:
        self._first_wave, self._waves = first_wave, waves
        # By the PC of each store or atomic: when each wave last wrote anything with it, or 0.
        self._wrote_at: dict[int, Numbers] = {}
        self._suspects: dict[object, list[_Suspects]] = {}
        self._is_suspected: dict[object, Numbers] = {}

    def wrote(self, pc: int, waves: Numbers, time: int) -> None:
        if pc not in self._wrote_at:
            self._wrote_at[pc] = np.zeros(self._waves, np.int32)
        self._wrote_at[pc][waves - self._first_wave] = time

    def unsuspected(self, key: object, waves: Numbers) -> Numbers:
        """A place in `waves` for each wave that is not yet suspected of that race."""
        if key not in self._is_suspected:
            self._is_suspected[key] = np.zeros(self._waves, bool)
        (places,) = (~self._is_suspected[key][waves - self._first_wave]).nonzero()
        return places[np.unique(waves[places], return_index=True)[1]]  # type: ignore[no-any-return]

    def suspect(
        self, key: object, flow: ValueFlow, waves: Numbers, times: Numbers, make_report: Callable[[int], Report]
    ) -> None:
        """The waves have read at those times, or later."""
        self._is_suspected[key][waves - self._first_wave] = True
        self._suspects.setdefault(key, []).append(_Suspects(flow, waves - self._first_wave, times, make_report))

    def used(self) -> Iterator[tuple[object, Callable[[], Report]]]:
        """Once the waves have ended: each race in which one of them has written something that its read may affect."""
        for key, groups in self._suspects.items():
            for flow, waves, times, make_report in groups:
                is_used = np.zeros(len(waves), bool)
                for pc, wrote_at in self._wrote_at.items():
                    if flow.spreads or pc in flow.writes:
                        is_used |= wrote_at[waves] > times
                if is_used.any():
                    yield key, partial(make_report, int(is_used.argmax()))
                    break
