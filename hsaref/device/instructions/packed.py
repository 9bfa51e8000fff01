"""Plumbing for packed math: an ordinary instruction, done on each half of its operands."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hsaref.device.instructions import modifiers
from hsaref.device.instructions.dpp import Dpp
from hsaref.device.instructions.modifiers import WORD_0, WORD_1, Change
from hsaref.device.instructions.operands import (
    Reader,
    is_vector_register,
    then,
    vector_slot,
    vgpr_reader,
    vgpr_writer,
)
from hsaref.device.instructions.scalar import Function
from hsaref.device.instructions.table import Site, Step, define
from hsaref.device.instructions.vector import (
    OPERATIONS,
    SOURCES,
    Operation,
    changed_reader,
    clamped_function,
    implicit_reader,
)
from hsaref.device.instructions.vector_types import Type
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.fault import unsupported
from hsaref.device.waves.lanes import UNSIGNED, Vector, bits


def half_reader(site: Site, role: str, high: int, dtype: np.dtype[Any], changes: list[Change]) -> Reader:
    """One half of a 32-bit or 64-bit operand."""
    operand = site.operands[role]
    if dtype.itemsize == 2:
        half = modifiers.extract(WORD_1 if high else WORD_0, False, dtype)
        dpp = Dpp(site.fields) if site.instruction.dpp and role == "src0" else None
        return changed_reader(operand, UNSIGNED[4], [half, *changes], dpp)
    if is_vector_register(operand):
        read = vgpr_reader(vector_slot(operand) + high, dtype)
        return then(read, modifiers.chain(changes)) if changes else read
    return changed_reader(operand, UNSIGNED[8], [lambda pair: (pair >> 32 * high).astype("u4").view(dtype), *changes])


def _half(site: Site, operation: Operation, high: int) -> Reader:
    """Computes one half of the result."""
    parameters, (result,) = operation.types()
    selects = site.fields.get("op_sel_hi", 7) if high else site.fields.get("op_sel", 0)
    negates = site.fields.get("neg_hi" if high else "neg_lo", 0)
    roles = enumerate(role for role in (*SOURCES, "vdst") if role in site.operands)

    def source(kind: Type) -> Reader:
        position, role = next(roles)
        changes: list[Change] = [modifiers.negated] if negates >> position & 1 else []
        if operation.flushes_inputs(site, kind):
            changes.append(modifiers.flushed)
        if kind.prepare:
            changes.append(kind.prepare)
        return half_reader(site, role, selects >> position & 1, kind.dtype, changes)

    readers = [implicit_reader(site, kind) or source(kind) for kind in parameters]
    function = clamped_function(site, operation, parameters, result)
    changes: list[Change] = []
    if result.is_float:
        changes = modifiers.float_result_changes(site, result.dtype, operation.flushes_results(site, result))
    finish = modifiers.chain(changes or [lambda value: value.astype(result.dtype, copy=False)])
    return lambda batch: finish(function(*[read(batch) for read in readers]))


def joined(site: Site, low: Reader, high: Reader) -> Step:
    """Write two halves to the destination."""
    slot = vector_slot(site.operands["vdst"])

    def write_registers(batch: Batch) -> None:
        batch.v[slot], batch.v[slot + 1] = low(batch), high(batch)

    write = vgpr_writer(slot)
    if site.instruction.dpp:
        write = Dpp(site.fields).writer(write, vgpr_reader(slot))

    def write_halves(batch: Batch) -> None:
        write(batch, join_halves(low(batch), high(batch)))

    return write_registers if site.operands["vdst"].dwords == 2 else write_halves


def join_halves(low: Vector, high: Vector) -> Vector:
    return bits(high).astype(np.uint32) << 16 | bits(low)


def _bind(operation: Operation, site: Site) -> Step:
    # Only v_pk_fmac_f16, a VOP2, can be encoded with these.
    if site.instruction.sdwa or any(operand.neg or operand.abs for operand in site.operands.values()):
        raise unsupported("SDWA, neg and abs on packed halves, which the manuals don't define")
    return joined(site, _half(site, operation, 0), _half(site, operation, 1))


def packed(*names: str) -> None:
    """Define the `v_pk_` form of instructions that are already defined."""
    for name in names:
        define(name.replace("v_", "v_pk_", 1), partial(_bind, OPERATIONS[name]))


def packed_only(name: str, each: Any = None, **options: Any) -> Callable[[Function], Function]:
    """Define a packed instruction that has no ordinary form. `each` is what `T` stands for."""

    def decorate(function: Function) -> Function:
        define(name, partial(_bind, Operation(function, each and each.__metadata__[0], **options)))
        return function

    return decorate
