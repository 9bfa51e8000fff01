"""Reciprocals, roots, exponentials, logarithms and sines.

Hardware is specified only to a tolerance. These work in more precision than the result has and round once, which
is within any of the tolerances. The f32 forms, but for sine and cosine, flush denormals whatever MODE says.
"""

import math
from functools import cache

import numpy as np

from hsaref.device.instructions import directed
from hsaref.device.instructions.formats import Half, exponent_field
from hsaref.device.instructions.vector import vector
from hsaref.device.instructions.vector_types import F32, F64, U32, T
from hsaref.device.waves.lanes import Vector, agreed, select
from hsaref.device.waves.mode import Rounding

# sin(2 pi x) / x as a series in x squared, highest power first. Within a quarter turn it is good to 37 bits.
_SINE_SERIES = [(-1) ** n * math.tau ** (2 * n + 1) / math.factorial(2 * n + 1) for n in reversed(range(8))]
_INVALID = np.array(0xFFF8 << 48, np.uint64).view(np.float64)
_TWO_OVER_PI_BITS = 1201


@vector(over=(Half, F64), approximate=True)
@vector("v_rcp_{}", "v_rcp_iflag_{}", over=(F32,), approximate=True, flushes=True)
def v_rcp(a: T) -> T:
    return np.reciprocal(a)


@vector(over=(Half, F64), approximate=True)
@vector(over=(F32,), approximate=True, flushes=True)
def v_sqrt(a: T) -> T:
    return np.sqrt(a)


@vector(over=(Half, F64), approximate=True)
@vector(over=(F32,), approximate=True, flushes=True)
def v_rsq(a: T) -> T:
    return np.reciprocal(np.sqrt(a, dtype=np.float64))


@vector(over=(Half,), approximate=True)
@vector("v_exp_{}", "v_exp_legacy_{}", over=(F32,), approximate=True, flushes=True)
def v_exp(a: T) -> T:
    # A finite power stays finite in a double, since FP16_OVFL tells an overflow from a true infinity.
    held = select(agreed(np.isfinite(a)), np.clip(a, -200, 200), a)
    return np.exp2(held, dtype=np.float64)


@vector(over=(Half,), approximate=True)
@vector("v_log_{}", "v_log_legacy_{}", over=(F32,), approximate=True, flushes=True)
def v_log(a: T) -> T:
    # numpy is ten times slower on negative numbers.
    return select(agreed(a < 0), _INVALID, np.log2(np.abs(a), dtype=np.float64))


def _sine_within_a_quarter(turns: Vector) -> Vector:
    square, total = turns * turns, _SINE_SERIES[0]
    for coefficient in _SINE_SERIES[1:]:
        total *= square
        total += coefficient
    return total * turns


@vector(over=(Half, F32), approximate=True)
def v_sin(a: T) -> T:
    """The angle is in turns, so whole and half turns come off exactly."""
    turns = a - np.rint(a)
    folded = np.maximum(np.minimum(turns, 0.5 - turns), -0.5 - turns)
    return _sine_within_a_quarter(select(agreed(a == 0), a, folded).astype(np.float64))


@vector(over=(Half, F32), approximate=True)
def v_cos(a: T) -> T:
    return _sine_within_a_quarter(0.25 - np.abs(a - np.rint(a)).astype(np.float64))


@cache
def _two_over_pi_windows() -> Vector:
    """For each place in the fraction of 2/pi, the 53 bits that start there; past the hardware's table, zeros."""
    one = 1 << _TWO_OVER_PI_BITS + 64

    def arctan_of_inverse(x: int) -> int:
        return sum((-1) ** n * (one // (x ** (2 * n + 1) * (2 * n + 1))) for n in range(300))

    pi = 16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239)  # Machin's formula
    fraction = (2 * one << _TWO_OVER_PI_BITS) // pi
    windows = [(fraction << 53 + place >> _TWO_OVER_PI_BITS) % (1 << 53) for place in range(_TWO_OVER_PI_BITS + 1)]
    return np.array(windows, np.float64)


@vector()
def v_trig_preop_f64(a: F64, segment: U32) -> F64:
    """A piece of 2/pi for reducing a large angle. Bits that would only give whole turns are skipped."""
    exponent = exponent_field(a)
    place = (segment & 31).astype(np.int32) * 53 + np.maximum(exponent - 1077, 0)
    scale = np.where(exponent >= 1968, 128, 0) - 53 - place
    return directed.ldexp(Rounding.TOWARD_ZERO, _two_over_pi_windows().take(place, mode="clip"), scale)
