"""Following a suspect value from its load until it is used or gone. The checks say what is suspect, and report it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from hsaref.device.checks.overlays import Bytes
from hsaref.device.checks.sites import ADDRESS_ROLES
from hsaref.device.checks.twins import Origin, Trial, Twins
from hsaref.device.engine import waits
from hsaref.device.events import Access, Step, Workgroups
from hsaref.device.observer import Observer
from hsaref.device.waves.lanes import unpack
from hsaref.device.waves.overruns import Overrun
from hsaref.isa import Encoding

_MOST_PARKED = 256
_MEMORY = (Encoding.DS, Encoding.SMEM, *waits.VECTOR_MEMORY)
_BETWEEN_LANES = ("ds_swizzle", "ds_permute", "ds_bpermute")


class Trail:
    """Where suspect values have got to, in the workgroups that are on the GPU together."""

    def __init__(self, groups: Workgroups) -> None:
        self.twins = Twins(groups.residents.waves)
        # Of the instruction that is running.
        self.trial: Trial | None = None
        self.writes_done = 0
        # Where such values have been put in LDS and scratch, so that a report names their first load.
        self._parked: dict[tuple[str, int, int], Origin] = {}

    def park(self, access: Access, origin: Origin) -> None:
        self._parked.pop((access.space, access.start, access.end), None)
        self._parked[access.space, access.start, access.end] = origin
        if len(self._parked) > _MOST_PARKED:
            del self._parked[next(iter(self._parked))]

    def parked_at(self, space: str, address: int) -> Origin | None:
        for (parked_in, start, end), origin in reversed(self._parked.items()):
            if parked_in == space and start <= address < end:
                return origin
        return None


class Follower(Observer, ABC):
    """It keeps a `Trail` in the workgroups' notes. A value is used if it decides an address, a branch or an atomic."""

    # A compare-and-swap of one byte carries the rest of its dword along, which a check may have to allow for.
    lets_swaps_pass = False

    @abstractmethod
    def twin_reads(self, access: Access, twin: int) -> Any:
        """The span that a twin loads from."""

    def twin_overruns(self, step: Step, overrun: Overrun, twin: int) -> Any:
        """The same, for the lanes of a read that reach outside their memory."""
        return overrun.span

    @abstractmethod
    def stored(self, access: Access, origin: Origin, twins_values: list[Bytes]) -> None:
        """After a write that may hold suspect bits, with what each twin has stored in its place."""

    @abstractmethod
    def found(self, step: Step, effect: str, row: int, lane: int | None, origin: Origin) -> None: ...

    def wants(self, pc: int, instruction: object) -> bool:
        """Instructions are followed only while some register holds a suspect value."""
        return False

    def start(self, step: Step, origin: Origin) -> None:
        """The instruction, which has changed nothing yet, is loading a suspect value."""
        trail: Trail = step.groups.notes[self]
        if trail.trial is None and "src2" not in step.instruction.name:
            trail.trial = trail.twins.run(step, origin, self.twin_reads, self.twin_overruns)
        if self not in step.groups.tracers:
            step.groups.tracers.append(self)

    def on_instruction(self, step: Step) -> None:
        trail: Trail = step.groups.notes[self]
        instruction, twins = step.instruction, trail.twins
        if step.execute is None or (origin := twins.origin(step)) is None:
            return
        name, operands = instruction.name, instruction.operands
        if instruction.encoding in _MEMORY and not name.startswith(_BETWEEN_LANES):
            result = waits.result_role(instruction)
            is_store = "_store" in name or name.startswith("ds_write")
            is_load = "_load" in name or name.startswith(("ds_read", "s_mem"))
            if found := twins.find(step.batch, [operands[role] for role in ADDRESS_ROLES if role in operands]):
                self.found(step, "decides an address", *found)
                return twins.give_up(step)
            if not (is_store or is_load) or "src2" in name:
                data = [operands[role] for role in ("data", "data0", "data1", "vdata", "sdata") if role in operands]
                if not (self.lets_swaps_pass and "cmp" in name) and (found := twins.find(step.batch, data)):
                    self.found(step, "goes into an atomic update", *found)
            if not (is_store or "d16" in name) or "src2" in name:
                if result:
                    twins.clear(step.batch, operands[result])
                return
        elif name.startswith("s_sendmsg"):
            return
        trail.trial = twins.run(step, origin, self.twin_reads, self.twin_overruns)

    def after_access(self, access: Access) -> None:
        trail: Trail | None = access.step.groups.notes.get(self)
        if trail is None or trail.trial is None:
            return
        if access.kind == "write":
            values = [writes[trail.writes_done].values for writes in trail.trial.writes]
            trail.writes_done += 1
            self.stored(access, trail.trial.origin, values)
        if access.is_last:
            self.after_instruction(access.step)

    def after_instruction(self, step: Step) -> None:
        trail: Trail | None = step.groups.notes.get(self)
        if trail is None or trail.trial is None:
            return
        trial, trail.trial, trail.writes_done = trail.trial, None, 0
        real = step.batch
        for twin in trial.batches:
            if np.any(rows := np.not_equal(twin.pc, real.pc)):
                self.found(step, "decides a branch", int(np.argmax(rows)), None, trial.origin)
                return trail.twins.give_up(step)
            if np.any(twin.exec != real.exec):
                lanes = unpack(twin.exec ^ real.exec)
                row, lane = divmod(int(lanes.argmax()), lanes.shape[1])
                self.found(step, "decides a branch", row, lane, trial.origin)
                return trail.twins.give_up(step)
        trail.twins.compare(real, trial)
