"""Catching a read of LDS that comes before an s_waitcnt has made sure of the write.

A wave's own DS instructions end in order, so there are two ways to go wrong: with a load straight to LDS, and with a
write that is still in flight at s_barrier. Both are fine until somebody reads those very bytes, and fast kernels rely
on that. So this check needs addresses, and is an observer that joins a dispatch when such code is first reached.
"""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hsaref.device.events import Access, Barrier, Step, Workgroups
from hsaref.device.observer import Observer
from hsaref.isa import Instruction
from hsaref.isa.counters import Counter, wait_limits
from hsaref.isa.counters import counters as counters_of
from hsaref.isa.effects import Memory, Trait, Unit
from hsaref.records.report import Report

# A flat access to LDS ends in no order, so only a wait for 0 covers it. Others are counted with their unit's.
_Queue = Unit | Literal[Memory.FLAT]
_WRITING_UNITS = (Unit.VECTOR_MEMORY, Unit.LDS)
_MOST_WRITES = 256


def _in_all_lds(access: Access) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each lane's address in the LDS of all the workgroups, and its wave among theirs."""
    groups = access.step.groups
    waves = access.waves - groups.first_wave
    return access.addresses + waves // groups.cohort.waves_per_group * groups.cohort.lds_stride, waves


class _Write:
    """Its arrays have an entry for each wave of the workgroups."""

    def __init__(self, access: Access, queue: _Queue, issued: NDArray[np.int64]) -> None:
        self.access, self.queue = access, queue
        self.number = issued.copy()
        self.is_open = np.zeros(len(issued), bool)
        self.is_open[access.step.batch.waves] = True
        self.has_crossed_barrier = np.zeros(len(issued), bool)

    @cached_property
    def sorted(self) -> tuple[NDArray[Any], NDArray[Any]]:
        addresses, waves = _in_all_lds(self.access)
        order = np.argsort(addresses, kind="stable")
        return addresses[order], waves[order]


class _Counters:
    def __init__(self, groups: Workgroups) -> None:
        processor = counters_of(groups.run.target.processor.name)
        self.of: dict[_Queue, Counter] = {unit: processor[unit] for unit in _WRITING_UNITS}
        self.of[Memory.FLAT] = processor[Unit.LDS]._replace(is_in_order=False)
        self.issued = {queue: np.zeros(groups.cohort.waves, np.int64) for queue in self.of}
        self._waited_for = {queue: np.zeros(groups.cohort.waves, np.int64) for queue in self.of}
        self.writes: list[_Write] = []

    def wait(self, waves: NDArray[np.intp], limits: dict[str, int]) -> None:
        for queue, counter in self.of.items():
            left, waited_for = limits[counter.name], self._waited_for[queue]
            if counter.is_in_order or not left:
                waited_for[waves] = np.maximum(waited_for[waves], self.issued[queue][waves] - left)

    def has_ended(self, write: _Write) -> NDArray[np.bool_]:
        counter, ended = self.of[write.queue], self._waited_for[write.queue]
        if counter.is_in_order:
            ended = np.maximum(ended, self.issued[write.queue] - counter.capacity)
        return write.number <= ended

    def tidy(self) -> None:
        self.writes = [write for write in self.writes[-_MOST_WRITES:] if write.is_open.any()]


def _counters(groups: Workgroups) -> _Counters:
    if _Counters not in groups.notes:
        groups.notes[_Counters] = _Counters(groups)
    counters: _Counters = groups.notes[_Counters]
    return counters


def _queue_of(instruction: Instruction) -> _Queue:
    return Memory.FLAT if instruction.effects.memory is Memory.FLAT else instruction.effects.unit


class LdsWaits(Observer):
    def wants(self, pc: int, instruction: Instruction) -> bool:
        return Trait.WAIT in instruction.effects.traits or instruction.effects.unit in _WRITING_UNITS

    def on_instruction(self, step: Step) -> None:
        counters, instruction, waves = _counters(step.groups), step.instruction, step.batch.waves
        if Trait.WAIT not in instruction.effects.traits:
            for queue in {instruction.effects.unit, _queue_of(instruction)}:
                counters.issued[queue][waves] += 1
            return
        counters.wait(waves, wait_limits(instruction))
        for write in counters.writes:
            write.is_open &= write.has_crossed_barrier | ~counters.has_ended(write)
        counters.tidy()

    def on_barrier(self, barrier: Barrier) -> None:
        counters, waves = _counters(barrier.groups), barrier.waves - barrier.groups.first_wave
        for write in counters.writes:
            write.is_open[waves] &= ~counters.has_ended(write)[waves]
            write.has_crossed_barrier[waves] = True
        counters.tidy()

    def on_access(self, access: Access) -> None:
        if access.space != "lds":
            return
        counters = _counters(access.step.groups)
        if access.kind != "write":
            for write in counters.writes:
                if write.access.start < access.end and access.start < write.access.end:
                    _check(access, write, counters)
        if access.kind != "read":
            queue = _queue_of(access.step.instruction)
            counters.writes.append(_Write(access, queue, counters.issued[queue]))
            if len(counters.writes) > 2 * _MOST_WRITES:
                counters.tidy()


def _check(access: Access, write: _Write, counters: _Counters) -> None:
    from_others = write.is_open & write.has_crossed_barrier
    from_itself = write.is_open & ~counters.has_ended(write) & (write.queue is Unit.VECTOR_MEMORY)
    if access.kind == write.access.kind or not (from_others.any() or from_itself.any()):
        return
    (addresses, readers), (starts, writers) = _in_all_lds(access), write.sorted
    nearest = np.searchsorted(starts, addresses + access.size) - 1
    writers = writers[nearest]
    is_early = np.where(writers == readers, from_itself[writers], from_others[writers])
    is_early &= (nearest >= 0) & (starts[nearest] + write.access.size > addresses)
    if is_early.any():
        entry, run = int(is_early.argmax()), access.step.run
        writer = None if writers[entry] == readers[entry] else int(writers[entry]) % run.waves_per_workgroup
        run.launch.gpu.findings.add(
            (run.entry, access.pc, write.access.pc), partial(_report, access, entry, write, writer)
        )


def _report(access: Access, entry: int, write: _Write, writer: int | None) -> Report:
    wait = "s_waitcnt " + _counters(access.step.groups).of[write.queue].name
    cause = f"LDS offset {access.addresses[entry]} is read " + (
        f"before an {wait} has made sure of the load to it"
        if writer is None
        else f"after a barrier that wave {writer} reached with no {wait} for its write to it"
    )
    lane = int(access.lanes[entry])
    return access.step.run.report("missing-wait", cause, access.pc, access.waves[entry], lane, write.access.pc)
