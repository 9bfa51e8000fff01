"""Dot products of the items packed in two registers, added to a third. Those with a "c" add to their destination."""

import numpy as np

from hsaref.device.instructions import dpp, modifiers
from hsaref.device.instructions.float_bits import absolute, flushed, negated
from hsaref.device.instructions.small_floats import small_float
from hsaref.device.instructions.table import instruction
from hsaref.device.vocabulary.fault import unsupported
from hsaref.device.vocabulary.values import F4, F8, I4, I8, U4, Dtype, Value, clip
from hsaref.device.vocabulary.wave import Wave
from hsaref.isa.operands import shape


def _items(wave: Wave, position: int, dtype: Dtype) -> list[Value]:
    """A source's items, extended to 32 bits. Where there are two, op_sel and op_sel_hi pick their halves."""
    _, width, count = shape(wave.operands["src0"].type)
    starts = list(range(0, 32, width))
    if count == 2 and "op_sel_hi" in wave.fields:
        starts = [16 * (wave.fields[half] >> position & 1) for half in ("op_sel", "op_sel_hi")]
    word = dpp.read(wave, f"src{position}", dtype)
    return [word << (32 - width - start) >> (32 - width) for start in starts]


def _addend(wave: Wave, dtype: Dtype) -> Value:
    return wave.read("src2" if "src2" in wave.operands else "vdst", dtype)


@instruction("v_dot2_i32_i16", "v_dot4_i32_i8", "v_dot8_i32_i4", "v_dot2_u32_u16", "v_dot4_u32_u8", "v_dot8_u32_u4")
@instruction("v_dot2c_i32_i16", "v_dot4c_i32_i8", "v_dot8c_i32_i4")
def _integer_dot(wave: Wave) -> None:
    if wave.fields.get("neg_lo") or wave.fields.get("neg_hi"):
        raise unsupported(f"neg_lo and neg_hi on {wave.instruction.name}: the manuals define them for floats alone")
    dtype, clamps = I4 if wave.operands["src0"].type.startswith("i") else U4, wave.fields.get("clamp")
    total = _addend(wave, dtype).astype(I8 if clamps else dtype)
    for a, b in zip(_items(wave, 0, dtype), _items(wave, 1, dtype), strict=True):
        total = total + a * b
    if clamps:
        total = clip(total, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    wave.write("vdst", total, lanes=dpp.writers(wave))


def _float_items(wave: Wave, position: int) -> list[Value]:
    operand = wave.operands[f"src{position}"]
    half, items = small_float(shape(operand.type)[0], wave.processor), []
    for code, negates in zip(_items(wave, position, U4), ("neg_lo", "neg_hi"), strict=True):
        item = absolute(half.decode(code)) if operand.abs else half.decode(code)
        item = negated(item) if operand.neg or wave.fields.get(negates, 0) >> position & 1 else item
        items.append(half.flushed(item) if wave.processor.flushes_matrix_denormals else item)
    return items


@instruction("v_dot2_f32_f16", "v_dot2_f32_bf16", "v_dot2c_f32_f16", "v_dot2c_f32_bf16")
def _float_dot(wave: Wave) -> None:
    """It rounds once. Denormal f32s are flushed whatever MODE says, as LLVM's performFMACombine notes."""
    low, high = (a.astype(F8) * b for a, b in zip(_float_items(wave, 0), _float_items(wave, 1), strict=True))
    addend = flushed(_addend(wave, F4))
    total = low + high + (negated(addend) if wave.fields.get("neg_lo", 0) >> 2 else addend)
    wave.write("vdst", modifiers.float_result(wave, total.astype(F4), F4, True, []), lanes=dpp.writers(wave))
