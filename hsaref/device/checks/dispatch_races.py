"""Races among dispatches, copies and the host: judged by what orders them, not by the order that they took."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import attrs
import numpy as np

from hsaref.abi.packets import FenceScope
from hsaref.device.checks.clocks import EMPTY
from hsaref.device.checks.footprints import Footprint, Numbers, Ranges
from hsaref.device.checks.sites import Site, site_of
from hsaref.device.checks.timeline import Operation, Timeline
from hsaref.device.engine import explain
from hsaref.device.events import Access, KernelRun
from hsaref.device.findings import Findings
from hsaref.device.memory import AddressSpace, Region
from hsaref.device.observer import HostAccess
from hsaref.records.events import Copy
from hsaref.records.report import Report

# For each allocation. Older ones are forgotten.
MOST_OPERATIONS = 64


class _Use(NamedTuple):
    """How an operation touches memory. The host and copies have no site."""

    operation: Operation
    site: Site | None
    writes: bool
    # One lane's store where atomic stores look like any other. The host may be polling for it.
    may_be_flag: bool = False

    @property
    def speaks(self) -> bool:
        return self.writes and (self.site is None or self.site.is_marked or self.may_be_flag)

    def __str__(self) -> str:
        if self.site is None:
            return f"the {'write' if self.writes else 'read'} by {self.operation.name}"
        return f"the {self.site.noun} by kernel {self.site.run.name} ({self.operation.name})"


class _History:
    """What has been done to one allocation, by operations that something may not yet be ordered after."""

    def __init__(self, region: Region, sees_host: bool) -> None:
        self.uses: dict[Operation, dict[_Use, Footprint]] = {}
        # Forgetting a flag must not make a race of the data that it stood for.
        self.forgotten_flags = EMPTY
        self.is_host_memory = region.is_at_host_address
        # Whether the host can poll it, or set a flag in it, without our seeing.
        self.is_exposed = not sees_host or region.label == "signal"


class _Race(NamedTuple):
    earlier: _Use
    later: _Use
    region: Region
    # For each piece of the later access.
    addresses: Numbers
    hits: Numbers
    lack: str


class DispatchRaces(Timeline):
    def __init__(self, memory: AddressSpace, findings: Findings, sees_host: bool) -> None:
        super().__init__(sees_host)
        self._memory = memory
        self._findings = findings
        # Writes that race with other writes, unless they change nothing; with what was there before.
        self._rewrites: dict[Access, tuple[Numbers, list[_Race]]] = {}

    def _history(self, region: Region) -> _History:
        if self not in region.derived:
            region.derived[self] = _History(region, self.sees_host)
        history: _History = region.derived[self]
        return history

    def on_free(self, region: Region) -> None:
        region.derived.pop(self, None)

    def on_host_access(self, access: HostAccess) -> None:
        if access.kind == "view":
            self._history(access.region).is_exposed = True
            return
        is_idle = self.is_idle
        if access.at_stop or (is_idle and self not in access.region.derived):
            return
        operation = self.begin("the host", self.host)
        use, ranges = (
            _Use(operation, None, access.kind == "write"),
            Ranges(access.address, access.address + access.size),
        )
        for race in self._touch(use, access.region, ranges, None, is_kept=not is_idle):
            self._found(race, None)
        self.host = operation.after | EMPTY.including(operation.number, FenceScope.SYSTEM)

    def on_copy(self, copy: Copy) -> None:
        operation = self.start_copy(copy)
        for address, writes in ((copy.source, False), (copy.destination, True)):
            if region := self._memory.find(address):
                for race in self._touch(
                    _Use(operation, None, writes), region, Ranges(address, address + copy.size), None
                ):
                    self._found(race, None)

    def on_dispatch_start(self, run: KernelRun) -> None:
        if operation := self.running(run.queue, run.number):
            run.notes[self] = operation

    def on_access(self, access: Access) -> None:
        region, operation = access.region, access.step.run.notes.get(self)
        if region is None or operation is None or not region.writable:
            return
        site, history = site_of(access), self._history(region)
        is_lone = access.end - access.start == access.size
        use = _Use(operation, site, site.writes, site.may_be_atomic_store and is_lone and history.is_host_memory)
        if history.is_exposed:
            self._meet_the_host(use, site, region)
        races = self._touch(use, region, Ranges.of(access), access)
        if races and site.kind == "write":
            self._rewrites[access] = access.read(), races
            return
        for race in races:
            self._found(race, access)

    def after_access(self, access: Access) -> None:
        if access in self._rewrites:
            before, races = self._rewrites.pop(access)
            changes = (access.values != before).any(axis=1)
            for race in races:
                self._found(race._replace(hits=race.hits & changes) if race.earlier.writes else race, access)

    def _meet_the_host(self, use: _Use, site: Site, region: Region) -> None:
        """An atomic where we cannot see the other side is taken to synchronise."""
        operation, is_signal = use.operation, region.label == "signal"
        if site.listens:
            operation.learn(self.signals.get(region.start, EMPTY) if is_signal else self.host)
        if use.speaks and is_signal:
            self.signals[region.start] = self.signals.get(region.start, EMPTY) | operation.as_ended()
        elif use.speaks:
            self.host |= operation.as_ended()

    def _touch(
        self, use: _Use, region: Region, ranges: Ranges, access: Access | None, is_kept: bool = True
    ) -> list[_Race]:
        history, operation = self._history(region), use.operation
        if operation not in history.uses:
            self._prune(history, operation)
            if is_kept:
                history.uses[operation] = {}
        if history.forgotten_flags.ended and (use.site.listens if use.site else not use.writes):
            operation.learn(history.forgotten_flags)
        races = []
        for other, uses in history.uses.items():
            if other is operation or self._is_plainly_before(other, operation) or self.is_forgotten(other):
                continue
            for earlier, footprint in uses.items():
                if (use.writes or earlier.writes) and footprint.start < ranges.end and ranges.start < footprint.end:
                    addresses = ranges.spelled_out() if access is None else access.addresses
                    hits = footprint.meets(addresses, ranges.size if access is None else access.size)
                    if hits.any() and (lack := self._judge(earlier, use, history)):
                        races.append(_Race(earlier, use, region, addresses, hits, lack))
        if is_kept:
            own = history.uses[operation]
            if use not in own:
                own[use] = Footprint()
            own[use].add(ranges)
        return races

    def _prune(self, history: _History, newest: Operation) -> None:
        for old in list(history.uses):
            # A copy that is under way is no longer among what has been submitted.
            is_settled = self.is_settled(old) and (newest.after.has(old.number) or self.is_forgotten(old))
            if len(history.uses) < MOST_OPERATIONS and not is_settled:
                break
            uses = history.uses.pop(old)
            if any(use.speaks for use in uses) and not is_settled:
                history.forgotten_flags |= old.as_ended()

    @staticmethod
    def _is_plainly_before(earlier: Operation, later: Operation) -> bool:
        return later.acquired[FenceScope.SYSTEM].has(earlier.number, FenceScope.SYSTEM)

    def _judge(self, earlier: _Use, later: _Use, history: _History) -> str | None:
        """What is lacking between two uses of the same bytes, if anything."""
        first, second = earlier.operation, later.operation
        if _are_atomic(earlier, later):
            if earlier.speaks and (later.site.returns if later.site else not later.writes):
                second.learn(first.as_ended())
            return None
        if not second.after.has(first.number):
            if later.site is None and second.name == "the host":
                return "the host has not waited for it"
            if first.name == "the host":
                return "the host did not wait first"
            return "no barrier bit, barrier packet or signal orders them"
        if later.writes or not self.sees_host or (later.site and later.site.is_marked):
            return None
        # The host reaches a GPU's memory through that GPU.
        is_local = first.gpu == second.gpu or (None in (first.gpu, second.gpu) and not history.is_host_memory)
        scope = FenceScope.AGENT if is_local else FenceScope.SYSTEM
        if not second.after.has(first.number, scope) and not (earlier.site and earlier.site.is_marked):
            return f"no release fence of {scope.name.lower()} scope follows the write"
        if second.after.has(first.number, scope) and not second.acquired[scope].has(first.number, scope):
            return f"no acquire fence of {scope.name.lower()} scope precedes the read"
        return None

    def _found(self, race: _Race, access: Access | None) -> None:
        if race.hits.any():
            sides = [use.site.pc if use.site else use.writes for use in (race.earlier, race.later)]
            self._findings.add((self, str(race.region.origin), *sides), partial(_report, race, access))


def _are_atomic(a: _Use, b: _Use) -> bool:
    if a.site and b.site:
        return a.site.goes_with(b.site)
    kernel, other = (a, b) if a.site else (b, a)
    if kernel.site is None or other.operation.name != "the host":
        return False
    return kernel.site.is_atomic or (kernel.may_be_flag and not other.writes)


def _report(race: _Race, access: Access | None) -> Report:
    earlier, later, region = race.earlier, race.later, race.region
    entry = int(np.argmax(race.hits))
    address, site = int(race.addresses[entry]), later.site or earlier.site
    where = explain.inside(site.run.launch if site else None, region, address)
    cause = f"{later} at {address:#x}, {where}, races with {earlier}: {race.lack}"
    if site is None:
        return Report("dispatch-race", cause, address=address)
    if access is None:
        return Report("dispatch-race", cause, site.run.name, site.run.place(site.pc), address=address)
    lane = None if access.is_scalar else int(access.lanes[entry])
    other = earlier.site
    report = site.run.report("dispatch-race", cause, site.pc, access.waves[entry], lane, other.pc if other else None)
    return attrs.evolve(report, address=address, relation="against", other_kernel=other.run.name if other else None)
