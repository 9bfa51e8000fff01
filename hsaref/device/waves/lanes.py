"""The values that registers hold, and masks of lanes.

A value is never changed in place, so registers can share one, and what is derived from one can be cached.

A vector value is anything that broadcasts to (waves, lanes): what is the same in every lane or in every wave
is held, and computed, only once. A scalar value is a Python int where all waves agree, and otherwise a
(waves, 1) array of int64. 32-bit scalars are unsigned; 64-bit ones are signed, so that `~mask` just works.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypeAlias

import numpy as np

Vector: TypeAlias = Any
Scalar: TypeAlias = Any

WAVE_SIZE = 64
ALL_LANES = -1
LANE = np.arange(WAVE_SIZE, dtype=np.uint32)[np.newaxis]
WORD = 0xFFFF_FFFF

# What registers, LDS and scratch hold before they are written: a NaN at 32 and 64 bits, and no valid address.
POISON = 0xFFFA_DEAD

_MANY = 128 * WAVE_SIZE
_INT64 = np.dtype(np.int64)

UNSIGNED: dict[int, np.dtype[Any]] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def bits(value: Vector) -> Vector:
    """The same bits as an unsigned integer."""
    unsigned = UNSIGNED[value.itemsize]
    return value if value.dtype is unsigned else value.view(unsigned)


def high_word(value: Vector) -> Vector:
    """Of a 64-bit value, as uint32."""
    if value.size < _MANY or not value.flags.c_contiguous:
        return (value >> 32).astype(np.uint32)
    # Seen from four bytes on, the high words are the low ones. That saves the shift, which is most of the work.
    words = np.empty(value.shape, np.uint32)
    flat = words.reshape(-1)
    flat[:-1], flat[-1] = np.ndarray(value.size - 1, np.uint64, value, 4), value.item(-1) >> 32 & WORD
    return words


def signed(value: Scalar, width: int) -> Scalar:
    """The low `width` bits of a scalar, as two's complement."""
    if width == 64 and type(value) is not int:
        return value
    sign = 1 << (width - 1)
    return ((value & (2 * sign - 1)) ^ sign) - sign


def scalar(value: Any) -> Scalar:
    """Whatever numpy gave for each wave, as a scalar value."""
    if isinstance(value, int):
        return int(value)
    if value.dtype is not _INT64:
        value = value.astype(_INT64)
    return value.item() if value.size == 1 else value


def collapsed(value: Scalar) -> Scalar:
    """An int if all waves turn out to agree."""
    if type(value) is int:
        return value
    first, size = value.item(0), value.itemsize
    if first != value.item(-1):
        return value
    raw = value.tobytes()  # at these sizes, bytes compare several times faster than arrays do
    return first if raw[size:] == raw[:-size] else value


def unpack(mask: Scalar) -> Vector:
    """A flag for each lane, from a bit for each lane."""
    if type(mask) is int:
        return _unpack_uniform(mask)
    return np.unpackbits(mask.ravel().view(np.uint8), bitorder="little").view(bool).reshape(-1, WAVE_SIZE)


@lru_cache(maxsize=1024)
def _unpack_uniform(mask: int) -> Vector:
    return unpack(np.array([mask], np.int64))


def pack(flags: Vector) -> Scalar:
    """A bit for each lane, from a flag for each lane."""
    if flags.ndim == 0 or flags.shape[1] == 1:
        return -scalar(flags)
    packed = np.packbits(flags, bitorder="little")
    if len(flags) == 1:
        return int.from_bytes(packed.data, "little", signed=True)
    return packed.view(np.int64).reshape(-1, 1)


def agreed(flags: Vector) -> Vector:
    """A single flag if all lanes turn out to agree."""
    count = np.count_nonzero(flags)
    return np.False_ if not count else np.True_ if count == flags.size else flags


def mask_stencil(mask: Scalar, size: int) -> Vector:
    """`stencil` of the unpacked mask, by looking up eight lanes at a time."""
    if type(mask) is int:
        return _uniform_stencil(mask, size)
    return _byte_stencils(size).take(mask.ravel().view(np.uint8), axis=0).reshape(-1, WAVE_SIZE)


@lru_cache(maxsize=1024)
def _uniform_stencil(mask: int, size: int) -> Vector:
    return stencil(unpack(mask), size)


@cache
def _byte_stencils(size: int) -> Vector:
    return stencil(unpack(np.arange(256))[:, :8], size)


def stencil(flags: Vector, size: int) -> Vector:
    """All ones where a flag is set, at `size` bytes a lane."""
    return np.negative(flags.view(np.int8)).astype(UNSIGNED[size])


def blend(ones: Vector, chosen: Vector, other: Vector) -> Vector:
    """The bits of `chosen` under the stencil, else those of `other`. np.where is far slower on ragged masks."""
    other = bits(other)
    changes = bits(chosen) ^ other
    if changes.shape == ones.shape:
        changes &= ones
    else:
        changes = changes & ones
    changes ^= other
    return changes


def select(flags: Vector, chosen: Vector, other: Vector) -> Vector:
    """np.where for two values of one type."""
    if not flags.ndim:
        return chosen if flags else other.view(chosen.dtype)
    return blend(stencil(flags, chosen.itemsize), chosen, other).view(chosen.dtype)


def expand(value: Vector, shape: tuple[int, ...]) -> Vector:
    """np.broadcast_to, which takes longer than a small copy does."""
    if value.shape == shape:
        return value
    whole = np.empty(shape, value.dtype)
    whole[...] = value
    return whole


def alike(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """For np.minimum and np.maximum, which take three times as long where one side is a single number."""
    if a.ndim == b.ndim:
        return a, b
    return (expand(a, b.shape), b) if b.ndim else (a, expand(b, a.shape))


def every_lane(value: Vector) -> Vector:
    """A value with a column for each lane, for instructions that move data between lanes."""
    return expand(value, (len(value) if value.ndim else 1, WAVE_SIZE))


def least(value: Vector) -> Any:
    """As a Python number. `min` takes a microsecond longer to start than `argmin` does."""
    return value.item(value.argmin())


def greatest(value: Vector) -> Any:
    return value.item(value.argmax())


def repair(result: Vector, wrong: Vector, function: Callable[..., Vector], *operands: Vector) -> Vector:
    """Replace the few `wrong` lanes of a result with `function` of those lanes' operands, given as flat arrays."""
    if not np.count_nonzero(wrong):
        return result
    shape = np.broadcast(result, wrong, *operands).shape
    lanes = np.flatnonzero(expand(wrong, shape))
    repaired = np.array(expand(result, shape), order="C")
    repaired.reshape(-1)[lanes] = function(*(expand(np.asarray(x), shape).reshape(-1)[lanes] for x in operands))
    return repaired
