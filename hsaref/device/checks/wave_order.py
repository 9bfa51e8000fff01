"""Happens-before among the waves of one dispatch.

Vector clocks for a million waves are out of reach. Instead a counter gives each access a time, and each wave keeps the
last time at which it passed a barrier, released and acquired. A release and a later acquire are taken to belong
together whatever their addresses, so some races are missed, but none is made up.
"""

from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hsaref.device.checks.sites import Site, marks_stores
from hsaref.device.events import KernelRun

Numbers: TypeAlias = NDArray[Any]

# A stamp is an access's time, site and wave in one integer. 0 is no access.
WAVE_BITS, SITE_BITS, TIME_BITS = 22, 13, 28
WAVE_MASK = (1 << WAVE_BITS) - 1
TIME_SHIFT = WAVE_BITS + SITE_BITS


class WaveOrder:
    def __init__(self, run: KernelRun) -> None:
        self.per_group = run.waves_per_workgroup
        self.now = 0
        self.sites: list[Site] = []
        self._site_numbers: dict[Site, int] = {}
        self._needs_write_back = marks_stores(run)
        # The device libraries' grid.sync() invalidates the cache before it waits, and not again after.
        self._needs_acquire = not run.hidden_pointer("hidden_multigrid_sync_arg")
        self.waves = min(run.workgroups * self.per_group, WAVE_MASK + 1)
        # Until a wave has read an atomic, only barriers order anything.
        self._has_listened = False
        times = np.zeros((9, self.waves), np.int32)
        self.passed_barrier = times[0]
        # Its last atomic write; its last release fence; and the last such fence that an atomic write has followed.
        self._signalled, self._fenced, self._published = times[1:4]
        # The same for what it knew of the rest of its workgroup. Two are kept by workgroup.
        self._group_signalled, self._fenced_for_group, self._group_published = times[4:7]
        # Its last atomic read; and the last one that an acquire fence has followed.
        self._listened, self._acquired = times[7:9]

    @cached_property
    def _heard(self) -> Numbers:
        """For each wave, the signals of its workgroup's waves as they stood at its last atomic read."""
        return np.zeros((self.waves, self.per_group), np.int32)

    def tick(self) -> int:
        self.now += 1
        return self.now

    def has_room(self, last_wave: int) -> bool:
        return last_wave < self.waves and not self.now >> TIME_BITS and not len(self.sites) + 2 >> SITE_BITS

    def site_number(self, site: Site) -> int:
        if site not in self._site_numbers:
            self._site_numbers[site] = len(self.sites)
            # The second number is for a write that other waves have made too, with the same value.
            self.sites += site, site
        return self._site_numbers[site]

    def stamp(self, site: Site) -> int:
        """For an access now. Add the wave."""
        return self.now << TIME_SHIFT | self.site_number(site) << WAVE_BITS

    @staticmethod
    def site_numbers(stamps: Numbers) -> Numbers:
        return stamps >> WAVE_BITS & (1 << SITE_BITS) - 1

    def barrier(self, waves: Numbers) -> None:
        self.passed_barrier[waves] = self.tick()
        if self._has_listened:
            groups = waves // self.per_group
            groups -= groups.min()
            for times in (self._listened, self._acquired):
                latest = np.zeros(groups.max() + 1, np.int32)
                np.maximum.at(latest, groups, times[waves])
                times[waves] = latest[groups]

    def release(self, waves: Numbers) -> None:
        self._fenced[waves] = self.tick()
        self._fenced_for_group[waves] = self._known_of_group(waves)

    def signal(self, waves: Numbers) -> None:
        # A barrier is all that counts here: a wave that was heard through an atomic has signalled for itself.
        groups, known = waves // self.per_group, self.passed_barrier[waves]
        self._signalled[waves] = self.now
        self._published[waves] = self._fenced[waves]
        np.maximum.at(self._group_signalled, groups, known)
        published = self._fenced_for_group[waves] if self._needs_write_back else self._known_of_group(waves)
        np.maximum.at(self._group_published, groups, published)

    def listen(self, waves: Numbers) -> None:
        self._has_listened = True
        self._listened[waves] = self.now
        neighbours = (waves - waves % self.per_group)[:, np.newaxis] + np.arange(self.per_group)
        self._heard[waves] = self._signalled.take(neighbours, mode="clip")

    def acquire(self, waves: Numbers) -> None:
        self._acquired[waves] = self._listened[waves]

    def _known_of_group(self, waves: Numbers) -> Numbers:
        return np.maximum(self.passed_barrier[waves], self._listened[waves])  # type: ignore[no-any-return]

    def beyond_barriers(self, stamps: Numbers, waves: Numbers) -> Numbers:
        """The places where an earlier access is by another wave, with no barrier between."""
        (places,) = ((stamps & WAVE_MASK != waves) & (stamps != 0)).nonzero()
        if len(places):
            stamps, waves = stamps[places], waves[places]
            before = stamps >> TIME_SHIFT < self.passed_barrier[waves]
            places = places[~(before & ((stamps & WAVE_MASK) // self.per_group == waves // self.per_group))]
        return places  # type: ignore[no-any-return]

    def are_ordered(self, stamps: Numbers, earlier: Site, waves: Numbers, later: Site) -> Numbers:
        """Whether atomics order each earlier access before the one that a wave makes now."""
        if not self._has_listened:
            return np.zeros(len(stamps), bool)
        times, senders = stamps >> TIME_SHIFT, stamps & WAVE_MASK
        groups = senders // self.per_group
        is_near = groups == waves // self.per_group
        # An access may be its own signal: an atomic, or a store that may be one and that the next owner overwrites.
        is_own_signal: Any = earlier.is_marked or (earlier.may_be_atomic_store and later.writes)
        if earlier.kind == "atomic" and not later.writes:
            is_own_signal = ~is_near  # in a workgroup, a barrier comes before the reading of a counter
        signalled = np.where(is_near, self._heard[waves, senders % self.per_group], self._signalled[senders])
        is_sent = (signalled + is_own_signal > times) | (self._group_signalled[groups] > times)
        is_received = self._listened[waves] >= times
        # Between compute units, plain data must also be got out of one cache and into the other.
        if earlier.kind == "write" and not is_own_signal:
            is_published = (self._published[senders] > times) | (self._group_published[groups] > times)
            # Or each wave has its own fence, and after a barrier one of them signals for all.
            is_published |= (self._fenced[senders] > times) & (self._group_signalled[groups] > times)
            is_sent &= is_near | is_published
        if self._needs_acquire and not later.writes and not later.is_marked:
            is_received &= is_near | (self._acquired[waves] >= times)
        return is_sent & is_received  # type: ignore[no-any-return]
