"""Register files: where waves keep their registers while they wait, and a batch's working copy."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsaref.device.waves.lanes import POISON, WAVE_SIZE, WORD, Scalar, Vector, bits, collapsed, high_word, signed

# Scalar registers go by their number in the encoding. SCC and the whole of EXEC have a slot each.
FLAT_SCRATCH = 102
VCC = 106
M0 = 124
EXEC = 126
SCC = 253
# State that no operand can name: the value of s_setprio, and the wave's place in the queue of a GWS resource.
PRIORITY = 256
GWS_TICKET = 257
# Vector slots: the VGPRs, then the AGPRs.
FIRST_AGPR = 256

# Which waves of a cohort, in rising order; None is all of them.
Rows = NDArray[np.intp] | None


# In a set of registers, each vector slot has the bit of its number, and the scalar slots follow.
FIRST_SCALAR_BIT = 512


class Needs(NamedTuple):
    """The sets of registers that waves may still read: at all, and in the lanes that are inactive."""

    live: int
    idle: int


EVERYTHING = Needs(-1, -1)


class Pair:
    """A 64-bit value that sits whole in both of its registers, so that 64-bit code never splits and joins it."""

    __slots__ = ("first", "value", "words")
    dtype = None

    def __init__(self, first: int, value: Any) -> None:
        self.first = first
        self.value = value
        # The halves of a vector value that have been asked for, by slot.
        self.words: dict[int, Vector] = {}

    def word(self, slot: int) -> Vector:
        value = bits(self.value)
        return value.astype(np.uint32) if slot == self.first else high_word(value)


_HALF = np.array(32, np.uint64)


def vector_word(held: Vector | Pair, slot: int) -> Vector:
    if not isinstance(held, Pair):
        return held
    if slot not in held.words:
        held.words[slot] = held.word(slot)
    return held.words[slot]


def vector_pair(low: Vector | Pair, high: Vector | Pair, slot: int) -> Vector:
    if low is high and isinstance(low, Pair):
        return low.value
    low, high = bits(vector_word(low, slot)), bits(vector_word(high, slot + 1))
    if high.ndim == 0 and low.ndim == 0:
        return np.array(high.item() << 32 | low.item(), np.uint64)
    if high.ndim == 0 and not high:
        return low.astype(np.uint64)
    value = high.astype(np.uint64)
    value <<= _HALF
    if value.shape != low.shape:
        return value | low
    value |= low
    return value


def scalar_word(held: Scalar | Pair, slot: int) -> Scalar:
    if isinstance(held, Pair):
        return (held.value if slot == held.first else held.value >> 32) & WORD
    return held


def scalar_pair(low: Scalar | Pair, high: Scalar | Pair, slot: int) -> Scalar:
    if low is high and isinstance(low, Pair):
        return low.value
    if type(low) is type(high) is int:
        return ((high ^ 0x8000_0000) - 0x8000_0000) << 32 | low
    return signed(scalar_word(high, slot + 1) << 32, 64) | scalar_word(low, slot)


class RegisterFile:
    """The scalar or the vector registers of a whole cohort. Only registers that were written take room.

    A pair stays whole here too: splitting and joining masks and pointers would be most of the cost of a branch.
    """

    def __init__(self, waves: int, values: dict[int, Any], is_vector: bool) -> None:
        self.values = values
        self.is_vector = is_vector
        self._shape = (waves, WAVE_SIZE if is_vector else 1)
        self._unwritten = np.array(POISON, np.uint32) if is_vector else POISON
        # Arrays that no batch has seen, which may therefore be changed in place. A pair's goes by its first slot.
        self._private: set[int] = set()

    def read(self, slot: int, rows: Rows, fetched: dict[int, Any]) -> None:
        """Put a register in `fetched`, and with it the other half of its pair."""
        held = self.values.get(slot, self._unwritten)
        if not isinstance(held, Pair):
            fetched[slot] = self._rows_of(held, slot, rows)
            return
        first = held.first
        if rows is None and self.is_vector:  # its value may not have been worked out yet
            self._private.discard(first)
            fetched[first] = fetched[first + 1] = held
            return
        value = self._rows_of(held.value, first, rows)
        if type(value) is int:
            fetched[first], fetched[first + 1] = value & WORD, value >> 32 & WORD
        else:
            fetched[first] = fetched[first + 1] = held if value is held.value else Pair(first, value)

    def _rows_of(self, value: Any, slot: int, rows: Rows) -> Any:
        if type(value) is int or value.ndim == 0 or len(value) == 1:
            return value
        if rows is None:
            self._private.discard(slot)
        else:
            value = value.take(rows, axis=0)
        return value if self.is_vector else collapsed(value)

    def _word(self, held: Any, slot: int) -> Any:
        return bits(vector_word(held, slot)) if self.is_vector else scalar_word(held, slot)

    def _split(self, slot: int) -> None:
        """If a register is half of a pair, give each half a value of its own."""
        if isinstance(pair := self.values.get(slot), Pair):
            self._private.discard(pair.first)
            for half in (pair.first, pair.first + 1):
                self.values[half] = self._word(pair, half)

    def write(self, slot: int, rows: Rows, held: Any) -> None:
        self._split(slot)
        value = self._word(held, slot)
        if rows is None:
            self.values[slot] = value
            self._private.discard(slot)
            return
        if slot not in self._private:
            old = self.values.get(slot, self._unwritten)
            if type(value) is int and type(old) is int and value == old:
                return
            self.values[slot] = np.empty(self._shape, np.uint32 if self.is_vector else np.int64)
            self.values[slot][...] = old
            self._private.add(slot)
        self.values[slot][rows] = value

    def write_pair(self, rows: Rows, pair: Pair) -> None:
        first, second, values = pair.first, pair.first + 1, self.values
        old = values.get(first)
        if not isinstance(old, Pair) or old.first != first:
            if rows is not None and 4 * len(rows) < self._shape[0]:  # too few waves to pay for joining the others
                self.write(first, rows, pair)
                self.write(second, rows, pair)
                return
            self._split(first)
            self._split(second)
            self._private -= {first, second}
        if rows is None:
            values[first] = values[second] = pair
            self._private.discard(first)
            return
        if first not in self._private:
            join = vector_pair if self.is_vector else scalar_pair
            whole = np.empty(self._shape, np.uint64 if self.is_vector else np.int64)
            whole[...] = self._bits(
                join(values.get(first, self._unwritten), values.get(second, self._unwritten), first)
            )
            values[first] = values[second] = Pair(first, whole)
            self._private.add(first)
        values[first].value[rows] = self._bits(pair.value)

    def _bits(self, value: Any) -> Any:
        return bits(value) if self.is_vector else value


class Registers(dict[int, Any]):
    """A batch's registers by slot. Each is fetched from the file on first use, and put back only if it changed."""

    __slots__ = ("_fetched", "_file", "_rows")

    def __init__(self, file: RegisterFile, rows: Rows) -> None:
        self._file = file
        self._rows = rows
        self._fetched: dict[int, Any] = {}

    def __missing__(self, slot: int) -> Any:
        value = self._file.values.get(slot)
        if type(value) is int:
            self._fetched[slot] = value
        else:
            value = self.saved(slot)
        self[slot] = value
        return value

    def saved(self, slot: int) -> Any:
        """What the register held when the batch was formed."""
        if slot not in self._fetched:
            self._file.read(slot, self._rows, self._fetched)
        return self._fetched[slot]

    def is_whole(self, pair: Pair, wanted: int) -> bool:
        """Whether both registers still hold it, and both are wanted."""
        return wanted >> pair.first & 3 == 3 and self.get(pair.first) is self.get(pair.first + 1)

    def save(self, wanted: int = -1) -> None:
        """`wanted` has a bit for each slot."""
        for slot, held in self.items():
            if held is self._fetched.get(slot) or not wanted >> slot & 1:
                continue
            if not (isinstance(held, Pair) and self.is_whole(held, wanted)):
                self._file.write(slot, self._rows, held)
            elif slot == held.first:
                self._file.write_pair(self._rows, held)
