"""Scalar arithmetic, logic and comparisons."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from hsaref.device.instructions import bit_tricks
from hsaref.device.instructions.scalar import (
    Bits,
    Exec,
    Old,
    Scc,
    Signed,
    Tested,
    Unsigned64,
    Width,
    choose,
    scalar,
)
from hsaref.device.waves.lanes import Scalar, signed

BOTH = ("_b32", "_b64")


@scalar("_b32", "_b64", "s_movk_i32")
def s_mov(a: Bits) -> Bits:
    return a


@scalar("_b32", "_b64", "s_cmovk_i32")
def s_cmov(a: Bits, old: Old, scc: Scc) -> Bits:
    return choose(scc, a, old)


@scalar(*BOTH)
def s_cselect(a: Bits, b: Bits, scc: Scc) -> Bits:
    return choose(scc, a, b)


def _with_carry(exact: Scalar) -> tuple[Scalar, Scalar]:
    return exact, exact >> 32 != 0


def _with_overflow(exact: Scalar) -> tuple[Scalar, Scalar]:
    return exact, (exact + 0x8000_0000) >> 32 != 0


@scalar()
def s_add_u32(a: Bits, b: Bits) -> tuple[Bits, Scc]:
    return _with_carry(a + b)


@scalar()
def s_sub_u32(a: Bits, b: Bits) -> tuple[Bits, Scc]:
    return _with_carry(a - b)


@scalar()
def s_addc_u32(a: Bits, b: Bits, carry: Scc) -> tuple[Bits, Scc]:
    return _with_carry(a + b + carry)


@scalar()
def s_subb_u32(a: Bits, b: Bits, borrow: Scc) -> tuple[Bits, Scc]:
    return _with_carry(a - b - borrow)


@scalar("s_add_i32", "s_addk_i32")
def s_add_i32(a: Signed, b: Signed) -> tuple[Bits, Scc]:
    return _with_overflow(a + b)


@scalar()
def s_sub_i32(a: Signed, b: Signed) -> tuple[Bits, Scc]:
    return _with_overflow(a - b)


def _define_shifted_add(shift: int) -> None:
    @scalar(f"s_lshl{shift}_add_u32")
    def shifted_add(a: Bits, b: Bits) -> tuple[Bits, Scc]:
        return _with_carry((a << shift) + b)


for _shift in (1, 2, 3, 4):
    _define_shifted_add(_shift)


@scalar("s_mul_i32", "s_mulk_i32")
def s_mul_i32(a: Bits, b: Bits) -> Bits:
    return a * b


@scalar()
def s_mul_hi_u32(a: Bits, b: Bits) -> Bits:
    return a * b >> 32


@scalar()
def s_mul_hi_i32(a: Signed, b: Signed) -> Bits:
    return a * b >> 32


@scalar()
def s_abs_i32(a: Signed) -> Tested:
    return abs(a)


@scalar()
def s_absdiff_i32(a: Bits, b: Bits) -> Tested:
    return abs(signed(a - b, 32))


@scalar()
def s_sext_i32_i8(a: Bits) -> Bits:
    return signed(a, 8)


@scalar()
def s_sext_i32_i16(a: Bits) -> Bits:
    return signed(a, 16)


@scalar()
def s_min_u32(a: Bits, b: Bits) -> tuple[Bits, Scc]:
    return choose(a < b, a, b), a < b


@scalar()
def s_min_i32(a: Signed, b: Signed) -> tuple[Bits, Scc]:
    return s_min_u32(a, b)


@scalar()
def s_max_u32(a: Bits, b: Bits) -> tuple[Bits, Scc]:
    return choose(a >= b, a, b), a >= b


@scalar()
def s_max_i32(a: Signed, b: Signed) -> tuple[Bits, Scc]:
    return s_max_u32(a, b)


@scalar(*BOTH)
def s_not(a: Bits) -> Tested:
    return ~a


Binary = Callable[[Any, Any], Any]


def _define_logic(name: str, logic: Binary) -> None:
    @scalar(f"s_{name}_b32", f"s_{name}_b64")
    def plain(a: Bits, b: Bits) -> Tested:
        return logic(a, b)

    @scalar(f"s_{name}_saveexec_b64")
    def saveexec(a: Bits, old: Exec) -> tuple[Bits, Exec, Scc]:
        new = logic(a, old)
        return old, new, new != 0

    @scalar(f"s_{name}_wrexec_b64")
    def wrexec(a: Bits, old: Exec) -> tuple[Tested, Exec]:
        new = logic(a, old)
        return new, new


# Not every form exists for each of these; the decoder knows which do.
_LOGIC: dict[str, Binary] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "andn1": lambda a, b: ~a & b,
    "andn2": lambda a, b: a & ~b,
    "orn1": lambda a, b: ~a | b,
    "orn2": lambda a, b: a | ~b,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
}
for _name, _logic in _LOGIC.items():
    _define_logic(_name, _logic)


@scalar(*BOTH)
def s_lshl(a: Bits, b: Bits, width: Width) -> Tested:
    return a << (b & width - 1)


@scalar()
def s_lshr_b32(a: Bits, b: Bits) -> Tested:
    return a >> (b & 31)


@scalar()
def s_lshr_b64(a: Unsigned64, b: Unsigned64) -> Tested:
    return a >> (b & 63)


@scalar("_i32", "_i64")
def s_ashr(a: Signed, b: Bits, width: Width) -> Tested:
    return a >> (b & width - 1)


@scalar()
def s_bfm_b32(size: Bits, offset: Bits) -> Bits:
    return ((1 << (size & 31)) - 1) << (offset & 31)


@scalar()
def s_bfm_b64(size: Bits, offset: Bits) -> Bits:
    return ((1 << (size & 63)) - 1) << (offset & 63)


@scalar("_u32", "_u64")
def s_bfe(a: Unsigned64, field: Unsigned64, width: Width) -> Tested:
    return bit_tricks.low_bits(a >> (field & width - 1), field >> 16 & 127)


@scalar("s_bfe_i32", "s_bfe_i64")
def s_bfe_signed(a: Signed, field: Bits, width: Width) -> Tested:
    return bit_tricks.signed_field(np.int64(a) >> (field & width - 1), np.minimum(field >> 16 & 127, 64))


@scalar()
def s_bitset0_b32(bit: Bits, old: Old) -> Bits:
    return old & ~(1 << (bit & 31))


@scalar()
def s_bitset1_b32(bit: Bits, old: Old) -> Bits:
    return old | 1 << (bit & 31)


@scalar()
def s_bitset0_b64(bit: Bits, old: Old) -> Bits:
    return old & ~(np.int64(1) << (bit & 63))


@scalar()
def s_bitset1_b64(bit: Bits, old: Old) -> Bits:
    return old | np.int64(1) << (bit & 63)


@scalar(*BOTH)
def s_bitcmp0(a: Bits, bit: Bits, width: Width) -> Scc:
    return a >> (bit & width - 1) & 1 == 0


@scalar(*BOTH)
def s_bitcmp1(a: Bits, bit: Bits, width: Width) -> Scc:
    return a >> (bit & width - 1) & 1 == 1


@scalar(*BOTH)
def s_brev(a: Unsigned64, width: Width) -> Bits:
    return bit_tricks.reversed_bits(a) >> 64 - width


@scalar(*BOTH)
def s_bcnt1_i32(a: Unsigned64) -> Tested:
    return np.bitwise_count(a)


@scalar(*BOTH)
def s_bcnt0_i32(a: Unsigned64, width: Width) -> Tested:
    return width - np.bitwise_count(a)


@scalar(*BOTH)
def s_ff1_i32(a: Unsigned64) -> Bits:
    return bit_tricks.first_one(a)


@scalar(*BOTH)
def s_ff0_i32(a: Unsigned64, width: Width) -> Bits:
    return bit_tricks.first_one(a ^ (1 << width) - 1)


@scalar(*BOTH)
def s_flbit_i32(a: Unsigned64, width: Width) -> Bits:
    return bit_tricks.leading_zeros(a << 64 - width)


@scalar("s_flbit_i32", "s_flbit_i32_i64")
def s_flbit_signed(a: Signed, width: Width) -> Bits:
    return s_flbit_i32(np.uint64(a ^ a >> 63), width)


@scalar(*BOTH)
def s_wqm(a: Unsigned64) -> Tested:
    return _any_in_quad(a) * 15


@scalar(*BOTH)
def s_quadmask(a: Unsigned64) -> Tested:
    quads = _any_in_quad(a)
    return sum((quads >> 4 * quad & 1) << quad for quad in range(16))


def _any_in_quad(a: Unsigned64) -> Unsigned64:
    return (a | a >> 1 | a >> 2 | a >> 3) & 0x1111_1111_1111_1111


@scalar()
def s_bitreplicate_b64_b32(a: Unsigned64) -> Bits:
    return sum((a >> bit & 1) * 3 << 2 * bit for bit in range(32))


@scalar()
def s_pack_ll_b32_b16(a: Bits, b: Bits) -> Bits:
    return a & 0xFFFF | b << 16


@scalar()
def s_pack_lh_b32_b16(a: Bits, b: Bits) -> Bits:
    return a & 0xFFFF | b & 0xFFFF_0000


@scalar()
def s_pack_hh_b32_b16(a: Bits, b: Bits) -> Bits:
    return a >> 16 | b & 0xFFFF_0000


def _define_comparison(name: str, holds: Binary) -> None:
    @scalar(f"s_cmp_{name}_u32", f"s_cmpk_{name}_u32", *([f"s_cmp_{name}_u64"] if name in ("eq", "lg") else []))
    def compare_unsigned(a: Bits, b: Bits) -> Scc:
        return holds(a, b)

    @scalar(f"s_cmp_{name}_i32", f"s_cmpk_{name}_i32")
    def compare_signed(a: Signed, b: Signed) -> Scc:
        return holds(a, b)


for _name in ("eq", "lg", "gt", "ge", "lt", "le"):
    _define_comparison(_name, getattr(operator, "ne" if _name == "lg" else _name))
