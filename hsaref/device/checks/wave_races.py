"""Races among the waves of one dispatch, in LDS and in global memory. The lanes of one wave run in lockstep."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import attrs
import numpy as np

from hsaref.device.checks.shadow import Shadow, Touch, overlaps, widened
from hsaref.device.checks.sites import Site, site_of
from hsaref.device.checks.spare_reads import SpareReads
from hsaref.device.checks.wave_order import TIME_SHIFT, WAVE_BITS, WAVE_MASK, Numbers, WaveOrder
from hsaref.device.engine import explain, waits
from hsaref.device.events import Access, Barrier, KernelRun, Step, Workgroups
from hsaref.device.findings import Findings
from hsaref.device.memory import Region
from hsaref.device.observer import Observer
from hsaref.isa import Instruction
from hsaref.isa.table import CDNA3_AND_LATER
from hsaref.records.report import Report

# In a stamp: several waves wrote the same value, so any of them may read it back.
_AGREED = 1 << WAVE_BITS
_ACQUIRES = ("buffer_wbinvl1", "buffer_wbinvl1_vol", "buffer_inv", "s_dcache_inv", "s_dcache_inv_vol")


class _Conflict(NamedTuple):
    """Some cells of an access, by their places in it, and the stamps that one other site has left there."""

    site: Site
    places: Numbers
    stamps: Numbers


class _Write(NamedTuple):
    """A write that is a race unless its values turn out to be those of the other writers."""

    shadow: Shadow
    cells: Numbers
    before: Numbers
    with_writes: list[_Conflict]
    with_reads: list[_Conflict]
    # Where another wave of the same instruction has written too.
    overwritten: _Conflict


class _Dispatch:
    def __init__(self, run: KernelRun) -> None:
        self.order = WaveOrder(run)
        self.shadows: dict[Region | Workgroups, Shadow] = {}
        self.has_written = False
        # The packets of printf and malloc go from wave to wave by way of the host, whose part cannot be seen.
        self.hostcall_buffer = run.launch.gpu.memory.find(run.hidden_pointer("hidden_hostcall_buffer"))
        self.spare_reads = SpareReads(self.order.waves)

    def shadow(self, access: Access) -> Shadow:
        groups = access.step.groups
        owner = access.region or groups
        if owner not in self.shadows:
            # Scalar loads may reach past the end.
            size = access.region.size + 128 if access.region else groups.count * groups.residents.lds_stride
            self.shadows[owner] = Shadow(size, self.order, is_dense=access.region is None)
        return self.shadows[owner]


class WaveRaces(Observer):
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._writes: dict[Access, _Write] = {}

    def on_dispatch_start(self, run: KernelRun) -> None:
        if run.workgroups * run.waves_per_workgroup > 1:
            run.notes[self] = _Dispatch(run)

    def on_dispatch_end(self, run: KernelRun) -> None:
        if state := run.notes.pop(self, None):
            for key, make_report in state.spare_reads.needed():
                self._findings.add(key, make_report)

    def on_workgroups_end(self, groups: Workgroups) -> None:
        if state := groups.run.notes.get(self):
            state.shadows.pop(groups, None)

    def wants(self, pc: int, instruction: Instruction) -> bool:
        name = instruction.name
        if name == "s_waitcnt":
            # From gfx942 on, a release has buffer_wbl2 too.
            return instruction.processor not in CDNA3_AND_LATER and waits.counts(instruction)[0] < waits.VMCNT_CAPACITY
        return name in _ACQUIRES or name.startswith(("buffer_wbl2", "s_dcache_wb", "ds_gws"))

    def on_instruction(self, step: Step) -> None:
        state, name = step.run.notes.get(self), step.instruction.name
        if state is None or not state.has_written:
            return
        order, waves = state.order, step.waves
        if not order.has_room(waves[-1]):
            return
        if name in _ACQUIRES:
            order.acquire(waves)
        elif name.startswith("ds_gws"):
            order.tick()
            order.signal(waves)
            order.listen(waves)
            order.acquire(waves)  # see WaveOrder on grid.sync()
        else:
            order.release(waves)

    def on_barrier(self, barrier: Barrier) -> None:
        groups = barrier.groups
        state = groups.run.notes.get(self)
        if state is None or not state.order.has_room(barrier.waves.max()):
            return
        order: WaveOrder = state.order
        order.barrier(barrier.waves)
        if shadow := state.shadows.get(groups):
            passed = order.passed_barrier[groups.first_wave :][: groups.count * order.per_group]
            earliest = int(passed.reshape(-1, min(order.per_group, len(passed))).max(axis=1).min())
            shadow.forget_before(earliest, is_all=earliest == order.now)

    def on_access(self, access: Access) -> None:
        state: _Dispatch | None = access.step.run.notes.get(self)
        if state is None or access.space == "scratch":
            return
        order, region = state.order, access.region
        if region is None and order.per_group == 1:
            return
        if region and (not region.writable or region is state.hostcall_buffer):
            return
        if not order.has_room(access.step.groups.first_wave + access.step.groups.residents.waves - 1):
            return
        site, shadow = site_of(access), state.shadow(access)
        order.tick()
        touch = Touch.of(access, order.stamp(site))
        if site.writes:
            state.has_written = True
            if region:
                state.spare_reads.wrote(region, access.active_waves, order.now)
            self._write(access, site, touch, shadow, order)
        else:
            if overlaps(shadow.written, touch):
                self._read(access, site, touch, shadow, order)
            shadow.add_read(touch)
        if site.writes and (site.is_marked or site.may_be_atomic_store):
            order.signal(access.active_waves)
        if site.listens:
            order.listen(access.active_waves)

    def _read(self, access: Access, site: Site, touch: Touch, shadow: Shadow, order: WaveOrder) -> None:
        cells, waves = shadow.cells(touch)
        for layer in shadow.layers("write", "other write"):
            for conflict in _conflicts(order, layer[cells], waves, site):
                if not conflict.stamps[0] & _AGREED:
                    self._found_with_read(access, site, conflict, shadow, cells)

    def _write(self, access: Access, site: Site, touch: Touch, shadow: Shadow, order: WaveOrder) -> None:
        shadow.catch_up(touch.start, touch.end)
        cells, waves = shadow.cells(touch)

        def conflicts(bounds: tuple[int, int], name: str) -> list[_Conflict]:
            layers = shadow.layers(name, "other " + name) if overlaps(bounds, touch) else []
            return [conflict for layer in layers for conflict in _conflicts(order, layer[cells], waves, site)]

        with_writes, with_reads = conflicts(shadow.written, "write"), conflicts(shadow.read, "read")
        shadow.written = widened(shadow.written, touch)
        lost = stamps = cells[:0]
        if site.is_marked:
            shadow.remember("write", cells, waves, touch.stamp)
        else:
            latest = shadow["write"]
            latest[cells] = stamps = waves + touch.stamp
            if touch.stride < touch.size and len(touch.batch_waves) > 1:
                (lost,) = (latest[cells] != stamps).nonzero()
        if site.kind == "atomic":
            for conflict in (*with_writes, *with_reads):
                self._found(access, site, conflict, len(cells))
        elif with_writes or with_reads or len(lost):
            overwritten = _Conflict(site, lost, shadow["write"][cells[lost]])
            self._writes[access] = _Write(shadow, cells, access.read(), with_writes, with_reads, overwritten)

    def after_access(self, access: Access) -> None:
        write = self._writes.pop(access, None)
        if write is None:
            return
        site, count = site_of(access), len(write.cells)
        changes = (access.values != write.before).reshape(count, -1).any(axis=1)
        differs = (access.values != access.read()).reshape(count, -1).any(axis=1)
        repeats = np.zeros(count, bool)
        for conflict in write.with_writes:
            self._found(access, site, _only(conflict, changes), count)
            repeats[conflict.places] = True
        for conflict in write.with_reads:
            self._found_with_read(access, site, _only(conflict, changes | ~repeats), write.shadow, write.cells)
        self._found(access, site, _only(write.overwritten, differs), count)
        repeats[write.overwritten.places] = True
        write.shadow["write"][write.cells[repeats]] |= _AGREED

    def _found_with_read(self, access: Access, site: Site, conflict: _Conflict, shadow: Shadow, cells: Numbers) -> None:
        state: _Dispatch = access.step.run.notes[self]
        order, region, (other, places, stamps) = state.order, access.region, conflict
        if region and len(places):
            shadow.catch_up(access.start - region.start, access.end - region.start)
            waves, others = access.waves[places // (len(cells) // len(access.waves))], stamps & WAVE_MASK
            now = np.full(len(places), order.now)
            read, readers, read_at = (other, others, stamps >> TIME_SHIFT) if site.writes else (site, waves, now)
            written_at = now if site.writes else stamps >> TIME_SHIFT
            is_shared = np.zeros(len(places), bool)
            for layer in shadow.layers("read", "other read"):
                reads = layer[cells[places]]
                is_alike = (order.site_numbers(reads) == order.site_number(read)) & (reads & WAVE_MASK != readers)
                is_shared |= is_alike & (reads != 0) & (reads >> TIME_SHIFT < written_at)
            if (is_shared & (waves // order.per_group == others // order.per_group)).all():
                key, report = self._finding(access, site, conflict, len(cells))
                # One value that all lanes read is seldom a spare, and may go into any result.
                return state.spare_reads.suspect(key, None if read.is_uniform else region, readers, read_at, report)
        self._found(access, site, conflict, len(cells))

    def _finding(
        self, access: Access, site: Site, conflict: _Conflict, cells: int
    ) -> tuple[object, Callable[[], Report]]:
        return (self, access.step.run.entry, site.pc, conflict.site.pc), partial(_report, access, site, conflict, cells)

    def _found(self, access: Access, site: Site, conflict: _Conflict, cells: int) -> None:
        if len(conflict.places):
            self._findings.add(*self._finding(access, site, conflict, cells))


def _conflicts(order: WaveOrder, stamps: Numbers, waves: Numbers, site: Site) -> Iterator[_Conflict]:
    places = order.beyond_barriers(stamps, waves)
    if not len(places):
        return
    numbers = order.site_numbers(stamps[places])
    for number in np.flatnonzero(np.bincount(numbers)).tolist():
        other, own = order.sites[number], places[numbers == number]
        if site.goes_with(other):
            if not site.writes and not site.is_marked:  # only now is it known to be an atomic load
                order.listen(waves[own])
            continue
        own = own[~order.are_ordered(stamps[own], other, waves[own], site)]
        if len(own):
            yield _Conflict(other, own, stamps[own])


def _only(conflict: _Conflict, flags: Numbers) -> _Conflict:
    kept = flags[conflict.places]
    return _Conflict(conflict.site, conflict.places[kept], conflict.stamps[kept])


def _report(access: Access, site: Site, conflict: _Conflict, cells: int) -> Report:
    run, other = access.step.run, conflict.site
    entry = int(conflict.places[0]) // (cells // len(access.waves))
    wave, address = int(access.waves[entry]), int(access.addresses[entry])
    other_wave = int(conflict.stamps[0]) & WAVE_MASK
    who = f"wave {other_wave % run.waves_per_workgroup}"
    if run.workgroup_id(other_wave) == run.workgroup_id(wave):
        who, lack = f"{who} of the same workgroup", "no barrier lies between them"
    else:
        who, lack = f"{who} of workgroup {run.workgroup_id(other_wave)}", "no release and acquire order them"
    if access.region:
        where = f"at {address:#x}, {explain.inside(run.launch, access.region, address)},"
    else:
        where = f"at LDS offset {address}"
    cause = f"the {site.noun} {where} races with the {other.noun} by {who}: {lack}"
    lane = None if access.is_scalar else int(access.lanes[entry])
    report = run.report("global-race" if access.region else "lds-race", cause, site.pc, wave, lane, other.pc)
    return attrs.evolve(report, address=address, relation="against")
