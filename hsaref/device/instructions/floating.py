"""Floating-point arithmetic: sums, products, whole parts and exponents."""

from typing import Any

import numpy as np

from hsaref.device.instructions import directed
from hsaref.device.instructions.fma import fma, half_fma
from hsaref.device.instructions.formats import FLOATS, Half, widened
from hsaref.device.instructions.modifiers import flushed, within_half_range
from hsaref.device.instructions.packed import packed, packed_only
from hsaref.device.instructions.vector import vector
from hsaref.device.instructions.vector_types import F16, F32, F64, I16, I32, T, WaveMode
from hsaref.device.waves.lanes import Vector, select
from hsaref.device.waves.mode import Mode, Rounding

_HALF, _SINGLE = np.dtype("f2"), np.dtype("f4")
_ZERO = np.zeros((), _SINGLE)


@vector(over=FLOATS, directed=directed.add)
def v_add(a: T, b: T) -> T:
    return a + b


@vector(over=(Half, F32), directed=directed.subtract)
def v_sub(a: T, b: T) -> T:
    return a - b


@vector(over=(Half, F32), directed=lambda rounding, a, b: directed.subtract(rounding, b, a))
def v_subrev(a: T, b: T) -> T:
    return b - a


@vector(over=FLOATS, directed=directed.multiply)
def v_mul(a: T, b: T) -> T:
    return a * b


@vector("v_fma_{}", "v_fmac_{}", "v_fmamk_{}", "v_fmaak_{}", over=(F32,), directed=directed.fma)
@vector("v_fma_{}", "v_fmac_{}", over=(F64,), directed=directed.fma, is_costly=True)
def v_fma(a: T, b: T, c: T) -> T:
    return fma(a, b, c)


@vector("v_fma_f16", "v_fma_legacy_f16", directed=directed.fma)
@packed_only("v_pk_fmac_f16", directed=directed.fma)
def v_fma_f16(a: Half, b: Half, c: Half) -> F16:
    return half_fma(a, b, c)


packed("v_add_f16", "v_mul_f16", "v_fma_f16", "v_add_f32", "v_mul_f32", "v_fma_f32")


def _product(a: Vector, b: Vector, rounding: Rounding) -> Vector:
    return directed.narrow(rounding, np.multiply(a, b, dtype=np.float64), _SINGLE) if rounding else a * b


def _sum(a: Vector, b: Vector, rounding: Rounding) -> Vector:
    return directed.add(rounding, a, b) if rounding else a + b


@vector("v_mad_f32", "v_mac_f32", "v_madmk_f32", "v_madak_f32", flushes=True)
def v_mad_f32(a: F32, b: F32, c: F32, mode: WaveMode) -> F32:
    """Not fused: the product is rounded, and flushed. Compilers count on that to use it for `a * b + c`."""
    rounding = mode.rounding(4)
    return _sum(flushed(_product(a, b, rounding)), c, rounding)


@vector("v_mad_f16", "v_mad_legacy_f16", "v_mac_f16", "v_madmk_f16", "v_madak_f16", flushes=True)
def v_mad_f16(a: Half, b: Half, c: Half, mode: WaveMode) -> F16:
    rounding = mode.rounding(2)
    product = within_half_range(a * b) if mode & Mode.FP16_OVERFLOW else a * b
    return _sum(widened(flushed(directed.narrow(rounding, product, _HALF))), c, rounding)


@vector()
def v_mul_legacy_f32(a: F32, b: F32, mode: WaveMode) -> F32:
    """Direct3D 9's rule: zero times anything, even infinity or NaN, is +0."""
    return select((a == 0) | (b == 0), _ZERO, _product(a, b, mode.rounding(4)))


@vector(flushes=True)
def v_mad_legacy_f32(a: F32, b: F32, c: F32, mode: WaveMode) -> F32:
    return _sum(flushed(v_mul_legacy_f32(a, b, mode)), c, mode.rounding(4))


@vector(over=FLOATS)
def v_trunc(a: T) -> T:
    return np.trunc(a)


@vector(over=FLOATS)
def v_ceil(a: T) -> T:
    return np.ceil(a)


@vector(over=FLOATS)
def v_floor(a: T) -> T:
    return np.floor(a)


@vector(over=FLOATS)
def v_rndne(a: T) -> T:
    return np.rint(a)


def _fraction(a: Vector, rounding: Rounding, precision: int) -> Vector:
    """That of a tiny negative number would round to 1, and is held just below."""
    return np.minimum(_sum(a, -np.floor(a), rounding), 1 - 2.0**-precision)


@vector()
def v_fract_f16(a: Half, mode: WaveMode) -> F16:
    return _fraction(a, mode.rounding(2), 11)


@vector()
def v_fract_f32(a: F32, mode: WaveMode) -> F32:
    return _fraction(a, mode.rounding(4), 24)


@vector()
def v_fract_f64(a: F64, mode: WaveMode) -> F64:
    return _fraction(a, mode.rounding(8), 53)


@vector(over=(F32, F64), directed=directed.ldexp)
def v_ldexp(a: T, shift: I32) -> T:
    return np.ldexp(a, shift)


@vector()
def v_ldexp_f16(a: Half, shift: I16) -> F16:
    # That far takes any f16 out of range, and is exact in float32.
    return np.ldexp(a, np.clip(shift.astype(np.int32), -64, 64))


@vector(over=FLOATS)
def v_frexp_mant(a: T) -> T:
    return np.frexp(a)[0]


def _exponent(a: Vector) -> Any:
    return np.frexp(a)[1] * np.isfinite(a)


@vector(over=(F32, F64))
def v_frexp_exp_i32(a: T) -> I32:
    return _exponent(a)


@vector()
def v_frexp_exp_i16_f16(a: Half) -> I16:
    return _exponent(a)
