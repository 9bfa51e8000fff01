"""Fused multiply-add, rounded once, from the operations that numpy has."""

import math

import numpy as np

from hsaref.device.waves.lanes import Vector, bits, least, repair

# Read as a double, a float32 tie has a 1 and 28 zeros below the last place that float32 keeps.
_ABOVE_TIE, _TIE = np.array(3, np.int32), -(1 << 31)
_SMALLEST_NORMAL = np.finfo(np.float32).smallest_normal
# Shifted left by this, a double loses its sign, its exponent and its two leading bits.
_ABOVE_TWO_BITS = np.array(13, np.uint64)
_HIGH_PART = np.array((1 << 64) - (1 << 27), np.uint64)
_HALF_OF_LOW_PART = np.array(1 << 26, np.uint64)
_ZERO = np.array(0.0)
_JUST_OVER_ONE, _JUST_UNDER_ONE = np.array(1 + 2.0**-52), np.array(1 - 2.0**-52)
# The rounding of a product that is this much smaller than the sum changes it in few lanes.
_SLIGHT = 2.0**-7
# From here up no step of the exact product underflows.
_SAFE_LOW = np.array(2.0**-960)
# Exponents of two: of a term too small to do more than break a tie, and of the least double.
_NEGLIGIBLE, _LAST_PLACE = -200, -1074


def fma(a: Vector, b: Vector, c: Vector) -> Vector:
    """Of three float32s, or three doubles."""
    if _is_power_of_two(a) or _is_power_of_two(b) or (c.size == 1 and not c):
        # One of the two steps is exact, unless it leaves the range, so there is only one rounding to begin with.
        with np.errstate(all="call", call=(mishaps := _Mishaps())):
            result = a * b + c
        if not mishaps:
            return result
    return _fma64(a, b, c) if a.itemsize == 8 else _fma32(a, b, c)


def half_fma(a: Vector, b: Vector, c: Vector) -> Vector:
    """Of three f16s held as float32, whose product is exact: a float32 that rounds to the right f16."""
    return sum_to_odd(a * b, c)


class _Mishaps(list[str]):
    """Underflows, overflows and invalid operations. The CPU notes them for free; a search of the lanes takes passes."""

    def __call__(self, kind: str, flags: int) -> None:
        self.append(kind)


def two_sum(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """The rounded sum, and the excess of that over the exact one."""
    total = a + b
    b_kept = total - a
    excess = total - b_kept
    excess -= a
    b_kept -= b
    excess += b_kept
    return total, excess


def sum_to_odd(a: Vector, b: Vector) -> Vector:
    """A sum whose last bit is set if it is inexact. Rounding that again gives the same as rounding once."""
    total, excess = two_sum(a, b)
    raw, is_inexact = bits(total), np.abs(excess) > 0
    overshot = np.signbit(total) == np.signbit(excess)
    overshot &= is_inexact
    return (raw - overshot | is_inexact).view(total.dtype)


def _narrow_fma(a: Vector, b: Vector, c: Vector) -> Vector:
    # The product of two floats is exact in a double.
    return sum_to_odd(np.multiply(a, b, dtype=np.float64), c.astype(np.float64)).astype(a.dtype)


def _is_power_of_two(factor: Vector) -> bool:
    return factor.size == 1 and abs(math.frexp(factor.item())[0]) == 0.5


def _fma32(a: Vector, b: Vector, c: Vector) -> Vector:
    """Rounding to double and then to float is right unless the first lands on a tie of the second, which is rare."""
    wide = np.multiply(a, b, dtype=np.float64)
    wide = np.add(wide, c, out=wide if wide.ndim and c.shape in ((), wide.shape) else None)
    with np.errstate(under="call", call=(underflows := _Mishaps())):
        result = wide.astype(np.float32)
    if underflows:  # denormals have their ties elsewhere
        result = repair(result, (np.abs(result) <= _SMALLEST_NORMAL) & (result != wide), _narrow_fma, a, b, c)
    dropped = wide.view(np.int64).astype(np.int32)
    dropped <<= _ABOVE_TIE
    if least(dropped) != _TIE:
        return result
    # With round numbers, most are true ties: the sum was exact.
    product = np.multiply(a, b, dtype=np.float64)
    return repair(result, (dropped == _TIE) & ((wide - product != c) | (wide - c != product)), _narrow_fma, a, b, c)


def _product_error(a: Vector, b: Vector, product: Vector) -> Vector:
    """What the rounding of a product of doubles lost (Dekker). Parts of 26 or 27 bits have exact products."""
    a_high = a.view(np.uint64) + _HALF_OF_LOW_PART
    a_high &= _HIGH_PART
    a_high, b_high = a_high.view(np.float64), (b.view(np.uint64) & _HIGH_PART).view(np.float64)
    a_low, b_low = a - a_high, b - b_high
    lost = a_high * b_high
    lost -= product
    lost += a_high * b_low
    lost += a_low * b_high
    lost += a_low * b_low
    return lost


def _fma64(a: Vector, b: Vector, c: Vector) -> Vector:
    """The exact product lies between the neighbours of the rounded one. If both give the same sum, that is right.

    They do where the product is slight, as when a quotient is refined. A few lanes tell if the test is worth it.
    """
    samples = ((x.item(x.size * n // 3) for x in (a, b, c)) for n in range(3))
    if all(abs(x * y) < abs(z) * _SLIGHT for x, y, z in samples):
        with np.errstate(all="call", call=(mishaps := _Mishaps())):
            product = a * b
            result, other = product * _JUST_OVER_ONE + c, product * _JUST_UNDER_ONE + c
        if not mishaps:
            return repair(result, bits(result) != bits(other), _corrected, a, b, c)
    return _corrected(a, b, c)


def _corrected(a: Vector, b: Vector, c: Vector) -> Vector:
    """The rounded product and sum, corrected by what the two roundings lost.

    The correction is itself rounded. That matters only if it then makes a tie, for which it must be 1 or 3 times a
    power of two (Graillat and Muller, "Emulation of the FMA in rounded-to-nearest floating-point arithmetic").
    """
    with np.errstate(all="call", call=(mishaps := _Mishaps())):
        product = a * b
        product_lost = _product_error(a, b, product)
        result, total_excess = two_sum(product, c)
        excess = total_excess - product_lost  # never -0, so that a zero total keeps its sign
        result -= excess

    wrong = (excess.view(np.uint64) << _ABOVE_TWO_BITS == 0) & (excess != _ZERO)
    if not mishaps and not np.count_nonzero(wrong):
        return result
    wrong &= (total_excess != _ZERO) & (product_lost != _ZERO)
    if mishaps:
        wrong |= (np.abs(product) < _SAFE_LOW) & (a != 0) & (b != 0)
        wrong |= ~(np.isfinite(result) | np.isnan(a) | np.isnan(b) | np.isnan(c))
    return repair(result, wrong, _fma64_at_the_edges, a, b, c)


def _fma64_at_the_edges(a: Vector, b: Vector, c: Vector) -> Vector:
    return _at_the_edges(a, b, c, np.zeros(len(a), np.int32))[0]


def fma_and_error(a: Vector, b: Vector, c: Vector, shift: Vector = 0) -> tuple[Vector, Vector]:
    """(a * b + c) * 2**shift as the nearest double, and a number with the sign of exact - nearest."""
    shape = np.broadcast(a, b, c, shift).shape
    result, error = _at_the_edges(*(np.broadcast_to(x, shape).ravel() for x in (a, b, c, np.int32(shift))))
    return result.reshape(shape), error.reshape(shape)


def _at_the_edges(a: Vector, b: Vector, c: Vector, shift: Vector) -> tuple[Vector, Vector]:
    """`fma_and_error` of flat arrays, whatever they hold."""
    has_finite_factors = np.isfinite(a) & np.isfinite(b)
    # A finite product leaves an infinite c as it is, even if it would overflow alone.
    result = np.ldexp(np.where(has_finite_factors & np.isinf(c), c, a * b + c), shift)
    error = np.zeros(len(result))
    has_product = (a != 0) & (b != 0)
    (lanes,) = np.nonzero(has_finite_factors & np.isfinite(c) & (has_product | (c != 0) & (shift != 0)))
    if len(lanes):
        result[lanes], error[lanes] = _rescaled(a[lanes], b[lanes], c[lanes], shift[lanes])
    return result, error


def _rescaled(a: Vector, b: Vector, c: Vector, shift: Vector) -> tuple[Vector, Vector]:
    """Boldo and Melquiond's FMA through rounding to odd, done near 1, where nothing overflows or underflows."""
    (a, a_exponent), (b, b_exponent), (c, c_exponent) = np.frexp(a), np.frexp(b), np.frexp(c)
    product_exponent = np.where(a * b == 0, c_exponent, a_exponent + b_exponent)
    c_exponent = np.where(c == 0, product_exponent, c_exponent)
    exponent = np.maximum(product_exponent, c_exponent)
    # Of a term far below the other, only the sign matters.
    a = np.ldexp(a, np.maximum(product_exponent - exponent, _NEGLIGIBLE))
    c = np.ldexp(c, np.maximum(c_exponent - exponent, _NEGLIGIBLE))

    product = a * b
    total, excess = two_sum(product, c)
    nearest, excess = two_sum(total, sum_to_odd(_product_error(a, b, product), -excess))
    error = -excess

    exponent += shift
    result = np.ldexp(nearest, exponent)
    # A denormal was rounded twice. If the second was a tie, the first one's error says which way to go.
    lost = nearest - np.ldexp(result, -exponent)
    is_tie = (lost != 0) & (np.abs(lost) == np.ldexp(0.5, _LAST_PLACE - exponent)) & np.isfinite(result)
    went_wrong = is_tie & (np.sign(lost) == np.sign(error))
    result = np.where(went_wrong, np.copysign(np.ldexp(nearest + lost, exponent), nearest), result)
    return result, np.where(went_wrong, -lost, np.where(lost != 0, lost, error))
