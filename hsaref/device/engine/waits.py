"""The wait counters, to catch a register that is used before s_waitcnt has made sure of its load.

Loads end at once in the model, so this is pure bookkeeping. It depends only on the instructions that a wave
has passed, which lets a block work out its effect once for each state that it is entered in.
"""

from functools import partial
from typing import NamedTuple

from hsaref.device.lookahead import can_reach
from hsaref.device.memory import Region
from hsaref.isa import Encoding, Instruction, Kind, Operand
from hsaref.isa.immediates import wait_counts
from hsaref.isa.operands import VCC

# A wave stalls when a counter is full, so an access this many places back has ended.
VMCNT_CAPACITY = 63
LGKMCNT_CAPACITY = 15

VECTOR_MEMORY = (Encoding.FLAT, Encoding.GLOBAL, Encoding.SCRATCH, Encoding.MUBUF, Encoding.MTBUF)
_COUNTED = frozenset({Encoding.DS, Encoding.SMEM, *VECTOR_MEMORY})
_FILES = {Kind.SGPR: "s", Kind.VGPR: "v", Kind.AGPR: "a"}
_VCC = frozenset({("s", VCC), ("s", VCC + 1)})

Registers = frozenset[tuple[str, int]]


class Load(NamedTuple):
    """An access in flight, and the registers that it will write."""

    registers: Registers
    pc: int
    # A flat access may go to LDS instead, and then it is lgkmcnt that covers it.
    is_flat: bool = False


_NO_RESULT = Load(frozenset(), 0)


class InFlight(NamedTuple):
    """Oldest first. Vector memory and LDS each end in order; scalar loads end in any order."""

    vector: tuple[Load, ...] = ()
    lds: tuple[Load, ...] = ()
    scalar: frozenset[Load] = frozenset()


class MissingWait(NamedTuple):
    cause: str
    pc: int
    load_pc: int


def counts(waitcnt: Instruction) -> tuple[int, int]:
    """How many accesses an s_waitcnt leaves in flight: vmcnt and lgkmcnt."""
    vmcnt, _, lgkmcnt = wait_counts(waitcnt.fields["simm16"])
    return vmcnt, lgkmcnt


def _registers(*operands: Operand) -> Registers:
    return frozenset(
        (_FILES[operand.kind], operand.index + place)
        for operand in operands
        if operand.kind in _FILES
        for place in range(operand.dwords)
    )


def result_role(instruction: Instruction) -> str | None:
    """The operand that a memory instruction fills in later."""
    name = instruction.name
    for role in ("vdata", "sdata"):
        if role in instruction.operands:
            is_returned = instruction.fields["glc"] if "_atomic_" in name else "_store" not in name
            return role if is_returned else None
    return "vdst" if "vdst" in instruction.operands else None


def _youngest(queue: tuple[Load, ...], count: int) -> tuple[Load, ...]:
    queue = queue[max(len(queue) - count, 0) :]
    while queue and not queue[0].registers:
        queue = queue[1:]
    return queue


def _after_wait(state: InFlight, vmcnt: int, lgkmcnt: int) -> InFlight:
    if lgkmcnt:
        return InFlight(_youngest(state.vector, vmcnt), _youngest(state.lds, lgkmcnt), state.scalar)
    return InFlight(_youngest(tuple(_NO_RESULT if load.is_flat else load for load in state.vector), vmcnt))


def missing(state: InFlight, instruction: Instruction, pc: int) -> MissingWait | None:
    if not any(state):
        return None
    encoding = instruction.encoding
    own_queue = state.vector if encoding in VECTOR_MEMORY else state.lds if encoding is Encoding.DS else None
    used = _registers(*instruction.operands.values())
    if instruction.name.startswith(("s_cbranch_vcc", "v_div_fmas")):
        used |= _VCC
    for counter, queue in (("vmcnt", state.vector), ("lgkmcnt", state.lds), ("lgkmcnt", state.scalar)):
        checked = used
        if queue and queue is own_queue and not instruction.name.startswith("buffer_atomic"):
            # A load may overwrite the result of an earlier one that is sure to end first.
            result = result_role(instruction)
            checked = _registers(*(operand for role, operand in instruction.operands.items() if role != result))
        for load in queue:
            if not checked.isdisjoint(load.registers):
                file, number = min(checked & load.registers)
                cause = f"{file}{number} is used before an s_waitcnt {counter} has made sure of its load"
                return MissingWait(cause, pc, load.pc)
    return None


def advance(state: InFlight, instruction: Instruction, pc: int) -> InFlight:
    """What is in flight after an instruction."""
    encoding = instruction.encoding
    if instruction.name == "s_waitcnt":
        return _after_wait(state, *counts(instruction))
    if encoding not in _COUNTED:
        return state

    role = result_role(instruction)
    load = Load(_registers(instruction.operands[role]), pc, encoding is Encoding.FLAT) if role else _NO_RESULT
    if encoding is Encoding.SMEM:
        return state._replace(scalar=state.scalar | {load}) if role else state
    if encoding is Encoding.DS:
        return state._replace(lds=_youngest((*state.lds, load), LGKMCNT_CAPACITY))
    return state._replace(vector=_youngest((*state.vector, load), VMCNT_CAPACITY))


def needs_lds_waits(code: Region, pc: int, instructions: list[Instruction]) -> bool:
    """Whether a block, which ends at `pc`, has a load straight to LDS, or an LDS write that may outlast a barrier."""
    # How many DS instructions have followed the last write. After a flat one, none counts.
    younger, is_flat = None, False
    for instruction in instructions:
        name = instruction.name
        if instruction.fields.get("lds") and "_load" in name:
            return True
        if name.startswith("flat_store") or (
            instruction.encoding is Encoding.DS and "vdst" not in instruction.operands
        ):
            younger, is_flat = 0, instruction.encoding is Encoding.FLAT
        elif younger is not None:
            after = _towards_barrier(is_flat, pc, instruction, younger)
            if after is True:
                return True
            younger = None if after is False else after
    return younger is not None and can_reach(
        code, instructions[0].processor, pc, younger, partial(_towards_barrier, is_flat)
    )


def _towards_barrier(is_flat: bool, pc: int, instruction: Instruction, younger: int) -> int | bool:
    name = instruction.name
    # A function starts and ends with a wait for everything.
    if (name == "s_waitcnt" and counts(instruction)[1] <= younger) or name in ("s_swappc_b64", "s_endpgm"):
        return False
    if name == "s_barrier":
        return True
    younger += instruction.encoding is Encoding.DS and not is_flat
    return younger if younger < LGKMCNT_CAPACITY else False
