"""Running a dispatch that has observers: an instruction at a time, with their hooks in between."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsaref.device.engine.accesses import Access, RecordingSpan, Space
from hsaref.device.engine.events import Barrier, KernelRun, Step, Workgroups
from hsaref.device.engine.launch import Launch
from hsaref.device.engine.program import Block
from hsaref.device.observer import Hooks, Observer, Observers, notify, overrides
from hsaref.device.waves.access import Use
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.fault import Fault
from hsaref.device.waves.residents import Residents
from hsaref.device.waves.spans import AnySpan
from hsaref.isa import Instruction

if TYPE_CHECKING:
    from hsaref.device.checks.overruns import Overruns
    from hsaref.device.waves.overruns import Overrun


class _Planned(NamedTuple):
    pc: int
    instruction: Instruction | None
    execute: Any
    before: Hooks
    after: Hooks
    holders: list[Observer]


class Audience:
    """The observers that a dispatch started with, and which of them want each instruction."""

    def __init__(self, observers: Observers, launch: Launch, queue: int, number: int, runs: dict[Block, int]) -> None:
        self.run = KernelRun(launch, queue, number, runs)
        self.hooks = observers.copy()
        self._plans: dict[Block, list[_Planned]] = {}
        notify(observers.on_dispatch_start, self.run)

    @cached_property
    def overruns(self) -> Overruns:
        from hsaref.device.checks.overruns import Overruns

        return Overruns(self)

    def admit(self, observer: Observer) -> None:
        """In the middle of the dispatch."""
        self.hooks.add(observer)
        self._plans.clear()

    def dismiss(self, observer: Observer) -> None:
        self.hooks.remove(observer)
        self._plans.clear()

    def watch(self, residents: Residents) -> Watch:
        return Watch(self, residents)

    def end(self) -> None:
        notify(self.hooks.on_dispatch_end, self.run)

    def plan(self, block: Block) -> list[_Planned]:
        if block not in self._plans:
            notify([self._make_plan], block)
        return self._plans[block]

    def _make_plan(self, block: Block) -> None:
        plan = self._plans[block] = []
        for entry in block.entries:
            pc, instruction = entry.pc, entry.instruction
            keen = [each for each in self.hooks.steppers if instruction and each.wants(pc, instruction)]
            before, after = _instruction_hooks(keen) if keen else ((), ())
            holders = [each for each in keen if overrides(each, "holds")]
            plan.append(_Planned(pc, instruction, entry.step, before, after, holders))


def _instruction_hooks(observers: Sequence[Observer]) -> tuple[Hooks, Hooks]:
    return (
        tuple(each.on_instruction for each in observers if overrides(each, "on_instruction")),
        tuple(each.after_instruction for each in observers if overrides(each, "after_instruction")),
    )


class Watch:
    """Stands between one cohort and the audience."""

    def __init__(self, audience: Audience, residents: Residents) -> None:
        self.groups = Workgroups(audience.run, residents)
        self._audience = audience
        self._hooks = hooks = audience.hooks
        self._batch: Batch
        self._current: _Planned
        self._accesses: list[Access] = []
        self._has_overrun = False
        # The instruction that an observer is keeping the running batch from.
        self.held_at: int | None = None
        notify(hooks.on_workgroups_start, self.groups)

    @property
    def is_needed(self) -> bool:
        return self._hooks.watch_waves

    def end(self) -> None:
        notify(self._hooks.on_workgroups_end, self.groups)

    def pass_barrier(self, next_pc: int, waves: NDArray[np.intp]) -> None:
        if self._hooks.on_barrier:
            notify(self._hooks.on_barrier, Barrier(self.groups, next_pc, waves + self.groups.first_wave))

    def run(self, batch: Batch, block: Block) -> None:
        """All of the block, or what is left of it; or as far as `held_at`."""
        self._listen()
        batch.residents.on_mistake = self._on_mistake
        plan = self._audience.plan(block)
        if self.held_at is not None:
            plan, self.held_at = [each for each in plan if each.pc >= self.held_at], None
        self._batch, accesses, tracers = batch, self._accesses, self.groups.tracers
        try:
            for current in plan:
                self._current = current
                _, instruction, execute, before, after, holders = current
                if holders:
                    notify([self._ask], holders)
                    if self.held_at is not None:
                        return
                if instruction and (before or after or tracers):
                    self._run_with_hooks(current)
                elif execute:
                    execute(batch)
                    if accesses:
                        self._finish_accesses()
                if self._has_overrun:
                    self._has_overrun = False
                    self._audience.overruns.after_instruction(self._step())
        except Fault as fault:
            fault.pc = current.pc
            for call in self.groups.before_fault:
                call()
            raise
        finally:
            batch.residents.tap = batch.residents.on_mistake = None

    def _listen(self) -> None:
        self.groups.residents.tap = self._tap if self._hooks.on_access or self._hooks.after_access else None

    def _on_mistake(self, mistake: Overrun | Fault) -> None:
        self._has_overrun = True
        self._audience.overruns.judge(self._step(), mistake)
        self._listen()

    def _ask(self, holders: list[Observer]) -> None:
        step = self._step()
        if any(each.holds(step) for each in holders):
            self.held_at = step.pc

    def _run_with_hooks(self, current: _Planned) -> None:
        step, before, after = self._step(), current.before, current.after
        if self.groups.tracers:
            more_before, more_after = _instruction_hooks(self.groups.tracers)
            before, after = tuple(dict.fromkeys(before + more_before)), tuple(dict.fromkeys(after + more_after))
        notify(before, step)
        if current.execute:
            current.execute(self._batch)
        self._finish_accesses()
        notify(after, step)

    def _step(self) -> Step:
        current = self._current
        assert current.instruction is not None
        return Step(self.groups, self._batch, current.pc, current.instruction, current.execute)

    def _finish_accesses(self) -> None:
        for access in self._accesses:
            access.is_last = access is self._accesses[-1]
            notify(self._hooks.after_access, access)
        self._accesses.clear()

    def _tap(self, space: Space, use: Use, spans: Sequence[AnySpan], size: int, offset: int) -> Sequence[Any]:
        step = self._step()
        accesses = [Access(step, space, use, span, size, offset) for span in spans]
        for access in accesses:
            notify(self._hooks.on_access, access)
        if self._hooks.after_access:
            self._accesses += accesses
        return [RecordingSpan(access) for access in accesses] if use is Use.WRITE else spans
