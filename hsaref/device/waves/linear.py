"""Addresses as compilers make them, from an index, a size and a base, with the arithmetic put off.

Most 64-bit shifts and sums end as addresses. An access needs only the index, so they are often never done at all.
Accesses that share an index, or that step through memory together, also share what is known of it.
"""

from __future__ import annotations

import numpy as np

from hsaref.device.waves.batch import Batch, Lanes
from hsaref.device.waves.lanes import WORD, Vector, bits, greatest, least, signed
from hsaref.device.waves.patterns import Pattern, Spread
from hsaref.device.waves.registers import Pair, vector_pair, vector_word

_LARGEST_SCALE = 1 << 16
_SIGN = np.array(31, np.int32)


class Linear:
    """`index * scale + base` in each lane, modulo 2**64. It adds and shifts as the array of those numbers would."""

    __slots__ = ("_value", "base", "index", "scale")
    __array_ufunc__ = None  # so that numpy leaves `array + linear` to us

    def __init__(self, index: Spread, scale: int = 1, base: int = 0) -> None:
        self.index = index
        self.scale = scale
        self.base = base
        self._value: Vector = None

    @property
    def value(self) -> Vector:
        if self._value is None:
            value = self.index.values
            value = value.view(np.uint64) if value.itemsize == 8 else value.astype(np.int64).view(np.uint64)
            if self.scale != 1:
                value = value << self.scale.bit_length() - 1
            self._value = value + self.base % (1 << 64) if self.base else value
        return self._value

    def __lshift__(self, count: Vector) -> Linear | Vector:
        if count.size > 1 or self.scale << (places := count.item()) > _LARGEST_SCALE:
            return self.value << count
        return Linear(self.index, self.scale << places, self.base and signed(self.base << places, 64))

    def __add__(self, other: Vector) -> Linear | Vector:
        if type(other) is Linear:
            return self.value + other.value
        if other.size == 1:
            return Linear(self.index, self.scale, signed(self.base + other.item(), 64))
        if self.scale > 1 and np.count_nonzero(other & self.scale - 1):
            return self.value + bits(other)
        # Each wave has a base of its own, which goes into the index.
        return Linear(Spread(self.index.values + other.view(np.int64) // self.scale), self.scale, self.base)

    __radd__ = __add__

    def pattern(self, batch: Batch, lanes: Lanes) -> Pattern:
        index = self.index if lanes is None else self.index.in_lanes(batch, lanes)
        pattern = Pattern(index, lanes, self.scale, self.base)
        if pattern.low < -(1 << 63) or pattern.high >= 1 << 63:  # it has wrapped around
            return Pattern.of(batch.pick(self.value.view(np.int64), lanes), lanes)
        return pattern


class LinearPair(Pair):
    __slots__ = ("linear",)

    def __init__(self, first: int, linear: Linear) -> None:
        self.first = first
        self.words = {}
        self.linear = linear

    @property
    def value(self) -> Vector:
        return self.linear.value

    def word(self, slot: int) -> Vector:
        """Before gfx942, addresses are added up a word at a time. With a 32-bit index, that needs no wider work."""
        index, scale, base = self.linear.index.values, self.linear.scale, self.linear.base
        if index.itemsize == 8:
            return super().word(slot)
        if slot == self.first:
            word = bits(index) * scale
            return word + (base & WORD) if base & WORD else word
        lowest, highest = ((end(index) * scale + base) >> 32 for end in (least, greatest))
        return np.array(lowest & WORD, np.uint32) if lowest == highest else super().word(slot)


def _is_all(words: Vector, word: int) -> bool:
    return bool(word == words.item(-1) == greatest(words) and (not word or word == least(words)))


def linear_pair(low: Vector | Pair, high: Vector | Pair, slot: int) -> Linear:
    """A pair of registers. Where the second only extends the first, the first is the index."""
    if low is high and isinstance(low, Pair):
        return Linear(Spread(low.value.view(np.int64)))
    index, extension = bits(vector_word(low, slot)), bits(vector_word(high, slot + 1))
    first = extension.item(0)
    if extension.size == 1 or _is_all(extension, first):
        return Linear(Spread(index), 1, signed(first << 32, 64))
    if first in (0, WORD) and not np.count_nonzero(index.view(np.int32) >> _SIGN != extension.view(np.int32)):
        return Linear(Spread(index.view(np.int32)))
    return Linear(Spread(vector_pair(low, high, slot).view(np.int64)))
