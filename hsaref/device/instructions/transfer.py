"""Loads, stores and atomics, as all kinds of vector memory instruction share them. Only their addressing differs."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from hsaref.device.instructions import atomic_operations, modifiers, narrow_atomics
from hsaref.device.instructions.atomic_operations import Atomic
from hsaref.device.instructions.modifiers import UNUSED_PAD, UNUSED_PRESERVE, WORD_0, WORD_1
from hsaref.device.instructions.operands import vector_slot, vgpr_reader
from hsaref.device.instructions.table import Site, Step
from hsaref.device.waves import access, atomics
from hsaref.device.waves.access import READ, WRITE, Use
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.lanes import UNSIGNED, Vector, bits
from hsaref.device.waves.registers import Pair, vector_pair, vector_word
from hsaref.device.waves.spans import AnySpan
from hsaref.isa import Encoding, Operand

# Finds the memory for an instruction's active lanes, given the bytes that each touches.
Locator = Callable[[Batch, int, Use], Sequence[AnySpan]]


class Piece(NamedTuple):
    """Some bytes of each lane's access, and where they are."""

    at: int
    size: int
    spans: Sequence[AnySpan]


class Data(NamedTuple):
    """What a load or a store moves."""

    size: int
    is_signed: bool = False
    # For the d16 forms, the half of the register.
    half: int | None = None


LOADS = {
    "ubyte": Data(1),
    "sbyte": Data(1, True),
    "ushort": Data(2),
    "sshort": Data(2, True),
    "ubyte_d16": Data(1, False, WORD_0),
    "ubyte_d16_hi": Data(1, False, WORD_1),
    "sbyte_d16": Data(1, True, WORD_0),
    "sbyte_d16_hi": Data(1, True, WORD_1),
    "short_d16": Data(2, False, WORD_0),
    "short_d16_hi": Data(2, False, WORD_1),
}
STORES = {"byte": Data(1), "short": Data(2), "byte_d16_hi": Data(1, half=WORD_1), "short_d16_hi": Data(2, half=WORD_1)}
for _table in (LOADS, STORES):
    _table.update(dword=Data(4), dwordx2=Data(8), dwordx3=Data(12), dwordx4=Data(16))


def write_whole(batch: Batch, slot: int, value: Vector) -> None:
    """To one register or to a pair, as the value's size says."""
    if value.itemsize == 8:
        batch.v[slot] = batch.v[slot + 1] = Pair(slot, value)
    else:
        batch.v[slot] = value


def load_dwords(batch: Batch, spans: Sequence[AnySpan], size: int, slot: int) -> None:
    if size == 4:
        batch.v[slot] = access.load(batch, spans, 4)
        return
    piece = access.piece_size(spans, size)
    for at in range(0, size, piece):
        write_whole(batch, slot + at // 4, access.load(batch, spans, piece, at))


def store_dwords(batch: Batch, spans: Sequence[AnySpan], size: int, slot: int) -> None:
    piece = access.piece_size(spans, size) if isinstance(batch.v[slot], Pair) else 4
    v = batch.v
    for at in range(0, size, piece):
        first = slot + at // 4
        value = vector_word(v[first], first) if piece == 4 else vector_pair(v[first], v[first + 1], first)
        access.store(batch, spans, value, at)


def is_coherent(site: Site) -> bool:
    return bool(site.fields.get("glc") or site.fields.get("scc"))


def load_extended(batch: Batch, spans: Sequence[AnySpan], data: Data) -> Vector:
    """A byte or a short, as a dword."""
    value = access.load(batch, spans, data.size)
    return (value.view(f"i{data.size}") if data.is_signed else value).astype(np.uint32)


def in_half(batch: Batch, value: Vector, half: int, slot: int) -> Vector:
    """What a d16 load leaves in a register. With SRAM ECC it writes the whole dword, so the other half becomes 0."""
    other_half = UNUSED_PAD if batch.residents.gpu.target.sramecc else UNUSED_PRESERVE
    return modifiers.insert(value, half, other_half, lambda: vgpr_reader(slot)(batch))


def load(site: Site, locate: Locator, data: Data, destination: Operand) -> Step:
    slot, may_poll = vector_slot(destination), is_coherent(site)

    def step(batch: Batch) -> None:
        if data.size == 4 and batch.residents.on_mistake:
            spans = narrow_atomics.locate(locate, batch, READ, partial(narrow_atomics.widen_load, site))
        else:
            spans = locate(batch, data.size, READ)
        batch.polled |= may_poll
        if data.size >= 4:
            load_dwords(batch, spans, data.size, slot)
            return
        value = load_extended(batch, spans, data)
        batch.v[slot] = value if data.half is None else in_half(batch, value, data.half, slot)

    return step


def store(site: Site, locate: Locator, data: Data, source: Operand) -> Step:
    slot = vector_slot(source)
    read = vgpr_reader(slot)

    def step(batch: Batch) -> None:
        spans = locate(batch, data.size, WRITE)
        if data.size >= 4:
            store_dwords(batch, spans, data.size, slot)
        else:
            value = read(batch) >> 16 if data.half == WORD_1 else read(batch)
            access.store(batch, spans, value.astype(UNSIGNED[data.size]))

    return step


def _quickest(batch: Batch, span: AnySpan, operation: Atomic, operand: Vector) -> atomics.Combine:
    if operation.shortcut is None or operation.is_special is None:
        return operation.combine
    for values in (batch.pick(operand, span.lanes), span.load(operation.dtype, 0)):
        if np.count_nonzero(operation.is_special(values)):
            return operation.combine
    return operation.shortcut


def atomic(site: Site, locate: Locator, name: str, sources: Sequence[Operand], destination: Operand | None) -> Step:
    """`name` is one of atomic_operations.py. Its operands follow each other in the registers of `sources`."""
    in_lds = atomic_operations.operation(name, site, in_lds=True)
    in_memory = in_lds if site.instruction.encoding is Encoding.DS else atomic_operations.operation(name, site)
    dtype, size = in_lds.dtype, in_lds.dtype.itemsize
    slots = [vector_slot(source) + place for source in sources for place in range(0, source.dwords, size // 4)]
    readers = [vgpr_reader(slot, dtype) for slot in slots[: in_lds.operands]]

    def update(batch: Batch, span: AnySpan, operands: list[Vector]) -> Vector:
        operation = in_lds if getattr(span, "region", None) is None else in_memory
        combine = _quickest(batch, span, operation, operands[0])
        return atomics.update(batch, [span], combine, operands, returning=destination is not None)

    def step(batch: Batch) -> None:
        operands = [read(batch) for read in readers]
        if size == 4 and batch.residents.on_mistake:
            spans = narrow_atomics.locate(
                locate, batch, Use.ATOMIC, partial(narrow_atomics.widen_update, name, operands)
            )
        else:
            spans = locate(batch, size, Use.ATOMIC)
        found = [update(batch, span, operands) for span in spans]
        if destination is not None:
            batch.polled = True
            # Each span's result is 0 in the lanes of the others.
            whole = reduce(np.bitwise_or, map(bits, found)) if found else np.array(0, UNSIGNED[size])
            write_whole(batch, vector_slot(destination), whole)

    return step
