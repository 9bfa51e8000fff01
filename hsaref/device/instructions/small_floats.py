"""Floats of fewer than 32 bits, and how registers hold them: packed from the low bits up."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsaref.codeobject.targets import Processor
from hsaref.device.waves.lanes import Vector, bits

_FLOAT32_MANTISSA = 23
# What ml_dtypes calls each format. MI300 has 8-bit floats of its own, with no infinity and no negative zero.
_OCP = {
    "f16": "float16",
    "bf16": "bfloat16",
    "fp8": "float8_e4m3fn",
    "bf8": "float8_e5m2",
    "fp6": "float6_e2m3fn",
    "bf6": "float6_e3m2fn",
    "fp4": "float4_e2m1fn",
}
_FNUZ = _OCP | {"fp8": "float8_e4m3fnuz", "bf8": "float8_e5m2fnuz"}


class Format(NamedTuple):
    """A small float. Its values go in and out as codes: their bits, in unsigned integers."""

    dtype: np.dtype[Any]
    width: int
    mantissa_bits: int
    smallest_normal: float
    largest: float
    # The value of each code.
    values: NDArray[np.float32]

    def decode(self, codes: Vector) -> Vector:
        return self.values.take(codes, mode="wrap")

    def encode(self, value: Vector, saturates: bool) -> Vector:
        """Round to nearest even. What is too large becomes an infinity or NaN, if there is one, or else the largest."""
        if self.width < 8:  # there is no NaN either
            value = np.copysign(np.fmin(np.abs(value), self.largest), value)
        elif saturates:
            limited = np.clip(value, -self.largest, self.largest)
            value = limited if self.width == 8 else np.where(np.isinf(value), value, limited)
        return bits(value.astype(np.float32, copy=False).astype(self.dtype)).astype(np.uint32)

    def round_stochastically(self, value: Vector, random: Vector) -> Vector:
        """Add the top bits of a random word to those of a float32's mantissa that don't fit, and cut them off."""
        magnitude = np.abs(value, dtype=np.float64)
        _, exponent = np.frexp(np.maximum(magnitude, self.smallest_normal))
        last_place = exponent - 1 - self.mantissa_bits
        dropped = _FLOAT32_MANTISSA - self.mantissa_bits
        steps = np.floor(np.ldexp(magnitude, -last_place) + (random >> 32 - dropped) * 2.0**-dropped)
        return np.copysign(np.ldexp(steps, last_place), value)

    def flushed(self, value: Vector) -> Vector:
        """Decoded values, with zeros for those that are denormal in this format."""
        return value * (np.abs(value) >= self.smallest_normal)


def small_float(element: str, processor: Processor) -> Format:
    return _format((_FNUZ if processor.fp8 == "fnuz" else _OCP)[element])


@cache
def _format(name: str) -> Format:
    import ml_dtypes

    dtype = np.dtype(name)
    limits = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    with np.errstate(invalid="ignore"):
        values = np.arange(1 << limits.bits, dtype=f"u{dtype.itemsize}").view(dtype).astype(np.float32)
    return Format(dtype, limits.bits, limits.nmant, float(limits.smallest_normal), float(limits.max), values)


def scale_factor(exponent: Vector) -> Vector:
    """The value of an E8M0 scale: a power of two, or NaN."""
    return _scale_factors().take(exponent & 0xFF)


@cache
def _scale_factors() -> NDArray[np.float64]:
    return np.append(2.0 ** np.arange(-127, 128), np.nan)


def unpacked(words: list[Vector], width: int, count: int, first_bit: int = 0) -> list[Vector]:
    """The codes of `count` items in consecutive registers."""
    codes = []
    for start in range(first_bit, first_bit + count * width, width):
        word, shift = divmod(start, 32)
        code = words[word] >> shift
        if shift + width > 32:
            code = code | words[word + 1] << 32 - shift
        codes.append(code & (1 << width) - 1)
    return codes


def packed_words(codes: list[Vector], width: int) -> list[Vector]:
    """Consecutive registers that hold these codes."""
    words: list[Vector] = [np.uint32(0)] * -(-len(codes) * width // 32)
    for position, code in enumerate(codes):
        word, shift = divmod(position * width, 32)
        words[word] = words[word] | code << shift
        if shift + width > 32:
            words[word + 1] = code >> 32 - shift
    return words
