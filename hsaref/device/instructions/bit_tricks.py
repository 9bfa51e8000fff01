"""Bit counting and bit fields, for scalar and vector instructions alike. They take numpy integers of any width."""

import numpy as np

from hsaref.device.waves.lanes import Vector


def low_bits(value: Vector, count: Vector) -> Vector:
    # numpy shifts by the width or more give 0, so that a large count keeps every bit.
    return value & ~(~value.dtype.type(0) << count)


def signed_field(value: Vector, count: Vector) -> Vector:
    """The low `count` bits of a signed value, with their sign extended. No bits give 0."""
    spare = 8 * value.itemsize - count
    return value << spare >> spare


def first_one(value: Vector) -> Vector:
    """The position of the lowest set bit, or -1."""
    return np.bitwise_count(~value & value - 1).astype(np.int32) | -(value == 0).astype(np.int32)


def leading_zeros(value: Vector) -> Vector:
    """The zeros above the highest set bit, or -1."""
    smeared = value
    for power in range(2 + value.itemsize.bit_length()):
        smeared = smeared | smeared >> (1 << power)
    return np.bitwise_count(~smeared).astype(np.int32) | -(value == 0).astype(np.int32)


def reversed_bits(value: Vector) -> Vector:
    everything = (1 << 8 * value.itemsize) - 1
    value = value.byteswap()
    for shift, divisor in ((4, 17), (2, 5), (1, 3)):
        lower = everything // divisor  # 0x0f0f..., 0x3333..., 0x5555...
        value = value >> shift & lower | (value & lower) << shift
    return value
