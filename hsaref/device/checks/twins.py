"""Finding out what a suspect value affects, by trying the instruction with other values in its place.

Each wave has two twins. In them, memory that was never written or is out of range held other bits than it does.
Only their differences from the real registers are kept, and only instructions that touch those are run again. So no
instruction needs a rule of its own, and bits that are masked off, shifted out or not selected simply drop out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hsaref.device.events import Access, Space, StandIn, Step
from hsaref.device.instructions.operands import is_vector_register, vector_slot
from hsaref.device.vocabulary.fault import Fault
from hsaref.device.waves.access import Use
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.lanes import WAVE_SIZE, WORD, Vector, bits, collapsed, expand
from hsaref.device.waves.overruns import Overrun
from hsaref.device.waves.registers import EXEC, M0, SCC, VCC, scalar_word, vector_word
from hsaref.device.waves.spans import AnySpan
from hsaref.isa import Encoding, Instruction, Kind, Operand

TWINS = 2
# Whether it is a vector register, and its slot.
Register: TypeAlias = tuple[bool, int]


class Origin(NamedTuple):
    """The load that a suspect value came from."""

    pc: int
    memory: object
    # Says where in memory that was, for a check that keeps no other record of it.
    describe: Callable[[], str] = str


def registers_of(*operands: Operand) -> Iterator[Register]:
    for operand in operands:
        if is_vector_register(operand):
            yield from ((True, vector_slot(operand) + place) for place in range(operand.dwords))
        elif operand.kind is Kind.SGPR:
            yield from ((False, operand.index + place) for place in range(operand.dwords))


def _all_registers(instruction: Instruction) -> set[Register]:
    name, registers = instruction.name, set(registers_of(*instruction.operands.values()))
    is_special = any(operand.kind is Kind.SPECIAL for operand in instruction.operands.values())
    if is_special or (name.startswith("s_") and instruction.encoding is not Encoding.SMEM):
        registers.add((False, SCC))
    if is_special or name.startswith(("s_cbranch_vcc", "v_div_fmas")):
        registers |= {(False, VCC), (False, VCC + 1)}
    if "movrel" in name:
        registers |= {(False, slot) for slot in range(M0 + 1)}
    return registers


def _word(batch: Batch, register: Register) -> Vector:
    is_vector, slot = register
    if is_vector:
        return bits(vector_word(batch.v[slot], slot))
    return np.asarray(scalar_word(batch.s[slot], slot)).astype(np.uint32)


class _StoredSpan(StandIn):
    """What a twin writes goes nowhere."""

    def store(self, values: Vector, at: int) -> None:
        self._access.stored.append((at, values))


class _DroppedSpan:
    """Nor does what it writes outside its memory."""

    def __init__(self, span: AnySpan) -> None:
        self.lanes, self.aligned = span.lanes, span.aligned

    def store(self, values: Vector, at: int) -> None:
        pass


class Trial(NamedTuple):
    """The twins after an instruction, and their writes in order."""

    batches: list[Batch]
    writes: list[list[Access]]
    registers: set[Register]
    origin: Origin


class Twins:
    """For the waves of one run of workgroups."""

    def __init__(self, waves: int) -> None:
        self._waves = waves
        # XORed with a register, these give the twins': [twin, wave, lane].
        self._differences: dict[Register, NDArray[np.uint32]] = {}
        self._origins: dict[Register, Origin] = {}

    def __bool__(self) -> bool:
        return bool(self._differences)

    def origin(self, step: Step) -> Origin | None:
        """Of a value that differs in any register that the instruction reads or writes."""
        touched = _all_registers(step.instruction) & self._differences.keys()
        results = set(registers_of(*(each for role, each in step.instruction.operands.items() if role.endswith("dst"))))
        origin = None
        for register in sorted(touched, key=lambda register: (register in results, register)):
            differs = self._differences[register][:, step.batch.waves].any(axis=0)
            if (differs & step.batch.active).any():
                return self._origins[register]
            if origin is None and differs.any():
                origin = self._origins[register]
        return origin

    def find(
        self, batch: Batch, operands: Sequence[Operand], bits: int = WORD
    ) -> tuple[int, int | None, Origin] | None:
        """The row and the lane of an active lane in which one of these operands differs, in any of some bits."""
        for register in registers_of(*operands):
            if register in self._differences:
                differs = (self._differences[register][:, batch.waves] & bits).any(axis=0) & batch.active
                if differs.any():
                    row, lane = divmod(int(differs.argmax()), WAVE_SIZE)
                    return row, lane if register[0] else None, self._origins[register]
        return None

    def clear(self, batch: Batch, operand: Operand) -> None:
        """The active lanes of an operand are about to get a defined value."""
        for register in registers_of(operand):
            if register in self._differences:
                kept = ~batch.active if register[0] else False
                self._set(register, batch, self._differences[register][:, batch.waves] * kept, self._origins[register])

    def drop_unread(self, step: Step) -> None:
        """Forget the registers that these waves will never read again."""
        for register in [register for register in self._differences if not step.may_read(*register)]:
            if self._differences[register][:, step.batch.waves].any():
                self._set(register, step.batch, np.zeros((), np.uint32), self._origins[register])

    def give_up(self, step: Step) -> None:
        """The twins cannot go another way than the real waves, so forget the loads that this instruction depends on."""
        loads = {self._origins[each].pc for each in _all_registers(step.instruction) & self._differences.keys()}
        for register in [register for register, origin in self._origins.items() if origin.pc in loads]:
            del self._differences[register], self._origins[register]

    def run(
        self,
        step: Step,
        origin: Origin,
        reads: Callable[[Access, int], Any],
        overruns: Callable[[Step, Overrun, int], Any],
    ) -> Trial:
        """Call it before the instruction itself has changed anything. The functions give a twin's spans to read."""
        real, registers = step.batch, _all_registers(step.instruction)
        trial = Trial([real.fork() for _ in range(TWINS)], [[] for _ in range(TWINS)], registers, origin)

        def tap(space: Space, use: Use, spans: Sequence[AnySpan], size: int, offset: int) -> list[Any]:
            accesses = [Access(step, space, use, span, size, offset) for span in spans]
            if use is Use.WRITE:
                trial.writes[twin] += accesses
                return [_StoredSpan(access) for access in accesses]
            return [reads(access, twin) for access in accesses]

        def on_mistake(mistake: Overrun | Fault) -> None:
            if isinstance(mistake, Overrun):
                mistake.span = _DroppedSpan(mistake.span) if mistake.noun == "write" else overruns(step, mistake, twin)

        residents = real.residents
        real_hooks, (residents.tap, residents.on_mistake) = (residents.tap, residents.on_mistake), (tap, on_mistake)
        try:
            for twin, batch in enumerate(trial.batches):
                for register in registers & self._differences.keys():
                    value = _word(real, register) ^ self._differences[register][twin, real.waves]
                    if register[0]:
                        batch.v[register[1]] = value
                        batch.ignore_exec(register[1])
                    else:
                        batch.s[register[1]] = collapsed(value.astype(np.int64))
                with suppress(Fault):  # for the instruction itself to raise, if it does
                    step.execute(batch)
                batch.settle()
        finally:
            residents.tap, residents.on_mistake = real_hooks
        return trial

    def compare(self, real: Batch, trial: Trial) -> None:
        """After the instruction itself has run."""
        real.settle()
        for register in trial.registers - {(False, EXEC), (False, EXEC + 1)}:
            shape = real.shape if register[0] else (real.size, 1)
            value = _word(real, register)
            differences = np.stack([expand(np.asarray(value ^ _word(twin, register)), shape) for twin in trial.batches])
            is_same = register in self._differences and np.array_equal(
                differences, self._differences[register][:, real.waves]
            )
            if not is_same:
                self._set(register, real, differences, trial.origin)

    def _set(self, register: Register, batch: Batch, differences: NDArray[np.uint32], origin: Origin) -> None:
        if differences.any():
            if register not in self._differences:
                self._differences[register] = np.zeros((TWINS, self._waves, differences.shape[2]), np.uint32)
            self._differences[register][:, batch.waves] = differences
            self._origins[register] = origin
        elif register in self._differences:
            self._differences[register][:, batch.waves] = 0
            if not self._differences[register].any():
                del self._differences[register], self._origins[register]
