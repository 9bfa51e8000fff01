"""What the liveness analysis believes of each instruction is so: all that it takes for unread may hold anything."""

import random

import numpy as np
import pytest
from hsaref.device.engine.uses import ALWAYS_LIVE, uses
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.lanes import unpack
from hsaref.device.waves.mode import Mode
from hsaref.device.waves.registers import EXEC, FIRST_SCALAR_BIT, M0, SCC, scalar_word, vector_word
from hsaref.device.waves.residents import Residents

import hsaref
from benchmarks.stress import streams
from hsaref.device.engine import liveness
from hsaref.device.gpu import Gpu
from hsaref.device.instructions import SEMANTICS, Site
from hsaref.device.memory import AddressSpace, Region
from hsaref.device.vocabulary.fault import Fault
from hsaref.isa import IllegalInstruction, decode, disassemble, opcodes

BASE, SIZE, MODE, SCALARS = 1 << 20, 8192, 0x3F0, 258
MASK = 0x0F0F_3C3C_5A5A_FFF0
ACTIVE = unpack(MASK)[0]
RANDOM = np.random.default_rng(0)
MEMORY = RANDOM.integers(0, 256, SIZE, np.uint8)


def registers():
    """As [bit of a set of registers, lane]."""
    values = RANDOM.normal(0, 9, (FIRST_SCALAR_BIT + SCALARS, 64)).astype("f4").view("u4")
    values[FIRST_SCALAR_BIT:] = values[FIRST_SCALAR_BIT:, :1]
    return values


# The pointers and offsets are where `streams.instruction` aims.
FIRST, OTHER = registers(), registers()
FIRST[[0, 2]], FIRST[[1, 3]], FIRST[4:8] = BASE + 4096 + 16 * np.arange(64), 0, 16 * np.arange(64)
FIRST[FIRST_SCALAR_BIT:][:8] = np.array([BASE + 4096, 0, 4096, 0x27FAC, BASE + 4096, 0, 16, 4])[:, np.newaxis]
FIRST[FIRST_SCALAR_BIT + M0], FIRST[FIRST_SCALAR_BIT + SCC], OTHER[FIRST_SCALAR_BIT + SCC] = 0, 1, 0


def members(registers):
    raw = (registers % (1 << len(FIRST))).to_bytes(len(FIRST), "little")
    return np.unpackbits(np.frombuffer(raw, "u1"), bitorder="little")[: len(FIRST), np.newaxis] == 1


def run(step, target, before):
    """The registers afterwards, and all else that the step leaves."""
    gpu = Gpu(0, target, AddressSpace())
    region = gpu.memory.map(Region(BASE, MEMORY.copy()))
    scalars = dict(enumerate(before[FIRST_SCALAR_BIT:, 0].tolist())) | {EXEC: MASK}
    vectors = dict(enumerate(before[:FIRST_SCALAR_BIT, np.newaxis]))
    batch = Batch(Residents(gpu, 0, 1, 1, scalars, vectors, 4096, 1088), np.arange(1), 0, MODE)
    step(batch)
    batch.settle()
    after = before.copy()
    for slot, held in batch.v.items():
        after[slot] = vector_word(held, slot).view("u4")
    for slot in batch.s.keys() - {EXEC}:
        after[FIRST_SCALAR_BIT + slot] = scalar_word(batch.s[slot], slot)
    memories = region.data, batch.residents.lds, batch.residents.scratch(1088)
    return after, batch.exec, (batch.pc, batch.mode, *(each.tobytes() for each in memories))


@np.errstate(all="ignore")
def check(instruction, target):
    step = SEMANTICS[instruction.name].bind(Site(instruction, 0, Mode(MODE), target.processor)) or (lambda batch: None)
    claims, is_scalar = uses(instruction), members(-1 << FIRST_SCALAR_BIT)
    is_read = members(claims.reads | ALWAYS_LIVE) & (ACTIVE | is_scalar) | members(claims.reads_idle)
    first, second = FIRST, np.where(is_read, FIRST, OTHER)
    first_after, mask, first_rest = run(step, target, first)
    second_after, *second_rest = run(step, target, second)

    text = disassemble(instruction)
    assert [mask, first_rest] == second_rest, text
    assert mask == MASK or liveness._Node(instruction, 0).sets_exec, text
    is_overwritten = members(claims.overwrites) & (ACTIVE | is_scalar)
    is_kept = (first_after == first) & (second_after == second) & ~is_overwritten
    assert ((first_after == second_after) | is_kept).all(), text


@pytest.mark.parametrize("name", ["gfx906", "gfx90a", "gfx950"])
def test_every_opcode(name):
    target, generator, checked = hsaref.Target.parse(name), random.Random(0), set()
    skipped = (*liveness._OPAQUE, *streams.UNREPEATABLE)
    names = {opcode.name: opcode for opcode in opcodes(name) if opcode.name in SEMANTICS}
    for opcode in [each for each in names.values() if not each.name.startswith(skipped)] * 4:
        try:
            check(decode(streams.instruction(generator, opcode, name), 0, name), target)
        except (Fault, IllegalInstruction):
            continue
        checked.add(opcode.name)
    assert len(checked) > 0.9 * len(names)
