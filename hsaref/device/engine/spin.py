"""Proving that a kernel spins: its waves come back to the very same state, having changed no shared memory.

Each wave is then in a loop that only a store from outside could end. A loop that counts its rounds is not caught.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hsaref.device.engine.runner import Outcome, Runner
from hsaref.device.observer import Observer
from hsaref.isa.effects import Trait

if TYPE_CHECKING:
    from hsaref.device.events import Access, Step
    from hsaref.device.gpu import Gpu
    from hsaref.device.reference.watch import Watchers
    from hsaref.isa import Instruction

# The rounds within which a state must come back. A loop that neither polls nor sleeps is most likely at work.
ROUNDS = {Outcome.POLLED: 64, Outcome.SLEPT: 64, Outcome.RAN_LONG: 4}


class SpinProbe(Observer):
    """Watching accesses is slow, so it starts on that only once some waves' registers have come back."""

    def __init__(self, gpu: Gpu, watchers: Watchers) -> None:
        self._gpu = gpu
        self._watchers = watchers
        self._is_watching = False
        self._gws = self._gws_state()
        self._before: dict[Access, NDArray[np.uint8]] = {}
        self._states: dict[Runner, set[bytes]] = defaultdict(set)
        self._repeating: set[Runner] = set()
        self.saw_progress = False

    def has_proven(self, runners: Iterable[Runner]) -> bool:
        return self._repeating.issuperset(runners) and self._gws == self._gws_state()

    def end_round(self, runner: Runner, outcome: Outcome) -> None:
        if self.saw_progress or runner in self._repeating:
            return
        states, state = self._states[runner], _fingerprint(runner)
        if state in states and self._is_watching:
            self._repeating.add(runner)
        elif state in states:
            self._is_watching = True
            self._watchers.admit(self)
            self._states.clear()
        elif len(states) >= ROUNDS[outcome]:
            self.saw_progress = True
        states.add(state)

    def wants(self, pc: int, instruction: Instruction) -> bool:
        return not instruction.effects.traits.isdisjoint((Trait.CLOCK, Trait.MESSAGE))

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


def _fingerprint(runner: Runner) -> bytes:
    """At the end of a round, when the cohort has the registers of every wave.

    A turn may end anywhere in a loop, so the places of the waves are part of it.
    """
    cohort, digest = runner.cohort, hashlib.sha256(repr(sorted(runner.gatherings())).encode())
    for part in (cohort.scalars, cohort.vectors, cohort.used_scratch):
        digest.update(part.tobytes())
    return digest.digest()
