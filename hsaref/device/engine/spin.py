"""Proving that a kernel spins: its waves come back to the very same state, having changed no shared memory.

Each wave is then in a loop that only a store from outside could end. A loop that counts its rounds is not caught.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hsaref.device.engine.cohort import Cohort, Outcome
from hsaref.device.observer import Observer
from hsaref.device.waves.registers import Pair

if TYPE_CHECKING:
    from hsaref.device.engine.accesses import Access
    from hsaref.device.engine.events import Step
    from hsaref.device.gpu import Gpu
    from hsaref.isa import Instruction

# The rounds within which a state must come back. A loop that neither polls nor sleeps is most likely at work.
ROUNDS = {Outcome.POLLED: 64, Outcome.SLEPT: 64, Outcome.RAN_LONG: 2}
_REACH_OUTSIDE = ("s_memtime", "s_memrealtime", "s_sendmsg")


class SpinProbe(Observer):
    """It only looks, so the order in which waves run stays the same."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._gws = self._gws_state()
        self._before: dict[Access, NDArray[np.uint8]] = {}
        self._states: dict[Cohort, set[bytes]] = defaultdict(set)
        self._repeating: set[Cohort] = set()
        self.saw_progress = False

    def has_proven(self, cohorts: Iterable[Cohort]) -> bool:
        return self._repeating.issuperset(cohorts) and self._gws == self._gws_state()

    def end_round(self, cohort: Cohort, outcome: Outcome) -> None:
        if self.saw_progress or cohort in self._repeating:
            return
        states, state = self._states[cohort], _fingerprint(cohort)
        if state in states:
            self._repeating.add(cohort)
        elif len(states) >= ROUNDS[outcome]:
            self.saw_progress = True
        states.add(state)

    def wants(self, pc: int, instruction: Instruction) -> bool:
        return instruction.name.startswith(_REACH_OUTSIDE)

    def on_instruction(self, step: Step) -> None:
        self.saw_progress = True

    def on_access(self, access: Access) -> None:
        if access.kind != "read" and access.space != "scratch" and not self.saw_progress:
            self._before[access] = access.read()

    def after_access(self, access: Access) -> None:
        if access in self._before and not np.array_equal(self._before.pop(access), access.read()):
            self.saw_progress = True

    def _gws_state(self) -> dict[int, dict[str, int]]:
        return {number: dict(vars(resource)) for number, resource in self._gpu.gws.items()}


def _fingerprint(cohort: Cohort) -> bytes:
    digest = hashlib.sha256()

    def add(name: object, value: Any) -> None:
        if isinstance(value, Pair):
            name, value = (name, value.first), value.value
        array = np.asarray(value)
        digest.update(repr((name, array.shape, array.dtype.str)).encode())
        digest.update(array.tobytes())

    residents, batch = cohort.residents, cohort.batch
    files: list[dict[int, Any]] = [residents.scalars.values, residents.vectors.values]
    if batch is not None:
        batch.settle()
        files += [batch.s, batch.v]
    for number, file in enumerate(files):
        for slot in sorted(file):
            add((number, slot), file[slot])
    for position, waves, is_at_barrier in sorted(cohort.positions(), key=lambda each: (each[0], each[2])):
        add((position, is_at_barrier), np.sort(waves))
    add("scratch", residents.used_scratch)
    return digest.digest()
