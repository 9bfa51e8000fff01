"""Vector moves, integer arithmetic and logic."""

from hsaref.device.instructions import bit_fields
from hsaref.device.instructions.packed import packed, read_half
from hsaref.device.instructions.table import define, instruction
from hsaref.device.instructions.types import (
    B16,
    B32,
    B64,
    I16,
    I24,
    I32,
    I64,
    U16,
    U24,
    U32,
    U64,
    Fields,
    Lane,
    Mask,
    Shift,
    T,
)
from hsaref.device.instructions.vector import vector
from hsaref.device.vocabulary.values import (
    I2,
    I8,
    U2,
    U4,
    U8,
    Value,
    bits,
    clip,
    count_ones,
    join,
    maximum,
    minimum,
    reverse_bits,
    select,
)
from hsaref.device.vocabulary.wave import Wave

INTEGERS = (U16, I16, U32, I32)


@vector(over=(B32, B64))
@vector("v_accvgpr_mov_{}", "v_accvgpr_read_{}", "v_accvgpr_write_{}", over=(B32,))
def v_mov(a: T) -> T:
    return a


@instruction()
def v_pk_mov_b32(wave: Wave) -> None:
    halves = wave.fields["op_sel"]
    wave.write_words("vdst", [read_half(wave, "src0", halves & 1, U4), read_half(wave, "src1", halves >> 1 & 1, U4)])


@instruction()
def v_swap_b32(wave: Wave) -> None:
    first, second = wave.read("vdst"), wave.read("src0")
    wave.write("vdst", second)
    wave.write("src0", first)


define("v_nop", None)
define("v_clrexcp", None)  # The model raises no floating-point exceptions, so there are none to clear.


@vector()
def v_cndmask_b32(a: B32, b: B32, mask: Mask) -> B32:
    return select(mask, b, a)


@vector(over=INTEGERS)
def v_add(a: T, b: T) -> T:
    return a + b


@vector(over=INTEGERS)
def v_sub(a: T, b: T) -> T:
    return a - b


@vector(over=(U16, U32))
def v_subrev(a: T, b: T) -> T:
    return b - a


@vector()
def v_add_co_u32(a: U32, b: U32) -> tuple[U32, Mask]:
    total = a + b
    return total, total < a


@vector()
def v_sub_co_u32(a: U32, b: U32) -> tuple[U32, Mask]:
    return a - b, b > a


@vector()
def v_subrev_co_u32(a: U32, b: U32) -> tuple[U32, Mask]:
    return v_sub_co_u32(b, a)


@vector()
def v_addc_co_u32(a: U32, b: U32, carry: Mask) -> tuple[U32, Mask]:
    partial = a + b
    total = partial + carry
    return total, (partial < a) | (total < partial)


@vector()
def v_subb_co_u32(a: U32, b: U32, borrow: Mask) -> tuple[U32, Mask]:
    partial = a - b
    total = partial - borrow
    return total, (b > a) | (total > partial)


@vector()
def v_subbrev_co_u32(a: U32, b: U32, borrow: Mask) -> tuple[U32, Mask]:
    return v_subb_co_u32(b, a, borrow)


@vector()
def v_add3_u32(a: U32, b: U32, c: U32) -> U32:
    return a + b + c


@vector()
def v_xad_u32(a: U32, b: U32, c: U32) -> U32:
    return (a ^ b) + c


@vector()
def v_lshl_add_u32(a: U32, count: Shift, c: U32) -> U32:
    return (a << count) + c


@vector()
def v_lshl_add_u64(a: U64, count: Shift, c: U64) -> U64:
    return (a << (count & 7)) + c


@vector()
def v_add_lshl_u32(a: U32, b: U32, count: Shift) -> U32:
    return (a + b) << count


@vector(over=(U16, U32))
def v_mul_lo(a: T, b: T) -> T:
    return a * b


@vector()
def v_mul_hi_u32(a: U32, b: U32) -> U32:
    return (a.astype(U8) * b) >> 32


@vector()
def v_mul_hi_i32(a: I32, b: I32) -> I32:
    return (a.astype(I8) * b) >> 32


@vector()
def v_mul_u32_u24(a: U24, b: U24) -> U32:
    return a * b


@vector()
def v_mul_i32_i24(a: I24, b: I24) -> I32:
    return a * b


@vector()
def v_mul_hi_u32_u24(a: U24, b: U24) -> U32:
    return v_mul_hi_u32(a, b)


@vector()
def v_mul_hi_i32_i24(a: I24, b: I24) -> I32:
    return v_mul_hi_i32(a, b)


@vector("v_mad_{}", "v_mad_legacy_{}", over=(U16, I16))
def v_mad(a: T, b: T, c: T) -> T:
    return a * b + c


@vector()
def v_mad_u32_u24(a: U24, b: U24, c: U32) -> U32:
    return a * b + c


@vector()
def v_mad_i32_i24(a: I24, b: I24, c: I32) -> I32:
    return a * b + c


@vector()
def v_mad_u32_u16(a: U16, b: U16, c: U32) -> U32:
    return a.astype(c.dtype) * b + c


@vector()
def v_mad_i32_i16(a: I16, b: I16, c: I32) -> I32:
    return a.astype(c.dtype) * b + c


@vector(clamps_itself=True)
def v_mad_u64_u32(a: U32, b: U32, c: U64, fields: Fields) -> tuple[U64, Mask]:
    total = a.astype(U8) * b + c
    carry = total < c
    return select(carry, (1 << 64) - 1, total) if fields["clamp"] else total, carry


@vector(clamps_itself=True)
def v_mad_i64_i32(a: I32, b: I32, c: I64, fields: Fields) -> tuple[I64, Mask]:
    """The mask is bit 64 of the exact sum: its sign."""
    product = a.astype(I8) * b
    total = product + c
    sign = ((product & c) | ((product ^ c) & total)) >> 63
    overflows = (sign ^ total) < 0
    return select(overflows, sign ^ ((1 << 63) - 1), total) if fields["clamp"] else total, sign != 0


@vector(over=INTEGERS)
def v_min(a: T, b: T) -> T:
    return minimum(a, b)


@vector(over=INTEGERS)
def v_max(a: T, b: T) -> T:
    return maximum(a, b)


@vector(over=INTEGERS)
def v_min3(a: T, b: T, c: T) -> T:
    return v_min(v_min(a, b), c)


@vector(over=INTEGERS)
def v_max3(a: T, b: T, c: T) -> T:
    return v_max(v_max(a, b), c)


@vector(over=INTEGERS)
def v_med3(a: T, b: T, c: T) -> T:
    return v_max(v_min(a, b), v_min(v_max(a, b), c))


@vector()
def v_not_b32(a: B32) -> B32:
    return ~a


@vector()
def v_and_b32(a: B32, b: B32) -> B32:
    return a & b


@vector()
def v_or_b32(a: B32, b: B32) -> B32:
    return a | b


@vector()
def v_xor_b32(a: B32, b: B32) -> B32:
    return a ^ b


@vector()
def v_xnor_b32(a: B32, b: B32) -> B32:
    return ~(a ^ b)


@vector()
def v_or3_b32(a: B32, b: B32, c: B32) -> B32:
    return a | b | c


@vector()
def v_and_or_b32(a: B32, b: B32, c: B32) -> B32:
    return a & b | c


@vector()
def v_lshl_or_b32(a: B32, count: Shift, c: B32) -> B32:
    return a << count | c


@vector(over=(B16, B32))
def v_bitop3(a: T, b: T, c: T, fields: Fields) -> T:
    """Any function of three bits. The table's bit i is the result where the sources' bits, `a` highest, spell i."""
    result = a & 0
    for i in range(8):
        if fields["bitop3"] >> i & 1:
            result = result | ((a if i & 4 else ~a) & (b if i & 2 else ~b) & (c if i & 1 else ~c))
    return result


@vector(over=(B16, B32, B64), clamps_itself=True)
def v_lshlrev(count: Shift, a: T) -> T:
    return a << count


@vector(over=(B16, B32, B64), clamps_itself=True)
@vector("v_ashrrev_{}", over=(I16, I32, I64), clamps_itself=True)
def v_lshrrev(count: Shift, a: T) -> T:
    return a >> count


@vector()
def v_bfe_u32(a: U32, offset: Shift, size: Shift) -> U32:
    return bit_fields.low_bits(a >> offset, size)


@vector()
def v_bfe_i32(a: I32, offset: Shift, size: Shift) -> I32:
    return bit_fields.signed_field(a >> offset, size)


@vector()
def v_bfi_b32(ones: B32, a: B32, b: B32) -> B32:
    return bit_fields.blend(ones, a, b)


@vector()
def v_bfm_b32(size: Shift, offset: Shift) -> B32:
    return ((1 << size) - 1) << offset


@vector(clamps_itself=True)
def v_alignbit_b32(high: B32, low: B32, count: Shift) -> B32:
    return high << (32 - count) | low >> count


@vector(clamps_itself=True)
def v_alignbyte_b32(high: B32, low: B32, count: B32) -> B32:
    return v_alignbit_b32(high, low, (count & 3) * 8)


@vector()
def v_bfrev_b32(a: B32) -> B32:
    return reverse_bits(a)


@vector()
def v_ffbl_b32(a: B32) -> I32:
    return bit_fields.first_one(a)


@vector()
def v_ffbh_u32(a: U32) -> I32:
    return bit_fields.leading_zeros(a)


@vector()
def v_ffbh_i32(a: I32) -> I32:
    return bit_fields.leading_zeros(bits(a ^ (a >> 31)))


@vector()
def v_bcnt_u32_b32(a: B32, b: U32) -> U32:
    return count_ones(a) + b


@vector()
def v_mbcnt_lo_u32_b32(mask: B32, b: U32, lane: Lane) -> U32:
    """Count the bits of a mask's low half that belong to lower lanes. With the next, it numbers active lanes."""
    return count_ones(bit_fields.low_bits(mask, lane)) + b


@vector()
def v_mbcnt_hi_u32_b32(mask: B32, b: U32, lane: Lane) -> U32:
    return count_ones(bit_fields.low_bits(mask, maximum(lane, 32) - 32)) + b


def _selected_byte(high: Value, low: Value, selector: Value) -> Value:
    """0 to 7 pick a byte, 8 to 11 the sign of byte 1, 3, 5 or 7, 12 gives 0x00 and the rest 0xff."""
    byte = select(selector & 4 != 0, high, low) >> 8 * (selector & 3) & 0xFF
    sign = select(selector & 2 != 0, high, low) >> (16 * (selector & 1) + 15) & 1
    return select(selector < 8, byte, 0xFF * select(selector < 12, sign, selector > 12))


@vector()
def v_perm_b32(high: B32, low: B32, selectors: B32) -> B32:
    a, b, c, d = (_selected_byte(high, low, selectors >> shift & 0xFF) << shift for shift in (0, 8, 16, 24))
    return a | b | c | d


@vector()
def v_cvt_pk_u16_u32(a: U32, b: U32) -> B32:
    return join(minimum(a, 0xFFFF).astype(U2), minimum(b, 0xFFFF).astype(U2))


@vector()
def v_cvt_pk_i16_i32(a: I32, b: I32) -> B32:
    return join(clip(a, -0x8000, 0x7FFF).astype(I2), clip(b, -0x8000, 0x7FFF).astype(I2))


packed("v_add_u16", "v_add_i16", "v_sub_u16", "v_sub_i16", "v_mul_lo_u16", "v_mad_u16", "v_mad_i16")
packed("v_min_u16", "v_min_i16", "v_max_u16", "v_max_i16", "v_lshlrev_b16", "v_lshrrev_b16", "v_ashrrev_i16")
