"""What modifiers and MODE do to a source or a result: sub-dword selects, neg and abs, denormals, omod, clamp."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hsaref.device.instructions import directed
from hsaref.device.instructions.formats import FRACTION_BITS, sign_bit
from hsaref.device.instructions.table import Site
from hsaref.device.waves.lanes import Vector, bits, least
from hsaref.device.waves.mode import Mode, Rounding

Change = Callable[[Vector], Vector]

# The shift and the width of SDWA's BYTE_0 to BYTE_3, WORD_0, WORD_1 and DWORD.
SELECTS = ((0, 8), (8, 8), (16, 8), (24, 8), (0, 16), (16, 16), (0, 32))
WORD_0, WORD_1, DWORD = 4, 5, 6
UNUSED_PAD, UNUSED_SEXT, UNUSED_PRESERVE = range(3)

_OMOD_SHIFT = (0, 1, 2, -1)
_GREATEST_HALF = 65504.0


def chain(changes: list[Change]) -> Change:
    if len(changes) == 1:
        return changes[0]

    def apply(value: Vector) -> Vector:
        for change in changes:
            value = change(value)
        return value

    return apply


def extract(select: int, sign_extend: bool, dtype: np.dtype[Any]) -> Change:
    """A part of a dword, extended or cut to the type's size."""
    shift, width = SELECTS[select]
    if dtype.itemsize == 4 and not sign_extend:
        ones = np.array((1 << width) - 1, np.uint32)
        return lambda value: ((value >> shift if shift else value) & ones).view(dtype)
    part, whole = np.dtype(f"{'i' if sign_extend else 'u'}{width // 8}"), np.dtype(f"u{dtype.itemsize}")
    return lambda value: (value >> shift if shift else value).astype(part).astype(whole, copy=False).view(dtype)


def insert(value: Vector, select: int, unused: int, old: Callable[[], Vector]) -> Vector:
    """The low bits of a result, placed in a dword."""
    shift, width = SELECTS[select]
    part = np.dtype(f"{'i' if unused == UNUSED_SEXT else 'u'}{width // 8}")
    placed = bits(value).astype(part, copy=False).astype(np.uint32)
    if shift:
        placed = placed << shift
    return placed | old() & (~((1 << width) - 1 << shift) & 0xFFFF_FFFF) if unused == UNUSED_PRESERVE else placed


def negated(value: Vector) -> Vector:
    return (bits(value) ^ sign_bit(value)).view(value.dtype)


def absolute(value: Vector) -> Vector:
    return (bits(value) & sign_bit(value) - 1).view(value.dtype)


def flushed(value: Vector) -> Vector:
    """Denormals become zeros of their sign."""
    raw, sign = bits(value), sign_bit(value)
    below, limit = raw & sign - 1, (1 << FRACTION_BITS[value.itemsize]) - 1
    below -= 1  # so that zero becomes the greatest
    if least(below) >= limit:
        return value
    return np.where(below < limit, raw & sign, raw).view(value.dtype)


def float_result_changes(
    site: Site, dtype: np.dtype[Any], flushes: bool, rounding: Rounding | None = None
) -> list[Change]:
    """omod, clamp, rounding and the flushing of denormals, for a result that may be wider than its type.

    Where the list is empty, `astype` is all that the result needs.
    """
    mode = site.mode
    if rounding is None:
        rounding = mode.rounding(dtype.itemsize)
    # Hardware ignores omod in IEEE mode, and where results keep their denormals.
    omod = site.fields.get("omod", 0) if flushes and not mode & Mode.IEEE else 0
    saturates = dtype.itemsize == 2 and mode & Mode.FP16_OVERFLOW
    if dtype.itemsize != 2 and not (omod or flushes or rounding or site.fields.get("clamp")):
        return []

    to_type: list[Change] = [within_half_range] if saturates else []
    to_type.append(lambda value: directed.narrow(rounding, value, dtype))
    if flushes:
        to_type.append(flushed)
    changes: list[Change] = []
    if omod:  # it scales the finished result, and makes +0 of -0
        changes += [*to_type, lambda value: directed.ldexp(rounding, value + 0.0, _OMOD_SHIFT[omod])]
    if site.fields.get("clamp"):
        floor = np.fmax if mode & Mode.DX10_CLAMP else np.maximum  # with DX10_CLAMP, NaN becomes 0
        changes.append(lambda value: np.minimum(floor(value + 0.0, 0.0), 1.0))
    return changes + to_type


def within_half_range(value: Vector) -> Vector:
    """FP16_OVFL: what would overflow becomes the greatest f16, and a true infinity stays."""
    return np.where(np.isinf(value), value, np.clip(value, -_GREATEST_HALF, _GREATEST_HALF))


def saturating(function: Callable[..., Any], dtype: np.dtype[Any]) -> Callable[..., Any]:
    """An integer instruction with clamp: the same arithmetic with room to spare, held to the result's range."""
    limits, roomy = np.iinfo(dtype), object if dtype.itemsize == 8 else np.int64

    def widened(value: Any) -> Any:
        is_number = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iu"
        return np.atleast_2d(value).astype(roomy) if is_number else value

    def saturated(*sources: Any) -> Any:
        exact = function(*map(widened, sources))
        if isinstance(exact, tuple):  # the carry is that of the wrapping sum
            return np.clip(exact[0], limits.min, limits.max).astype(dtype), *function(*sources)[1:]
        return np.clip(exact, limits.min, limits.max).astype(dtype)

    return saturated
