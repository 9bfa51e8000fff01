"""The bits of binary floating-point numbers, and f16 held in float32, where numpy is many times faster."""

from functools import cache
from typing import Annotated, Any

import numpy as np

from hsaref.device.instructions.vector_types import F32, F64, Type
from hsaref.device.waves.lanes import Vector, bits, greatest

FRACTION_BITS = {2: 10, 4: 23, 8: 52}
# Up to this many numbers, one slow call of numpy beats a dozen quick ones.
_FEW = 1024


def sign_bit(value: Vector) -> int:
    return 1 << 8 * int(value.itemsize) - 1


def quiet_bit(value: Vector) -> int:
    return 1 << FRACTION_BITS[value.itemsize] - 1


def exponent_field(value: Vector) -> Vector:
    """The biased exponent: 0 for zeros and denormals."""
    return ((bits(value) & sign_bit(value) - 1) >> FRACTION_BITS[value.itemsize]).astype(np.int32)


def is_signalling(value: Vector) -> Vector:
    return (value != value) & (bits(value) & quiet_bit(value) == 0)


def quieted(nan: Vector) -> Vector:
    return (bits(nan) | quiet_bit(nan)).view(nan.dtype)


@cache
def _every_half() -> Vector:
    raw = np.arange(1 << 16, dtype=np.uint32)
    numbers = raw.astype(np.uint16).view(np.float16).astype(np.float32)
    # Some hosts' conversions would quiet the signalling NaNs.
    nans = raw >> 15 << 31 | 0x7F80_0000 | (raw & 0x3FF) << 13
    return np.where(raw & 0x7FFF > 0x7C00, nans, bits(numbers)).view(np.float32)


def widened(half: Vector) -> Vector:
    """An f16 as the float32 of the same value."""
    return _every_half().take(bits(half).astype(np.intp), mode="wrap")


def nearest_half(value: Vector) -> Vector:
    """`astype(float16)` of a float32 or a double. numpy's own takes 40 times as long on numbers that underflow."""
    if value.size <= _FEW or value.dtype.kind != "f":
        return value.astype(np.float16)
    raw, fraction_bits, to_sign = bits(value), FRACTION_BITS[value.itemsize], 8 * value.itemsize - 16
    spare = fraction_bits - FRACTION_BITS[2]
    least_normal, overflow = bits(np.array([2.0**-14, 2.0**16], value.dtype)).tolist()

    size = raw & sign_bit(value) - 1
    if greatest(size) > overflow:
        size = size.clip(0, overflow)
    exponent = size.clip(least_normal, overflow)
    exponent &= sign_bit(value) - (1 << fraction_bits)
    # Adding a number whose last place is the f16's does the rounding. The f16's exponent is put in its low bits.
    rounder = exponent >> spare
    rounder += exponent
    rounder += (spare << fraction_bits) - (least_normal >> spare)
    total = rounder.view(value.dtype)
    total += size.view(value.dtype)
    half = rounder.astype(np.uint16)
    half |= (raw >> to_sign).astype(np.uint16) & 0x8000
    is_nan = np.isnan(value)
    if np.count_nonzero(is_nan):
        half |= np.maximum((raw >> spare).astype(np.uint16) & 0x3FF, 1) * is_nan
    return half.view(np.float16)


# An f16 source that arrives as a float32. Rounding a float32 sum or product of two of them to f16 is the same as
# rounding once, since float32 has more than twice their precision.
Half = Annotated[Any, Type("f16", np.dtype("f2"), widened)]

FLOATS = (Half, F32, F64)
