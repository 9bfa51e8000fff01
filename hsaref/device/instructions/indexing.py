"""Registers chosen by M0, and the two modes that change what vector instructions do: indexing and VSKIP.

While VGPR indexing is on, a batch's `mode` carries a copy of M0 above MODE's 32 bits. Waves with different indices
thus run apart, and each instruction is bound to the registers that it really uses.
"""

from functools import partial

import attrs
import numpy as np

from hsaref.device.instructions.operands import is_vector_register, scalar_reader, sgpr_reader, sgpr_writer
from hsaref.device.instructions.scalar import choose
from hsaref.device.instructions.table import Binder, Semantics, Site, Step, binder
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.fault import Fault
from hsaref.device.waves.lanes import WORD, Scalar, collapsed
from hsaref.device.waves.mode import Mode
from hsaref.device.waves.registers import FLAT_SCRATCH, M0
from hsaref.isa import Instruction, Kind

# M0 holds the index, and a bit for each operand that it applies to.
_INDEX, _ENABLES = 0x00FF, 0xF000
_ENABLE_BITS = {"src0": 12, "src1": 13, "src2": 14, "vdst": 15}

_m0 = sgpr_reader(M0)


def set_mode(batch: Batch, mode: Scalar) -> None:
    """For an instruction that ends its block."""
    copy = choose(mode & Mode.GPR_INDEXING, _m0(batch) & (_INDEX | _ENABLES), 0)
    mode = collapsed(mode & WORD | copy << 32)
    if type(mode) is not int or mode != batch.mode:
        batch.mode = mode


@binder("s_set_gpr_idx_on", "s_set_gpr_idx_idx", "s_set_gpr_idx_mode", ends_block=True)
def _set_indexing(site: Site) -> Step:
    index = scalar_reader(site.operands["src0"]) if "src0" in site.operands else _m0
    enables = site.fields.get("mode", site.fields.get("simm16"))
    turns_on = Mode.GPR_INDEXING if site.instruction.name == "s_set_gpr_idx_on" else 0

    def step(batch: Batch) -> None:
        m0 = _m0(batch) & ~_INDEX | index(batch) & _INDEX
        batch.s[M0] = m0 if enables is None else m0 & ~_ENABLES | enables << 12 & _ENABLES
        set_mode(batch, batch.mode | turns_on)

    return step


@binder(ends_block=True)
def s_set_gpr_idx_off(site: Site) -> Step:
    return lambda batch: set_mode(batch, batch.mode & ~Mode.GPR_INDEXING)


@binder(ends_block=True)
def s_setvskip(site: Site) -> Step:
    value, bit = (scalar_reader(site.operands[role]) for role in ("src0", "src1"))

    def step(batch: Batch) -> None:
        skips = value(batch) >> (bit(batch) & 31) & 1
        set_mode(batch, batch.mode & ~Mode.VSKIP | skips * Mode.VSKIP)

    return step


def is_skipped(instruction: Instruction, mode: Mode) -> bool:
    return bool(mode & Mode.VSKIP) and not instruction.name.startswith("s_")


def indexed(instruction: Instruction, mode: Mode) -> Instruction:
    """An instruction with the index added to its registers."""
    m0 = mode >> 32
    is_mfma = instruction.name.startswith(("v_mfma", "v_smfmac"))
    if not m0 & _INDEX or not instruction.name.startswith("v_") or is_mfma:
        return instruction
    operands = dict(instruction.operands)
    for role, operand in instruction.operands.items():
        if is_vector_register(operand) and role in _ENABLE_BITS and m0 >> _ENABLE_BITS[role] & 1:
            operands[role] = attrs.evolve(operand, index=operand.index + (m0 & _INDEX))
    return attrs.evolve(instruction, operands=operands)


def watching_m0(semantics: Semantics, site: Site) -> Semantics:
    """While indexing is on, any instruction that may write M0 has to bring the copy up to date."""
    names_m0 = any(operand.kind is Kind.SGPR and operand.index == M0 for operand in site.operands.values())
    if names_m0 and site.mode & Mode.GPR_INDEXING:
        return semantics._replace(bind=partial(_then_copy_m0, semantics.bind), ends_block=True)
    return semantics


def _then_copy_m0(bind: Binder, site: Site) -> Step:
    run = bind(site)

    def step(batch: Batch) -> None:
        if run:
            run(batch)
        set_mode(batch, batch.mode)

    return step


def _indexed_sgprs(batch: Batch, first: int, dwords: int) -> list[tuple[int | None, Scalar]]:
    """Each SGPR that M0 picks for some waves, or None beyond the last; and which waves those are."""
    m0 = collapsed(_m0(batch))
    indices = [m0] if type(m0) is int else np.unique(m0).tolist()
    if first + indices[-1] + dwords > FLAT_SCRATCH:
        cause = f"M0 is {indices[-1]}, which leads from s{first} beyond the SGPRs"
        batch.residents.survive(Fault("register-out-of-range", cause))
    return [(first + index if first + index + dwords <= FLAT_SCRATCH else None, m0 == index) for index in indices]


@binder("s_movrels_b32", "s_movrels_b64")
def _move_from_indexed(site: Site) -> Step:
    source = site.operands["src0"]
    write = sgpr_writer(site.operands["sdst"].index, source.dwords)

    def step(batch: Batch) -> None:
        value: Scalar = 0
        for slot, waves in _indexed_sgprs(batch, source.index, source.dwords):
            value = choose(waves, sgpr_reader(slot or 0, source.dwords)(batch), value)
        write(batch, value)

    return step


@binder("s_movreld_b32", "s_movreld_b64")
def _move_to_indexed(site: Site) -> Step:
    read, destination = scalar_reader(site.operands["src0"]), site.operands["sdst"]
    first, dwords = destination.index, destination.dwords

    def step(batch: Batch) -> None:
        value = read(batch)
        for slot, waves in _indexed_sgprs(batch, first, dwords):
            if slot is not None:
                sgpr_writer(slot, dwords)(batch, choose(waves, value, sgpr_reader(slot, dwords)(batch)))

    return step
