"""Conversions among f16, bf16, f32, f64 and the integers."""

from typing import Any

import numpy as np

from hsaref.device.instructions.formats import Half
from hsaref.device.instructions.modifiers import chain, float_result_changes
from hsaref.device.instructions.packed import join_halves
from hsaref.device.instructions.table import Site, Step, binder
from hsaref.device.instructions.vector import Operation, bind, vector
from hsaref.device.instructions.vector_types import B16, B32, F16, F32, F64, I16, I32, U16, U32, T, WaveMode
from hsaref.device.waves.lanes import Vector, bits, select
from hsaref.device.waves.mode import Rounding

_HALF, _SINGLE = np.dtype("f2"), np.dtype("f4")
_RANGES = {name: (np.iinfo(name).min, np.iinfo(name).max) for name in ("u1", "u2", "i2", "u4", "i4")}


@vector("v_cvt_f16_{}", over=(I16, U16))
def _integer_to_f16(a: T) -> F16:
    return a.astype(np.float32)


@vector("v_cvt_f32_{}", over=(I32, U32, F64))
def _to_f32(a: T) -> F32:
    return a


@vector("v_cvt_f64_{}", over=(I32, U32, F32))
def _to_f64(a: T) -> F64:
    return a.astype(np.float64)


@vector("v_cvt_f16_f32")
def _f32_to_f16(a: F32) -> F16:
    return a * 1  # quiets a signalling NaN


@vector("v_cvt_f32_f16")
def _f16_to_f32(a: Half) -> F32:
    return a * 1


def _define_byte(number: int) -> None:
    @vector(f"v_cvt_f32_ubyte{number}")
    def byte_to_f32(a: U32) -> F32:
        return (a >> 8 * number if number else a).astype(np.uint8).astype(np.float32)


for _number in range(4):
    _define_byte(_number)


@vector()
def v_cvt_off_f32_i4(a: I32) -> F32:
    """A signed four-bit number of sixteenths."""
    return (a << 28 >> 28).astype(np.float32) / 16


def _truncated(a: Vector, name: str) -> Vector:
    """Toward zero, and held to the integer type's range. NaN becomes 0."""
    lowest, highest = _RANGES[name]
    whole, fits = a.astype(name), (a >= lowest) & (a < highest + 1)
    if np.count_nonzero(fits) == fits.size:
        return whole
    return select(fits, whole, (a > 0) * whole.dtype.type(highest) | (a < 0) * whole.dtype.type(lowest))


@vector(over=(F32, F64))
def v_cvt_i32(a: T) -> I32:
    return _truncated(a, "i4")


@vector(over=(F32, F64))
def v_cvt_u32(a: T) -> U32:
    return _truncated(a, "u4")


@vector()
def v_cvt_i16_f16(a: Half) -> I16:
    return _truncated(a, "i2")


@vector()
def v_cvt_u16_f16(a: Half) -> U16:
    return _truncated(a, "u2")


@vector()
def v_cvt_flr_i32_f32(a: F32) -> I32:
    return _truncated(np.floor(a), "i4")


@vector()
def v_cvt_rpi_i32_f32(a: F32) -> I32:
    """To nearest, with ties toward +infinity."""
    return _truncated(np.floor(a.astype(np.float64) + 0.5), "i4")


@vector("v_cvt_pk_u8_f32", "v_cvt_pkaccum_u8_f32")
def v_cvt_pk_u8_f32(a: F32, byte: U32, others: B32, mode: WaveMode) -> B32:
    to_whole = (np.rint, np.ceil, np.floor, np.trunc)[mode.rounding(4)]
    shift = (byte & 3) * 8
    return others & ~(0xFF << shift) | _truncated(to_whole(a), "u1").astype(np.uint32) << shift


@vector("v_cvt_norm_i16_f16")
def _signed_normalized(a: Half) -> I16:
    """-1.0 to 1.0 become -32767 to 32767."""
    return _truncated(np.rint(np.clip(a.astype(np.float64), -1, 1) * 32767), "i2")


@vector("v_cvt_norm_u16_f16")
def _unsigned_normalized(a: Half) -> U16:
    return _truncated(np.rint(a.astype(np.float64) * 65535), "u2")


@vector(over=(Half, F32))
def v_cvt_pknorm_i16(low: T, high: T) -> B32:
    return join_halves(_signed_normalized(low), _signed_normalized(high))


@vector(over=(Half, F32))
def v_cvt_pknorm_u16(low: T, high: T) -> B32:
    return join_halves(_unsigned_normalized(low), _unsigned_normalized(high))


@vector()
def v_pack_b32_f16(low: F16, high: F16) -> B32:
    return join_halves(low, high)


@binder("v_cvt_pk_f16_f32", "v_cvt_pkrtz_f16_f32")
def _two_to_f16(site: Site) -> Step:
    """These have their own rounding, and follow MODE and the modifiers in the rest."""
    rounding = Rounding.TOWARD_ZERO if "rtz" in site.instruction.name else Rounding.NEAREST_EVEN
    changes = float_result_changes(site, _HALF, site.mode.flushes_results(2), rounding)
    to_half = chain([_f32_to_f16, *changes])

    def convert(low: F32, high: F32) -> B32:
        return join_halves(to_half(low), to_half(high))

    return bind(Operation(convert), site)


@vector()
def v_cvt_f32_bf16(a: B16) -> F32:
    return (a.astype(np.uint32) << 16).view(np.float32)


def _to_bf16(a: Vector, increment: Any) -> Vector:
    """The top half of an f32, after adding something to the bottom half."""
    raw = bits(a)
    return (select(a != a, raw | 0x0040_0000, raw + increment) >> 16).astype(np.uint16)


@binder()
def v_cvt_pk_bf16_f32(site: Site) -> Step:
    modified = chain(float_result_changes(site, _SINGLE, site.mode.flushes_results(4)))

    def convert(low: F32, high: F32) -> B32:
        return join_halves(*(_to_bf16(a, 0x7FFF + (bits(a) >> 16 & 1)) for a in (modified(low), modified(high))))

    return bind(Operation(convert), site)


@vector()
def v_cvt_sr_bf16_f32(a: F32, random: U32) -> B16:
    """Stochastic rounding: random bits are added to those that the result has no room for."""
    return _to_bf16(a, random >> 16)


@vector()
def v_cvt_sr_f16_f32(a: F32, random: U32) -> F16:
    last_place = np.ldexp(1.0, np.maximum(np.frexp(a)[1] - 11, -24))
    places = np.trunc(np.abs(a) / last_place + (random >> 19) * 2.0**-13)
    return np.copysign(places * last_place, a)
