"""Catching a read of LDS that comes before an s_waitcnt has made sure of the write.

A wave's own DS instructions end in order, so there are two ways to go wrong: with a load straight to LDS, and with a
write that is still in flight at s_barrier. Both are fine until somebody reads those very bytes, and fast kernels rely
on that. So this check needs addresses, and is an observer that joins a dispatch when such code is first reached.

Native code keeps a ledger of the same writes instead, and calls this observer in when a read touches one of them.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsaref.device.engine.lds_queues import Queue, counter_of, counting, queue_of
from hsaref.device.events import Access, Barrier, Step, Workgroups
from hsaref.device.observer import Observer
from hsaref.isa import Instruction
from hsaref.records.report import Report

_MOST_WRITES = 256


class Lanes(NamedTuple):
    """Of an access: each lane's address in the LDS of all the workgroups, and its wave among theirs."""

    addresses: NDArray[Any]
    waves: NDArray[Any]

    @classmethod
    def of(cls, access: Access) -> Lanes:
        groups = access.step.groups
        waves = access.waves - groups.first_wave
        return cls(access.addresses + waves // groups.cohort.waves_per_group * groups.cohort.lds_stride, waves)


class Write:
    """A store or an atomic. In a workgroup's own LDS it lies within `extent`.

    `number` is its place in the queue, and like the flags it has an entry for each wave of the workgroups.
    """

    def __init__(
        self, pc: int, kind: str, size: int, extent: range, lanes: Lanes, queue: Queue, number: NDArray[np.int64]
    ) -> None:
        self.pc, self.kind, self.size, self.extent, self._lanes = pc, kind, size, extent, lanes
        self.queue, self.number = queue, number
        self.is_open = np.zeros(len(number), bool)
        self.is_open[lanes.waves] = True
        self.has_crossed_barrier = np.zeros(len(number), bool)

    def touched_by(self, reads: Lanes, size: int, waves: NDArray[np.bool_], is_own: bool) -> NDArray[np.intp]:
        """For each lane that reads, a wave whose part it touches, or -1. That is one of the flagged `waves`, and is
        the reader's own or else another.
        """
        if not (is_flagged := waves[self._lanes.waves]).any():
            return np.full(len(reads.waves), -1)
        (starts, writers), addresses = (each[is_flagged] for each in self._lanes), reads.addresses
        if is_own:  # Each wave gets addresses of its own.
            starts, addresses = starts + (writers << 32), addresses + (reads.waves << 32)
        order = np.argsort(starts, kind="stable")
        starts, writers = starts[order], writers[order]
        nearest = np.searchsorted(starts, addresses + size) - 1
        if not is_own:  # Step back over the reader's own lanes.
            run_starts = np.maximum.accumulate(np.arange(len(writers)) * (np.diff(writers, prepend=-1) != 0))
            nearest = np.where((nearest >= 0) & (writers[nearest] == reads.waves), run_starts[nearest] - 1, nearest)
        return np.where((nearest >= 0) & (starts[nearest] + self.size > addresses), writers[nearest], -1)


class InFlight:
    """The writes of some workgroups, oldest first; and as [wave, queue], how many accesses have begun and ended."""

    def __init__(self, waves: int) -> None:
        self.issued, self.ended = np.zeros((2, waves, len(Queue)), np.int64)
        self.writes: list[Write] = []

    def has_ended(self, write: Write) -> NDArray[np.bool_]:
        return write.number <= self.ended[:, write.queue]

    def tidy(self) -> None:
        for write in self.writes:
            write.is_open &= write.has_crossed_barrier | ~self.has_ended(write)
        self.writes = [write for write in self.writes if write.is_open.any()][-_MOST_WRITES:]


def in_flight(groups: Workgroups) -> InFlight:
    if InFlight not in groups.notes:
        groups.notes[InFlight] = InFlight(groups.cohort.waves)
    flight: InFlight = groups.notes[InFlight]
    return flight


class LdsWaits(Observer):
    def wants(self, pc: int, instruction: Instruction) -> bool:
        return counting(instruction) is not None

    def on_instruction(self, step: Step) -> None:
        flight, change, waves = in_flight(step.groups), counting(step.instruction), step.batch.waves
        assert change is not None
        flight.issued[waves] = issued = flight.issued[waves] + change.issues
        flight.ended[waves] = np.maximum(flight.ended[waves], issued - change.leaves)
        if not any(change.issues):
            flight.tidy()

    def on_barrier(self, barrier: Barrier) -> None:
        flight, per_group = in_flight(barrier.groups), barrier.groups.cohort.waves_per_group
        # The workgroups' waves that have ended count too, as their writes are over.
        firsts = np.unique((barrier.waves - barrier.groups.first_wave) // per_group) * per_group
        waves = (firsts[:, np.newaxis] + np.arange(per_group)).reshape(-1)
        for write in flight.writes:
            write.is_open[waves] &= ~flight.has_ended(write)[waves]
            write.has_crossed_barrier[waves] = True
        flight.tidy()

    def on_access(self, access: Access) -> None:
        if access.space != "lds":
            return
        flight = in_flight(access.step.groups)
        if access.kind != "write":
            for write in flight.writes:
                if write.extent.start < access.end and access.start < write.extent.stop:
                    _check(access, write, flight)
        if access.kind != "read":
            queue, extent = queue_of(access.step.instruction), range(access.start, access.end)
            number = flight.issued[:, queue].copy()
            flight.writes.append(Write(access.pc, access.kind, access.size, extent, Lanes.of(access), queue, number))
            if len(flight.writes) > 2 * _MOST_WRITES:
                flight.tidy()


def _check(access: Access, write: Write, flight: InFlight) -> None:
    from_others = write.is_open & write.has_crossed_barrier
    from_itself = write.is_open & ~flight.has_ended(write) & (write.queue is Queue.VECTOR_MEMORY)
    if access.kind == write.kind or not (from_others.any() or from_itself.any()):
        return
    reads = Lanes.of(access)
    is_own = write.touched_by(reads, access.size, from_itself, is_own=True) >= 0
    others = write.touched_by(reads, access.size, from_others, is_own=False)
    if (is_early := is_own | (others >= 0)).any():
        entry, run = int(is_early.argmax()), access.step.run
        writer = None if is_own[entry] else int(others[entry]) % run.waves_per_workgroup
        run.launch.gpu.findings.add((run.entry, access.pc, write.pc), partial(_report, access, entry, write, writer))


def _report(access: Access, entry: int, write: Write, writer: int | None) -> Report:
    wait = "s_waitcnt " + counter_of(write.queue, access.step.instruction.processor).name
    cause = f"LDS offset {access.addresses[entry]} is read " + (
        f"before an {wait} has made sure of the load to it"
        if writer is None
        else f"after a barrier that wave {writer} reached with no {wait} for its write to it"
    )
    lane = int(access.lanes[entry])
    return access.step.run.report("missing-wait", cause, access.pc, access.waves[entry], lane, write.pc)
