"""Dot products of the items packed in two registers, added to a third."""

from collections.abc import Callable

import numpy as np

from hsaref.device.instructions import modifiers
from hsaref.device.instructions.dpp import Dpp
from hsaref.device.instructions.operands import vector_reader, vector_slot, vgpr_reader, vgpr_writer
from hsaref.device.instructions.small_floats import small_float
from hsaref.device.instructions.table import Site, Step, binder
from hsaref.device.instructions.vector import changed_reader
from hsaref.device.waves.fault import unsupported
from hsaref.device.waves.lanes import Vector
from hsaref.isa.operands import shape

# Takes the two packed sources and the addend.
Dot = Callable[[Vector, Vector, Vector], Vector]


def _item_starts(site: Site, position: int) -> list[int]:
    """The first bit of each item of a source. Where there are two, op_sel and op_sel_hi pick their halves."""
    _, width, count = shape(site.operands["src0"].type)
    if count == 2 and "op_sel_hi" in site.fields:
        return [16 * (site.fields[select] >> position & 1) for select in ("op_sel", "op_sel_hi")]
    return list(range(0, 32, width))


def _step(site: Site, dot: Dot, source_type: str, result_type: str) -> Step:
    """The forms with a "c" in their name add to their destination."""
    operands, dtype = site.operands, np.dtype(result_type)
    slot = vector_slot(operands["vdst"])
    dpp = Dpp(site.fields) if site.instruction.dpp else None
    read_a = changed_reader(operands["src0"], np.dtype(source_type), [], dpp)
    read_b = vector_reader(operands["src1"], np.dtype(source_type))
    read_c = vector_reader(operands.get("src2", operands["vdst"]), dtype)
    write = dpp.writer(vgpr_writer(slot, dtype), vgpr_reader(slot, dtype)) if dpp else vgpr_writer(slot, dtype)
    return lambda batch: write(batch, dot(read_a(batch), read_b(batch), read_c(batch)))


@binder("v_dot2_i32_i16", "v_dot4_i32_i8", "v_dot8_i32_i4", "v_dot2_u32_u16", "v_dot4_u32_u8", "v_dot8_u32_u4")
@binder("v_dot2c_i32_i16", "v_dot4c_i32_i8", "v_dot8c_i32_i4")
def _integer_dot(site: Site) -> Step:
    if site.fields.get("neg_lo") or site.fields.get("neg_hi"):
        raise unsupported(f"neg_lo and neg_hi on {site.instruction.name}: the manuals define them for floats alone")
    element, width, _ = shape(site.operands["src0"].type)
    word = "i4" if element.startswith("i") else "u4"
    starts = list(zip(_item_starts(site, 0), _item_starts(site, 1), strict=True))
    clamps, limits = site.fields.get("clamp"), np.iinfo(np.dtype(word))

    def item(packed: Vector, start: int) -> Vector:
        return packed << 32 - width - start >> 32 - width

    def dot(a: Vector, b: Vector, c: Vector) -> Vector:
        total = c.astype(np.int64) if clamps else c
        for a_start, b_start in starts:
            total = total + item(a, a_start) * item(b, b_start)
        return np.clip(total, limits.min, limits.max) if clamps else total

    return _step(site, dot, word, word)


def _float_item(site: Site, position: int, high: int) -> modifiers.Change:
    """From a packed source to one of its two factors."""
    operand = site.operands[f"src{position}"]
    half = small_float(shape(operand.type)[0], site.processor)
    start = _item_starts(site, position)[high]
    changes: list[modifiers.Change] = [lambda packed: half.decode(packed >> start & 0xFFFF)]
    if operand.abs:
        changes.append(modifiers.absolute)
    if operand.neg or site.fields.get("neg_hi" if high else "neg_lo", 0) >> position & 1:
        changes.append(modifiers.negated)
    if site.processor.flushes_matrix_denormals:
        changes.append(half.flushed)
    return modifiers.chain(changes)


@binder("v_dot2_f32_f16", "v_dot2_f32_bf16", "v_dot2c_f32_f16", "v_dot2c_f32_bf16", approximate=True)
def _float_dot(site: Site) -> Step:
    """Rounds once. Denormals of float32 are flushed whatever MODE says, as LLVM's performFMACombine notes."""
    factors = [(_float_item(site, 0, high), _float_item(site, 1, high)) for high in (0, 1)]
    negates_addend = site.fields.get("neg_lo", 0) >> 2
    finish = modifiers.chain(modifiers.float_result_changes(site, np.dtype("f4"), True))

    def dot(a: Vector, b: Vector, c: Vector) -> Vector:
        low, high = (np.multiply(of_a(a), of_b(b), dtype=np.float64) for of_a, of_b in factors)
        total = low + high + modifiers.flushed(modifiers.negated(c) if negates_addend else c)
        return finish(total.astype(np.float32))

    return _step(site, dot, "u4", "f4")
