"""The steps of a division.

Compilers scale both sides with v_div_scale so that nothing in between overflows or loses bits, refine v_rcp with
FMAs, undo the scaling in the last FMA, v_div_fmas, and leave zeros, infinities and NaNs to v_div_fixup.

Done as the manual's pseudocode has them, these steps give wrong quotients near the ends of the range. The thresholds
and the directions here are those that AMD measured on hardware for rocjitsu (ROCm/rocm-systems, pull request 11613).
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from hsaref.device.instructions import directed
from hsaref.device.instructions.fma import fma, fma_and_error, sum_to_odd
from hsaref.device.instructions.formats import Half, exponent_field, quieted, sign_bit
from hsaref.device.instructions.modifiers import flushed
from hsaref.device.instructions.vector import vector
from hsaref.device.instructions.vector_types import F16, F32, F64, Mask, T, Vcc, WaveMode
from hsaref.device.waves.lanes import Vector, bits, greatest, least, repair, select
from hsaref.device.waves.mode import Rounding


class _Limits(NamedTuple):
    # The power of two by which a side is scaled.
    shift: int
    # The difference of exponents from which a quotient is huge or tiny, and below which it rounds to nothing.
    extreme: int
    vanishing: int
    # Exponent fields: up to which a numerator's remainder would lose bits, and from which a reciprocal is denormal.
    tiny: int
    huge: int


_LIMITS = {4: _Limits(64, 96, -150, 24, 253), 8: _Limits(128, 768, -1075, 53, 2045)}


def _are_moderate(*sides: Vector) -> bool:
    """Whether every lane is so far from the ends of the range that no quotient needs care. Usually they are."""
    bound = 2.0 ** (_LIMITS[sides[0].itemsize].extreme // 2 - 1)
    return all(1 / bound < least(size) and greatest(size) < bound for size in map(np.abs, sides))


@vector(over=(F32, F64))
def v_div_scale(a: T, denominator: T, numerator: T) -> tuple[T, Mask]:
    """`a` is one of the two sides. The mask says that only one of them is scaled, and so the quotient is."""
    if _are_moderate(denominator, numerator):
        return a, np.False_
    limits = _LIMITS[a.itemsize]
    above, below = exponent_field(numerator), exponent_field(denominator)
    huge_quotient, tiny_quotient = above - below >= limits.extreme, below - above >= limits.extreme
    huge_denominator = (below >= limits.huge) & ~huge_quotient
    both_go_up = ((below == 0) | (above <= limits.tiny)) & ~(huge_quotient | tiny_quotient | huge_denominator)

    is_denominator = bits(a) == bits(denominator)
    up = both_go_up | huge_quotient & is_denominator | tiny_quotient & ~(huge_denominator | is_denominator)
    down = huge_denominator & (is_denominator | ~tiny_quotient)
    if np.count_nonzero(up | down):
        a = np.ldexp(a, (up.astype(np.int32) - down) * limits.shift)
    has_zero = (denominator == 0) | (numerator == 0)
    if np.count_nonzero(has_zero):
        a = select(has_zero, np.array(-np.nan, a.dtype), a)
    return a, huge_quotient | tiny_quotient


def _scaled_fma(rounding: Rounding, a: Vector, b: Vector, c: Vector) -> Vector:
    """A quotient that v_div_scale made larger is still small, and one that it made smaller is still large."""
    shift = np.where(np.abs(c) >= 2, 1, -1) * _LIMITS[a.itemsize].shift
    if a.itemsize == 4:
        wide = directed.fma(rounding, a, b, c) if rounding else sum_to_odd(a.astype("f8") * b, c.astype("f8"))
        return np.ldexp(wide, shift)
    return directed.redirect(rounding, *fma_and_error(a, b, c, shift))


def _directed_fmas(rounding: Rounding, a: Vector, b: Vector, c: Vector, is_scaled: Vector) -> Vector:
    return repair(directed.fma(rounding, a, b, c), is_scaled, partial(_scaled_fma, rounding), a, b, c)


@vector(over=(F32,), reads_denormals=True, directed=_directed_fmas)
@vector(over=(F64,), reads_denormals=True, directed=_directed_fmas, is_costly=True)
def v_div_fmas(a: T, b: T, c: T, is_scaled: Vcc) -> T:
    """The scaling comes before the rounding, so a denormal quotient is rounded once."""
    return repair(fma(a, b, c), is_scaled, partial(_scaled_fma, Rounding.NEAREST_EVEN), a, b, c)


def _with_sign_of_ratio(size: Vector, denominator: Vector, numerator: Vector) -> Vector:
    sign = (bits(denominator) ^ bits(numerator)) & sign_bit(size)
    return (bits(np.abs(size)) | sign).view(size.dtype)


def _special_ratio(denominator: Vector, numerator: Vector) -> Vector:
    """Where a side is zero, infinite or NaN."""
    ratio = numerator / denominator
    ratio = select(ratio != ratio, np.array(-np.nan, ratio.dtype), ratio)
    ratio = select(denominator != denominator, quieted(denominator), ratio)
    return select(numerator != numerator, quieted(numerator), ratio)


def _out_of_range(rounding: Rounding, quotient: Vector, vanishes: Vector) -> Vector:
    """What an underflow or an overflow rounds to, with the quotient's sign."""
    nearest = np.copysign(np.where(vanishes, 0, np.inf).astype(quotient.dtype), quotient)
    return directed.redirect(rounding, nearest, np.where(np.signbit(quotient) == vanishes, -1, 1))


def _fixup(rounding: Rounding, quotient: Vector, denominator: Vector, numerator: Vector) -> Vector:
    quotient = _with_sign_of_ratio(quotient, denominator, numerator)
    if _are_moderate(denominator, numerator) and np.isfinite(quotient).all():
        return quotient
    is_ordinary = np.isfinite(denominator) & np.isfinite(numerator) & (denominator != 0) & (numerator != 0)
    vanishes = exponent_field(numerator) - exponent_field(denominator) < _LIMITS[quotient.itemsize].vanishing
    # A quotient so large that even the scaled one overflowed arrives as NaN or infinity.
    is_out_of_range = is_ordinary & (vanishes | ~np.isfinite(quotient))
    quotient = repair(quotient, is_out_of_range, partial(_out_of_range, rounding), quotient, vanishes)
    return repair(quotient, ~is_ordinary, _special_ratio, denominator, numerator)


@vector("v_div_fixup_f16", "v_div_fixup_legacy_f16", directed=_fixup)
def v_div_fixup_f16(quotient: Half, denominator: Half, numerator: Half) -> F16:
    return _fixup(Rounding.NEAREST_EVEN, quotient, denominator, numerator)


@vector(over=(F32, F64), reads_denormals=True)
def v_div_fixup(quotient: T, denominator: T, numerator: T, mode: WaveMode) -> T:
    if mode.flushes_inputs(quotient.itemsize):
        denominator, numerator = flushed(denominator), flushed(numerator)
    return _fixup(mode.rounding(quotient.itemsize), quotient, denominator, numerator)
