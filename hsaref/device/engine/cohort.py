"""Scheduling the waves of some workgroups: they part at branches, meet again, and wait at barriers.

The waves at the lowest PC run first, so that those which skipped ahead are caught up with. The head of a loop counts
as its end, so that waves start each round together. A loop that goes on for long, or that polls memory, rests until
all other waves have had a turn, so no spinning wave starves another.
The order depends on the program and its data alone, never on the clock.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator
from time import monotonic
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hsaref.device.engine.program import Block, Program
from hsaref.device.waves.batch import Batch, Stop
from hsaref.device.waves.fault import Fault
from hsaref.device.waves.lanes import collapsed
from hsaref.device.waves.registers import EVERYTHING, EXEC, Needs
from hsaref.device.waves.residents import Residents

if TYPE_CHECKING:
    from hsaref.device.engine.grid import Grid
    from hsaref.device.engine.watch import Watch

Waves = NDArray[np.intp]
# A PC and a MODE: waves must agree on both to run together.
Position = tuple[int, int]
Waiting = dict[Position, list[Waves]]

# Backward jumps in a turn, and how many of them one jump counts for if its loop polls memory.
TURN = 2048
POLLING_JUMP = 512
# How many rounds of a one-block loop, over all its waves, may pass without a look at the clock.
UNCHECKED_ROUNDS = 64
# How many lanes are let into a compare-and-swap loop for each that succeeds in a round.
CONTENDERS_PER_WINNER = 8
_MAY_BE_SURVIVED = ("out-of-bounds", "use-after-free", "register-out-of-range")


class Outcome(enum.Enum):
    FINISHED = enum.auto()
    OUT_OF_TIME = enum.auto()
    HELD = enum.auto()
    # Every wave has had a turn: some just ran long, some polled memory, or they went to sleep.
    RAN_LONG = enum.auto()
    POLLED = enum.auto()
    SLEPT = enum.auto()


class Cohort:
    # Set for as long as it runs.
    supervisor: Grid

    def __init__(self, residents: Residents, program: Program, start: Position, runs: dict[Block, int]) -> None:
        self.residents = residents
        self._program = program
        self.watch: Watch | None = None
        # How many waves have run each block.
        self._runs = runs
        started = residents.scalars.values[EXEC]
        waves = np.arange(residents.waves) if type(started) is int else np.flatnonzero(started)
        self.live = len(waves)
        self.batch: Batch | None = Batch(residents, waves, *start)
        # The state of the running batch's wait counters, as a scalar value; and that of each waiting wave.
        self._batch_waits: Any = 0
        self._waits = np.zeros(residents.waves, np.int64)
        self._ready: Waiting = {}
        self._resting: Waiting = {}
        self._at_barrier: Waiting = {}
        # The block in which an observer has held the batch, and where that starts.
        self._held: tuple[Block, int] | None = None
        self._patience = TURN
        self._rest_reasons: set[Outcome] = set()

    def positions(self) -> Iterator[tuple[Position, Waves, bool]]:
        """Each place that waves are at, those waves, and whether they wait at a barrier."""
        if batch := self.batch:
            held_at = self.watch.held_at if self.watch else None
            yield (held_at or batch.pc, batch.mode), batch.waves, False
        for waiting in (self._ready, self._resting, self._at_barrier):
            for position, parts in waiting.items():
                yield position, np.concatenate(parts), waiting is self._at_barrier

    def run(self, until: float) -> Outcome:
        while True:
            if self.batch is None:
                if not self._ready:
                    self._open_barriers()
                    if self.watch:
                        for (pc, _), parts in self._ready.items():
                            self.watch.pass_barrier(pc, np.concatenate(parts))
                if not self._ready:
                    self._ready, self._resting = self._resting, {}
                    return self._end_round() if self._ready else Outcome.FINISHED
                self.batch = self._next_batch()
            if outcome := self._run_batch(self.batch, until):
                return outcome

    def _end_round(self) -> Outcome:
        reasons, self._rest_reasons = self._rest_reasons, set()
        return reasons.pop() if len(reasons) == 1 else Outcome.POLLED

    def _rank(self, position: Position) -> int:
        return self._program.loop_ends.get(position[0], position[0])

    def _take_ready(self) -> tuple[Position, Waves]:
        position = min(self._ready, key=self._rank)
        parts = self._ready.pop(position)
        return position, parts[0] if len(parts) == 1 else np.sort(np.concatenate(parts))

    def _next_batch(self) -> Batch:
        position, waves = self._take_ready()
        self._batch_waits = collapsed(self._waits[waves])
        return Batch(self.residents, waves, *position)

    def _run_batch(self, batch: Batch, until: float) -> Outcome | None:
        """Run blocks until the batch must make way. Returns an outcome if the cohort must too."""
        program, runs, size = self._program, self._runs, batch.size
        blocks, mode = program.blocks, batch.mode
        others = min(map(self._rank, self._ready)) if self._ready else None
        while True:
            if self._held:
                (block, start), self._held = self._held, None
            else:
                start = batch.pc
                block = blocks.get((start, mode)) or program.block(start, mode)
                waits = self._batch_waits
                if type(waits) is int and waits in block.waits:
                    self._batch_waits = block.waits[waits]
                else:
                    self._advance_waits(block)
                runs[block] = runs.get(block, 0) + size
                batch.pc = block.end
            if self.watch:
                self.watch.run(batch, block)
                if self.watch.held_at is not None:
                    self._held = block, start
                    return Outcome.HELD
                if not self.watch.is_needed:
                    self.watch = None
            else:
                if batch.is_masked and program.liveness is None:
                    program.note_masking(size)
                if block.until_hot:
                    block.until_hot -= 1
                    if not block.until_hot:
                        block.fuse()
                spare = self._spare_rounds(block, start, size, others, until) if block.is_tight_loop else 0
                if mistake_at := self._run_steps(batch, block, start, spare):
                    self._run_again(batch, block, mistake_at)

            pc = batch.pc
            if batch.stop:
                if batch.stop is not Stop.BARRIER or size != self.live:
                    return self._stop(batch)
                batch.stop = None
                if self.watch:
                    self.watch.pass_barrier(pc, batch.waves)
            has_parted = type(pc) is not int or batch.mode is not mode
            if has_parted or pc <= start:
                self._patience -= 1
                if batch.polled or self._patience <= 0:
                    outcome = self._review_loop(batch)
                    if outcome or self.batch is None:
                        return outcome
            if has_parted or (others and self._rank((pc, mode)) >= others):
                self._park(batch, self._ready)
                return Outcome.OUT_OF_TIME if monotonic() > until else None
            if monotonic() > until:
                return Outcome.OUT_OF_TIME

    def _run_steps(self, batch: Batch, block: Block, start: int, spare: int) -> int | None:
        """Run a block, and up to `spare` more rounds of it while it branches back to its start.

        It stops at a mistake that a GPU may survive, and returns that instruction's PC.
        """
        repeats = 0
        try:
            while True:
                for step in block.steps:
                    step(batch)
                if repeats == spare or type(batch.pc) is not int or batch.pc != start or batch.polled:
                    return None
                repeats, batch.pc = repeats + 1, block.end
        except Fault as fault:
            fault.pc = block.pc_of(step)
            if fault.kind not in _MAY_BE_SURVIVED:
                raise
            return fault.pc
        finally:  # the rounds before a fault have run too
            if repeats:
                self._runs[block] += repeats * batch.size
                self._patience -= repeats

    def _run_again(self, batch: Batch, block: Block, pc: int) -> None:
        """The rest of a block, under a watch that can judge the mistake of its first instruction."""
        watch = self.supervisor.watch(self)
        watch.held_at = pc
        watch.run(batch, block)
        self.watch = watch if watch.is_needed else None

    def _spare_rounds(self, block: Block, start: int, size: int, others: int | None, until: float) -> int:
        """How often a block may branch back to its own start with nothing for the scheduler to decide in between."""
        if until == -math.inf:  # a seed's turns are counted in blocks, so it asks for one at a time
            return 0
        waits = self._batch_waits
        is_steady = type(waits) is int and block.waits.get(waits) == waits
        goes_first = not others or self._program.loop_ends.get(start, start) < others
        return max(0, min(self._patience - 1, UNCHECKED_ROUNDS // size)) if is_steady and goes_first else 0

    def _stop(self, batch: Batch) -> Outcome | None:
        if batch.stop is Stop.SLEEP:
            return self._rest(batch, Outcome.SLEPT)
        if batch.stop is Stop.BARRIER:
            self._park(batch, self._at_barrier)
        else:
            self.live -= batch.size
            self.batch = None
        return None

    def _review_loop(self, batch: Batch) -> Outcome | None:
        """At a backward jump, let the batch rest if its turn is over."""
        share, batch.winning_share = batch.winning_share, 0.0
        is_waiting, batch.polled = batch.polled and not share, False
        if is_waiting:
            self._patience -= POLLING_JUMP
        if self._patience <= 0:
            return self._rest(batch, Outcome.POLLED if is_waiting else Outcome.RAN_LONG)
        contenders = math.ceil(batch.size * share * CONTENDERS_PER_WINNER)
        if share and batch.size > 4 * contenders:
            # Nearly all would fail again and again, at a cost that grows as the square of their number.
            parted: Waiting = {}
            self._park(batch, parted)
            for position, (waves,) in parted.items():
                for waiting, part in ((self._ready, waves[:contenders]), (self._resting, waves[contenders:])):
                    if len(part):
                        waiting.setdefault(position, []).append(part)
            self._rest_reasons.add(Outcome.RAN_LONG)
        return None

    def _advance_waits(self, block: Block) -> None:
        waits = self._batch_waits
        if block.needs_lds_waits:
            self.supervisor.watch_lds(self)
        if type(waits) is int:
            self._batch_waits, lacking = self._program.waits_after(block, waits)
            for missing in lacking:
                self.supervisor.lacks_wait(self, 0, missing)
            return
        # Waves that came by different ways keep their own counters, so none is blamed for another's loads.
        after = np.zeros(waits.max() + 1, np.int64)
        for number in np.flatnonzero(np.bincount(waits)).tolist():
            after[number], lacking = self._program.waits_after(block, number)
            for missing in lacking:
                self.supervisor.lacks_wait(self, int(np.argmax(waits == number)), missing)
        self._batch_waits = collapsed(after[waits])

    def _rest(self, batch: Batch, reason: Outcome) -> Outcome | None:
        self._patience = TURN
        self._rest_reasons.add(reason)
        batch.stop, batch.polled = None, False
        if batch.size == self.live and type(batch.pc) is int and type(batch.mode) is int:
            return self._end_round()
        self._park(batch, self._resting)
        return None

    def _park(self, batch: Batch, waiting: Waiting) -> None:
        self._waits[batch.waves] = self._batch_waits
        self.batch = None
        live = idle = 0
        for pc, waves, rows in _parts(batch.pc, batch.waves):
            modes = batch.mode if type(batch.mode) is int else batch.mode[rows]
            for mode, alike, _ in _parts(modes, waves):
                waiting.setdefault((pc, mode), []).append(alike)
                needs = self._program.needs(pc, mode)
                live, idle = live | needs.live, idle | needs.idle
        batch.save(EVERYTHING if self.watch else Needs(live, idle))

    def _open_barriers(self) -> None:
        """Let each workgroup go on whose waves are all at a barrier, or have ended."""
        arrived, self._at_barrier = self._at_barrier, {}
        if not (self._resting and arrived):
            self._ready = arrived
            return
        per_group = self.residents.waves_per_group
        is_held = np.zeros(self.residents.groups, bool)
        for parts in self._resting.values():
            is_held[np.concatenate(parts) // per_group] = True
        for position, parts in arrived.items():
            waves = np.sort(np.concatenate(parts))
            held = is_held[waves // per_group]
            for waiting, part in ((self._at_barrier, waves[held]), (self._ready, waves[~held])):
                if len(part):
                    waiting[position] = [part]


def _parts(values: Any, waves: Waves) -> Iterator[tuple[int, Waves, Any]]:
    """Each value that a scalar has, the waves that have it, and their places among `waves`."""
    if type(values) is int:
        yield values, waves, slice(None)
        return
    values = values.ravel()
    lowest, highest = values.item(values.argmin()), values.item(values.argmax())
    at_lowest, at_highest = values == lowest, values == highest
    yield lowest, waves[at_lowest], at_lowest
    if lowest != highest:
        yield highest, waves[at_highest], at_highest
    # A branch has only two ways, but a jump to an address in a register can have more.
    for value in set(values[at_lowest == at_highest].tolist()) - {lowest}:
        places = values == value
        yield value, waves[places], places
