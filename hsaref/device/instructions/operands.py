"""Reading and writing operands. Each function settles what it can beforehand, and returns one that does the rest."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from hsaref.device.instructions.compose import Reader as Reader
from hsaref.device.instructions.compose import Register, constant, direct
from hsaref.device.instructions.compose import Writer as Writer
from hsaref.device.instructions.compose import then as then
from hsaref.device.memory import APERTURE_SIZE, LDS_APERTURE, SCRATCH_APERTURE
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.fault import unsupported
from hsaref.device.waves.lanes import UNSIGNED, WORD, Scalar, Vector, scalar, signed
from hsaref.device.waves.linear import Linear, LinearPair, linear_pair
from hsaref.device.waves.masks import flags_in
from hsaref.device.waves.patterns import Spread
from hsaref.device.waves.registers import (
    EXEC,
    FIRST_AGPR,
    SCC,
    VCC,
    Pair,
    scalar_pair,
    scalar_word,
    vector_pair,
    vector_word,
)
from hsaref.isa import Kind, Operand

_APERTURES = {
    235: LDS_APERTURE,
    236: LDS_APERTURE + APERTURE_SIZE - 1,
    237: SCRATCH_APERTURE,
    238: SCRATCH_APERTURE + APERTURE_SIZE - 1,
}
_VCCZ, _EXECZ = 251, 252


def before(change: Callable[[Any], Any], write: Writer) -> Writer:
    return lambda batch, value: write(batch, change(value))


def is_constant(operand: Operand) -> bool:
    return operand.kind is Kind.CONSTANT or operand.kind is Kind.LITERAL


def is_vector_register(operand: Operand) -> bool:
    return operand.kind is Kind.VGPR or operand.kind is Kind.AGPR


def vector_slot(operand: Operand) -> int:
    return operand.index + (FIRST_AGPR if operand.kind is Kind.AGPR else 0)


def sgpr_reader(slot: int, dwords: int = 1) -> Reader:
    """One scalar register, or a pair."""
    if slot == EXEC and dwords == 2:
        return lambda batch: batch.exec
    if slot in (EXEC, EXEC + 1):
        return lambda batch: batch.exec >> 32 * (slot - EXEC) & WORD
    if dwords == 2:
        return lambda batch: scalar_pair(batch.s[slot], batch.s[slot + 1], slot)

    def read(batch: Batch) -> Scalar:
        held = batch.s[slot]
        return held if type(held) is int else scalar_word(held, slot)

    return direct(read, Register(slot))


def sgpr_writer(slot: int, dwords: int = 1) -> Writer:
    """Takes an int, or any numpy integer for each wave, and drops the bits that don't fit."""

    def write_word(batch: Batch, value: Scalar) -> None:
        batch.s[slot] = (value if type(value) is int else scalar(value)) & WORD

    def write_pair(batch: Batch, value: Scalar) -> None:
        if type(value) is int or type(value := scalar(value)) is int:
            batch.s[slot], batch.s[slot + 1] = value & WORD, value >> 32 & WORD
        else:
            batch.s[slot] = batch.s[slot + 1] = Pair(slot, value)

    def write_half_of_exec(batch: Batch, value: Scalar) -> None:
        halves = [batch.exec & WORD, batch.exec >> 32 & WORD]
        halves[slot - EXEC] = scalar(value) & WORD
        batch.set_exec(scalar_pair(halves[0], halves[1], EXEC))

    if slot == EXEC and dwords == 2:
        return lambda batch, value: batch.set_exec(signed(scalar(value), 64))
    if slot in (EXEC, EXEC + 1):
        return write_half_of_exec
    return write_pair if dwords == 2 else direct(write_word, Register(slot))


def scalar_reader(operand: Operand) -> Reader:
    """An SGPR, a constant or a special source, as a scalar value of the operand's width."""
    if operand.kind is Kind.SGPR:
        return sgpr_reader(operand.index, operand.dwords)
    if is_constant(operand) or operand.index in _APERTURES:
        value = operand.value if is_constant(operand) else _APERTURES[operand.index]
        return constant(signed(value, 64) if operand.dwords == 2 else value & WORD)
    if operand.index == SCC:
        return lambda batch: batch.s[SCC] * 1
    if operand.index in (_VCCZ, _EXECZ):
        return then(sgpr_reader(VCC if operand.index == _VCCZ else EXEC, 2), lambda mask: (mask == 0) * 1)
    raise unsupported("lds_direct and pops_exiting_wave_id, which are for pixel shaders")


def as_vector(value: Scalar, dtype: np.dtype[Any]) -> Vector:
    """The low bits of a scalar value, the same in every lane."""
    return _spreader(dtype)(value)


@cache
def _spreader(dtype: np.dtype[Any]) -> Callable[[Scalar], Vector]:
    unsigned, ones = UNSIGNED[dtype.itemsize], (1 << 8 * dtype.itemsize) - 1

    def spread(value: Scalar) -> Vector:
        return np.asarray(value & ones, unsigned) if type(value) is int else value.astype(unsigned)

    return spread if unsigned is dtype else lambda value: spread(value).view(dtype)


def vgpr_reader(slot: int, dtype: np.dtype[Any] = UNSIGNED[4]) -> Reader:
    """One vector register, or a pair, as a type of 4 or 8 bytes."""

    def read_word(batch: Batch) -> Vector:
        held = batch.v[slot]
        return held if held.dtype is dtype else vector_word(held, slot).view(dtype)

    def read_pair(batch: Batch) -> Vector:
        value = vector_pair(batch.v[slot], batch.v[slot + 1], slot)
        return value if value.dtype is dtype else value.view(dtype)

    return read_pair if dtype.itemsize == 8 else direct(read_word, Register(slot, dtype))


def vgpr_writer(slot: int, dtype: np.dtype[Any] = UNSIGNED[4]) -> Writer:
    """Takes a vector value, and converts it to a type of 4 or 8 bytes."""

    def write_word(batch: Batch, value: Vector) -> None:
        batch.v[slot] = value if value.dtype is dtype else value.astype(dtype)

    def write_pair(batch: Batch, value: Vector) -> None:
        pair = LinearPair(slot, value) if type(value) is Linear else Pair(slot, value.astype(dtype, copy=False))
        batch.v[slot] = batch.v[slot + 1] = pair

    return write_pair if dtype.itemsize == 8 else direct(write_word, Register(slot, dtype))


def vector_reader(operand: Operand, dtype: np.dtype[Any] = UNSIGNED[4]) -> Reader:
    """Any operand's bits, as a vector value of 4 or 8 bytes."""
    if is_vector_register(operand):
        return vgpr_reader(vector_slot(operand), dtype)
    if is_constant(operand):
        return constant(as_vector(operand.value, dtype))
    return then(scalar_reader(operand), _spreader(dtype))


def linear_reader(operand: Operand, dtype: str = "i8") -> Callable[[Batch], Linear]:
    """A vector register or pair that may hold addresses. What is known of them is kept until it changes."""
    first = vector_slot(operand)
    last, key = first + (dtype == "i8"), (first, dtype)

    def read(batch: Batch) -> Linear:
        low, high = batch.v[first], batch.v[last]
        if type(low) is LinearPair and low is high and first != last:
            return low.linear
        known: tuple[Vector, Vector, Linear] | None = batch.known.get(key)
        if known is None or known[0] is not low or known[1] is not high:
            if first == last:
                known = low, high, Linear(Spread(vector_word(low, first).view(dtype)))
            else:
                known = low, high, linear_pair(low, high, first)
            batch.known[key] = known
        return known[2]

    return read


def no_addresses(batch: Batch) -> Linear:
    """In place of a register that an instruction leaves out."""
    return Linear(Spread(np.zeros((), np.int64)))


def flags_reader(slot: int) -> Reader:
    """A pair of scalar registers, as a flag for each active lane."""
    return lambda batch: flags_in(batch.s[slot], batch.s[slot + 1], slot, batch.exec)
