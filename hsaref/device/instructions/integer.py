"""Vector moves, integer arithmetic and logic."""

from functools import cache, lru_cache, reduce

import numpy as np

from hsaref.device.instructions import bit_tricks
from hsaref.device.instructions.operands import vector_slot, vgpr_reader
from hsaref.device.instructions.packed import half_reader, join_halves, joined, packed
from hsaref.device.instructions.table import Site, Step, binder
from hsaref.device.instructions.vector import vector
from hsaref.device.instructions.vector_types import (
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
    Address,
    Carry,
    Fields,
    Mask,
    Shift,
    T,
)
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.lanes import LANE, UNSIGNED, Vector, alike, blend, high_word, select

INTEGERS = (U16, I16, U32, I32)


@vector(over=(B32, B64))
@vector("v_accvgpr_mov_{}", "v_accvgpr_read_{}", "v_accvgpr_write_{}", over=(B32,))
def v_mov(a: T) -> T:
    return a


@binder()
def v_pk_mov_b32(site: Site) -> Step:
    selects = site.fields["op_sel"]
    low = half_reader(site, "src0", selects & 1, UNSIGNED[4], [])
    return joined(site, low, half_reader(site, "src1", selects >> 1 & 1, UNSIGNED[4], []))


@binder()
def v_swap_b32(site: Site) -> Step:
    first, second = vector_slot(site.operands["vdst"]), vector_slot(site.operands["src0"])
    read_first, read_second = vgpr_reader(first), vgpr_reader(second)

    def step(batch: Batch) -> None:
        batch.v[first], batch.v[second] = read_second(batch), read_first(batch)

    return step


@binder("v_nop", "v_clrexcp")
def v_nop(site: Site) -> None:
    """The model raises no floating-point exceptions, so there are none to clear."""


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
def v_add_co_u32(a: U32, b: U32) -> tuple[U32, Carry]:
    total = a + b
    return total, lambda: total < a


@vector()
def v_sub_co_u32(a: U32, b: U32) -> tuple[U32, Carry]:
    return a - b, lambda: b > a


@vector()
def v_subrev_co_u32(a: U32, b: U32) -> tuple[U32, Carry]:
    return v_sub_co_u32(b, a)


@vector()
def v_addc_co_u32(a: U32, b: U32, carry: Mask) -> tuple[U32, Carry]:
    partial = a + b
    total = partial + carry
    return total, lambda: (partial < a) | (total < partial)


@vector()
def v_subb_co_u32(a: U32, b: U32, borrow: Mask) -> tuple[U32, Carry]:
    partial = a - b
    total = partial - borrow
    return total, lambda: (b > a) | (total > partial)


@vector()
def v_subbrev_co_u32(a: U32, b: U32, borrow: Mask) -> tuple[U32, Carry]:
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
def v_lshl_add_u64(a: Address, count: Shift, c: Address) -> U64:
    return (a << (count & 7) if count.ndim or count else a) + c


@vector()
def v_add_lshl_u32(a: U32, b: U32, count: Shift) -> U32:
    return (a + b) << count


@vector(over=(U16, U32))
def v_mul_lo(a: T, b: T) -> T:
    return a * b


@vector("v_mul_hi_u32")
def _high_product(a: U32, b: U32) -> U32:
    return high_word(np.multiply(a, b, dtype=np.uint64 if a.dtype.kind == "u" else np.int64)).view(a.dtype)


@vector()
def v_mul_hi_i32(a: I32, b: I32) -> I32:
    return _high_product(a, b)


@vector()
def v_mul_u32_u24(a: U24, b: U24) -> U32:
    return a * b


@vector()
def v_mul_i32_i24(a: I24, b: I24) -> I32:
    return a * b


@vector()
def v_mul_hi_u32_u24(a: U24, b: U24) -> U32:
    return _high_product(a, b)


@vector()
def v_mul_hi_i32_i24(a: I24, b: I24) -> I32:
    return _high_product(a, b)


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


@vector()
def v_mad_u64_u32(a: U32, b: U32, c: U64) -> tuple[U64, Carry]:
    total = np.multiply(a, b, dtype=c.dtype) + c
    return total, lambda: total < c


@vector()
def v_mad_i64_i32(a: I32, b: I32, c: I64) -> tuple[I64, Carry]:
    product = np.multiply(a, b, dtype=c.dtype)
    total = product + c
    # The mask is bit 64 of the exact sum: its sign.
    return total, lambda: (product & c | (product ^ c) & total) < 0


@vector(over=INTEGERS)
def v_min(a: T, b: T) -> T:
    return np.minimum(*alike(a, b))


@vector(over=INTEGERS)
def v_max(a: T, b: T) -> T:
    return np.maximum(*alike(a, b))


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
    return _truth_table(fields["bitop3"], [a, b, c])


def _truth_table(table: int, inputs: list[Vector]) -> Vector:
    """Bit i of the table is the result where the inputs' bits, the first as the highest, spell i."""
    first, *rest = inputs
    zero = first.dtype.type(0)
    half = 1 << len(rest)
    if_clear, if_set = table & (1 << half) - 1, table >> half
    if not rest:
        return (zero, ~first, first, ~zero)[table]
    if if_clear == if_set:
        return _truth_table(if_set, rest)
    return blend(first, _truth_table(if_set, rest), _truth_table(if_clear, rest))


@vector(over=(B16, B32, Address))
def v_lshlrev(count: Shift, a: T) -> T:
    return a << count


@vector(over=(B16, B32, B64))
@vector("v_ashrrev_{}", over=(I16, I32, I64))
def v_lshrrev(count: Shift, a: T) -> T:
    return a >> count


@vector()
def v_bfe_u32(a: U32, offset: Shift, size: Shift) -> U32:
    return bit_tricks.low_bits(a >> offset, size)


@vector()
def v_bfe_i32(a: I32, offset: Shift, size: Shift) -> I32:
    return bit_tricks.signed_field(a >> offset, size)


@vector()
def v_bfi_b32(ones: B32, a: B32, b: B32) -> B32:
    return blend(ones, a, b)


@vector()
def v_bfm_b32(size: Shift, offset: Shift) -> B32:
    return ((1 << size) - 1) << offset


@vector()
def v_alignbit_b32(high: B32, low: B32, count: Shift) -> B32:
    return high << 32 - count | low >> count


@vector()
def v_alignbyte_b32(high: B32, low: B32, count: B32) -> B32:
    return v_alignbit_b32(high, low, (count & 3) * 8)


@vector()
def v_bfrev_b32(a: B32) -> B32:
    return bit_tricks.reversed_bits(a)


@vector()
def v_ffbl_b32(a: B32) -> I32:
    return bit_tricks.first_one(a)


@vector()
def v_ffbh_u32(a: U32) -> I32:
    return bit_tricks.leading_zeros(a)


@vector()
def v_ffbh_i32(a: I32) -> I32:
    return bit_tricks.leading_zeros((a ^ a >> 31).view(np.uint32))


@vector()
def v_bcnt_u32_b32(a: B32, b: U32) -> U32:
    return np.bitwise_count(a) + b


@cache
def _lanes_below(first: int) -> Vector:
    """For each lane, a bit for each of the 32 lanes from `first` on that come before it."""
    return bit_tricks.low_bits(np.uint32(0xFFFF_FFFF), np.maximum(LANE, first) - first)


@vector()
def v_mbcnt_lo_u32_b32(mask: B32, b: U32) -> U32:
    return v_bcnt_u32_b32(mask & _lanes_below(0), b)


@vector()
def v_mbcnt_hi_u32_b32(mask: B32, b: U32) -> U32:
    return v_bcnt_u32_b32(mask & _lanes_below(32), b)


@lru_cache(maxsize=256)
def _byte_moves(selectors: int) -> dict[tuple[bool, int], int]:
    """For each source and distance to the left, a mask of the result's bytes that come that way."""
    moves: dict[tuple[bool, int], int] = {}
    for place, selector in enumerate(selectors.to_bytes(4, "little")):
        way = selector >= 4, 8 * (place - selector % 4)
        moves[way] = moves.get(way, 0) | 0xFF << 8 * place
    return moves


def _selected_byte(eight: Vector, selector: Vector) -> Vector:
    """0 to 7 pick a byte, 8 to 11 the sign of byte 1, 3, 5 or 7, 12 gives 0x00 and the rest 0xff."""
    byte = (eight >> selector * 8).astype(np.uint32) & 0xFF  # numpy shifts by 64 or more give 0
    if np.count_nonzero((selector >= 8) & (selector != 12)):
        is_negative = eight >> (selector - 8) * 16 + 15 & 1 != 0
        byte = byte | (is_negative | (selector > 12)) * np.uint32(0xFF)
    return byte


@vector()
def v_perm_b32(high: B32, low: B32, selectors: B32) -> B32:
    if selectors.size == 1 and not selectors & 0xF8F8_F8F8:  # as compilers use it: neighbouring bytes move together
        parts = []
        for (is_high, distance), mask in _byte_moves(selectors.item()).items():
            source = high if is_high else low
            parts.append((source << distance if distance > 0 else source >> -distance if distance else source) & mask)
        return reduce(np.bitwise_or, parts)
    eight = high.astype(np.uint64) << 32 | low
    a, b, c, d = (_selected_byte(eight, selectors >> shift & 0xFF) << shift for shift in (0, 8, 16, 24))
    return a | b | c | d


@vector()
def v_cvt_pk_u16_u32(a: U32, b: U32) -> B32:
    return join_halves(np.minimum(a, 0xFFFF).astype("u2"), np.minimum(b, 0xFFFF).astype("u2"))


@vector()
def v_cvt_pk_i16_i32(a: I32, b: I32) -> B32:
    return join_halves(np.clip(a, -0x8000, 0x7FFF).astype("i2"), np.clip(b, -0x8000, 0x7FFF).astype("i2"))


packed("v_add_u16", "v_add_i16", "v_sub_u16", "v_sub_i16", "v_mul_lo_u16", "v_mad_u16", "v_mad_i16")
packed("v_min_u16", "v_min_i16", "v_max_u16", "v_max_i16", "v_lshlrev_b16", "v_lshrrev_b16", "v_ashrrev_i16")
