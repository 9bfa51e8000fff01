"""Rounding up, down and toward zero, from numpy's rounding to nearest.

The arithmetic here takes floats of any width and gives doubles. To round those again in the same direction, to a
narrower type, is the same as to round once.
"""

from typing import Any

import numpy as np

from hsaref.device.instructions.fma import fma_and_error
from hsaref.device.instructions.formats import nearest_half, sign_bit, widened
from hsaref.device.waves.lanes import Vector, bits
from hsaref.device.waves.mode import Rounding

_ONE = np.array(1.0)
# Enough to take any double out of range.
_LARGEST_SHIFT = 2200


def redirect(rounding: Rounding, nearest: Vector, error: Vector) -> Vector:
    """Step to the neighbour where `nearest` is on the wrong side. `error` has the sign of exact - nearest."""
    if rounding is Rounding.NEAREST_EVEN:
        return nearest
    is_negative, is_inexact = bits(nearest) >= sign_bit(nearest), np.abs(error) > 0
    too_large = is_inexact & (is_negative != (error < 0))
    too_small = is_inexact ^ too_large
    outward = np.False_ if rounding is Rounding.TOWARD_ZERO else is_negative == (rounding is Rounding.DOWN)
    return (bits(nearest) + (too_small & outward) - (too_large & ~outward)).view(nearest.dtype)


def narrow(rounding: Rounding, value: Vector, dtype: np.dtype[Any]) -> Vector:
    """A wider float, or an integer of up to 32 bits, as a float of this type."""
    if value.dtype == dtype:
        return value
    nearest = nearest_half(value) if dtype.itemsize == 2 else value.astype(dtype)
    if rounding is Rounding.NEAREST_EVEN:
        return nearest
    return redirect(rounding, nearest, value - (widened(nearest) if dtype.itemsize == 2 else nearest))


def fma(rounding: Rounding, a: Vector, b: Vector, c: Vector) -> Vector:
    a, b, c = (source.astype(np.float64) for source in (a, b, c))
    # Terms that cancel give -0 when rounding down, and +0 otherwise.
    if rounding is Rounding.DOWN:
        return -redirect(Rounding.UP, *fma_and_error(-a, b, -c))
    return redirect(rounding, *fma_and_error(a, b, c))


def add(rounding: Rounding, a: Vector, b: Vector) -> Vector:
    return fma(rounding, a, _ONE, b)


def subtract(rounding: Rounding, a: Vector, b: Vector) -> Vector:
    return add(rounding, a, -b)


def multiply(rounding: Rounding, a: Vector, b: Vector) -> Vector:
    """Adds the zero that changes nothing, not even the sign of a zero."""
    return fma(rounding, a, b, np.array(0.0 if rounding is Rounding.DOWN else -0.0))


def ldexp(rounding: Rounding, a: Vector, shift: Vector) -> Vector:
    a, shift = a.astype(np.float64), np.clip(shift, -_LARGEST_SHIFT, _LARGEST_SHIFT)
    nearest = np.ldexp(a, shift)
    return redirect(rounding, nearest, a - np.ldexp(nearest, -shift))
