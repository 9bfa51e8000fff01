"""The least, the greatest and the middle one of some floats. -0 counts as less than +0."""

from functools import partial

import numpy as np

from hsaref.device.instructions.formats import FLOATS, Half, is_signalling, quieted, sign_bit
from hsaref.device.instructions.packed import packed, packed_only
from hsaref.device.instructions.vector import vector
from hsaref.device.instructions.vector_types import F32, T, WaveMode
from hsaref.device.waves.lanes import Vector, alike, bits, repair, select
from hsaref.device.waves.mode import Mode


def _lesser(a: Vector, b: Vector) -> Vector:
    """Some NaN, if either is one. numpy takes either of two zeros, so the sign is set here."""
    return (bits(np.minimum(*alike(a, b))) | (bits(a) | bits(b)) & sign_bit(a)).view(a.dtype)


def _greater(a: Vector, b: Vector) -> Vector:
    return (bits(np.maximum(*alike(a, b))) & (bits(a) & bits(b) | sign_bit(a) - 1)).view(a.dtype)


def _number_over_nan(mode: Mode, a: Vector, b: Vector) -> Vector:
    """A NaN gives way to the other source, except a signalling one in IEEE mode."""
    other = select(a != a, b, a)
    if not mode & Mode.IEEE:
        return other
    return select(is_signalling(a), quieted(a), select(is_signalling(b), quieted(b), other))


@vector(over=FLOATS)
def v_min(a: T, b: T, mode: WaveMode) -> T:
    result = _lesser(a, b)
    return repair(result, np.isnan(result), partial(_number_over_nan, mode), a, b)


@vector(over=FLOATS)
def v_max(a: T, b: T, mode: WaveMode) -> T:
    result = _greater(a, b)
    return repair(result, np.isnan(result), partial(_number_over_nan, mode), a, b)


@vector(over=(Half, F32))
def v_min3(a: T, b: T, c: T, mode: WaveMode) -> T:
    return v_min(v_min(a, b, mode), c, mode)


@vector(over=(Half, F32))
def v_max3(a: T, b: T, c: T, mode: WaveMode) -> T:
    return v_max(v_max(a, b, mode), c, mode)


@vector(over=(Half, F32))
def v_med3(a: T, b: T, c: T, mode: WaveMode) -> T:
    middle = _greater(_lesser(a, b), _lesser(_greater(a, b), c))
    return repair(middle, np.isnan(middle), partial(v_min3, mode=mode), a, b, c)


def _first_nan(a: Vector, b: Vector, c: Vector) -> Vector:
    return quieted(select(a != a, a, select(b != b, b, c)))


@vector(over=(F32,))
@packed_only("v_pk_minimum3_f16", Half)
def v_minimum3(a: T, b: T, c: T) -> T:
    """IEEE 754-2019's minimum: any NaN is passed on."""
    result = _lesser(_lesser(a, b), c)
    return repair(result, np.isnan(result), _first_nan, a, b, c)


@vector(over=(F32,))
@packed_only("v_pk_maximum3_f16", Half)
def v_maximum3(a: T, b: T, c: T) -> T:
    result = _greater(_greater(a, b), c)
    return repair(result, np.isnan(result), _first_nan, a, b, c)


packed("v_min_f16", "v_max_f16")
