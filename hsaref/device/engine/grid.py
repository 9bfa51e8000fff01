"""One dispatch, from its first workgroup to its last."""

from collections import Counter, deque
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

import numpy as np

from hsaref.abi.packets import KernelDispatchPacket
from hsaref.device.engine import explain
from hsaref.device.engine.cohort import Cohort, Outcome
from hsaref.device.engine.launch import Launch
from hsaref.device.engine.program import Block
from hsaref.device.engine.waits import MissingWait
from hsaref.device.gpu import WAVES_PER_COMPUTE_UNIT, Gpu
from hsaref.device.observer import Observers
from hsaref.device.waves.fault import Fault
from hsaref.device.waves.residents import Residents
from hsaref.records.hang import Progress, WavesAt
from hsaref.records.report import Report

if TYPE_CHECKING:
    from hsaref.device.engine.spin import SpinProbe
    from hsaref.device.engine.watch import Audience, Watch

_BARRIER_SIZE = 4
# A wave may be spinning on a workgroup that has not started. Without a sign of that, one is let in only so often.
LONG_TURNS_BEFORE_ADMITTING = 16
# Scratch in use keeps further workgroups out, as on a GPU. A full GPU's could be over 100 GiB of the host's memory.
MOST_SCRATCH = 1 << 30

# glibc gives large blocks back to the system as soon as they are freed, unless it has seen a larger one go.
# Every instruction allocates its result, and would otherwise pay for fresh pages.
np.empty(31 << 20, np.uint8)


class Grid:
    # Whether an observer kept it from going on in its last turn.
    is_held = False
    turns_held = 0
    _probe: "SpinProbe | None" = None

    def __init__(
        self,
        gpu: Gpu,
        packet: KernelDispatchPacket,
        packet_address: int,
        queue_address: int,
        dispatch_id: int,
        queue_id: int = 0,
    ) -> None:
        self.launch = Launch(gpu, packet, packet_address, queue_address, dispatch_id)
        self._most_waves = gpu.target.processor.compute_units * WAVES_PER_COMPUTE_UNIT
        self._cohorts: deque[Cohort] = deque()
        self._groups_started = 0
        self._long_turns = 0
        self._sleepers = 0
        self._runs: dict[Block, int] = {}
        self._audience: Audience | None = None
        self._numbers = queue_id, dispatch_id
        self._watches_lds = False
        if gpu.observers.watch_kernels:
            self._audience = self._new_audience(gpu.observers)

    def _new_audience(self, observers: Observers) -> "Audience":
        from hsaref.device.engine.watch import Audience

        return Audience(observers, self.launch, *self._numbers, self._runs)

    @property
    def instructions(self) -> int:
        """Instructions run so far, each counted once for each wave."""
        return sum(len(block.entries) * waves for block, waves in self._runs.items())

    @property
    def approximate(self) -> set[str]:
        """The instructions used so far that hardware is specified to compute only within a tolerance."""
        return {name for block in self._runs for name in block.approximate}

    def run(self, until: float) -> bool:
        """Run until the end (True), or until the monotonic clock passes `until` or all waves sleep (False)."""
        with np.errstate(all="ignore"):
            while self._cohorts or self._admit():
                cohort = self._cohorts[0]
                try:
                    outcome = cohort.run(until)
                except Fault as fault:
                    raise self._stopped_by(fault, cohort) from None
                self.is_held = outcome is Outcome.HELD
                if self.is_held:
                    self.turns_held += 1
                    return False
                if outcome is Outcome.FINISHED:
                    self._cohorts.popleft()
                    if cohort.watch:
                        cohort.watch.end()
                    self._admit()
                elif outcome is not Outcome.OUT_OF_TIME and self._end_turn(outcome):
                    return False
                if self._cohorts and monotonic() > until:
                    return False
        if self._audience:
            self._audience.end()
        return True

    def _end_turn(self, outcome: Outcome) -> bool:
        """Give the other workgroups a turn. Says whether all are asleep."""
        self._long_turns += 1
        if self._probe:
            self._probe.end_round(self._cohorts[0], outcome)
        self._sleepers = self._sleepers + 1 if outcome is Outcome.SLEPT else 0
        if outcome is not Outcome.RAN_LONG or self._long_turns % LONG_TURNS_BEFORE_ADMITTING == 0:
            self._admit()
        self._cohorts.rotate(-1)
        return self._sleepers >= len(self._cohorts)

    def _has_room(self) -> bool:
        is_left = self._groups_started < self.launch.layout.groups
        if not is_left or sum(cohort.live for cohort in self._cohorts) >= self._most_waves:
            return False
        return sum(cohort.residents.used_scratch.nbytes for cohort in self._cohorts) < MOST_SCRATCH

    def _admit(self) -> bool:
        """Start more workgroups, if there are any and the GPU has room for them."""
        launch = self.launch
        if not self._has_room():
            return False
        first, groups = self._next_groups()
        residents = launch.residents(first, groups)
        cohort = self._cohort(residents)
        cohort.supervisor = self
        self._cohorts.append(cohort)
        self._groups_started += groups
        if self._audience and self._audience.hooks.watch_waves:
            cohort.watch = self._audience.watch(residents)
        try:
            launch.preload(residents)
        except Fault as fault:
            raise self._stopped_by(fault, cohort) from None
        return True

    def _next_groups(self) -> tuple[int, int]:
        layout, first = self.launch.layout, self._groups_started
        return first, min(layout.cohort_groups, layout.groups - first)

    def _cohort(self, residents: Residents) -> Cohort:
        kernel = self.launch.kernel
        return Cohort(residents, kernel.program, (kernel.entry, kernel.mode), self._runs)

    def watch(self, cohort: Cohort) -> "Watch":
        self._audience = self._audience or self._new_audience(Observers())
        return cohort.watch or self._audience.watch(cohort.residents)

    def watch_lds(self, cohort: Cohort) -> None:
        """The cohort has come to code whose waits for LDS can only be judged by its addresses."""
        if not self.launch.packet.group_segment_size:
            return
        self._audience = self._audience or self._new_audience(Observers())
        if not self._watches_lds:
            from hsaref.device.engine.lds_waits import LdsWaits

            self._watches_lds = True
            self._audience.admit(LdsWaits())
        cohort.watch = cohort.watch or self._audience.watch(cohort.residents)

    def lacks_wait(self, cohort: Cohort, row: int, missing: MissingWait) -> None:
        fault = Fault("missing-wait", missing.cause, pc=missing.pc, other_pc=missing.load_pc)
        fault.wave = row
        self.launch.gpu.findings.add((self.launch.kernel.entry, missing), partial(self._report, fault, cohort))

    def _stopped_by(self, fault: Fault, cohort: Cohort) -> Exception:
        self._cohorts.clear()
        return self._report(fault, cohort).error()

    def _report(self, fault: Fault, cohort: Cohort) -> Report:
        batch = cohort.batch
        assert batch is not None
        group, wave = divmod(int(batch.waves[fault.wave]), self.launch.layout.waves_per_group)
        pc = batch.pc if fault.pc is None else fault.pc
        return explain.report(self.launch, fault, cohort.residents.first_group + group, wave, pc)

    @property
    def is_looping(self) -> bool:
        """Whether the workgroups on the GPU have gone round loops, and no more can join them."""
        return bool(self._long_turns and self._cohorts) and not self._has_room()

    def start_probe(self) -> None:
        """Find out over the next turns whether it `spins`."""
        from hsaref.device.engine.spin import SpinProbe

        self._probe = SpinProbe(self.launch.gpu)
        self._audience = self._audience or self._new_audience(Observers())
        self._audience.admit(self._probe)
        for cohort in self._cohorts:
            cohort.watch = cohort.watch or self._audience.watch(cohort.residents)

    @property
    def spins(self) -> bool | None:
        """None until the probe knows."""
        if self._probe is None or self._probe.saw_progress or not self.is_looping:
            return False
        return self._probe.has_proven(self._cohorts) or None

    def end_probe(self) -> None:
        if self._probe and self._audience:
            self._audience.dismiss(self._probe)
            self._probe = None

    def progress(self) -> Progress:
        waves: Counter[tuple[int, bool]] = Counter()
        for cohort in self._cohorts:
            for (pc, _), numbers, is_at_barrier in cohort.positions():
                waves[pc - _BARRIER_SIZE * is_at_barrier, is_at_barrier] += len(numbers)
        places = [WavesAt(count, explain.place(self.launch.gpu, pc), at) for (pc, at), count in waves.most_common()]
        return Progress(self._groups_started, self.launch.layout.groups, places, bool(self.spins), self.is_held)
