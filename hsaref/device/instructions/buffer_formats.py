"""Buffer loads and stores that convert: the format is the resource's (MUBUF) or the instruction's (MTBUF)."""

from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from hsaref.device.instructions import buffer, lds, rounding, transfer
from hsaref.device.instructions.buffer_addressing import Resource, access
from hsaref.device.instructions.float_bits import is_nan, widened
from hsaref.device.instructions.modifiers import WORD_0, WORD_1
from hsaref.device.instructions.table import define
from hsaref.device.vocabulary.fault import Fault
from hsaref.device.vocabulary.mode import Rounding
from hsaref.device.vocabulary.values import (
    F2,
    F4,
    F8,
    I2,
    I4,
    I8,
    U2,
    U4,
    Value,
    bits,
    clip,
    maximum,
    rint,
    select,
    signed,
)
from hsaref.device.vocabulary.wave import Wave
from hsaref.isa import Encoding

# The bits of each component, from the lowest up. The manual's names for the packed formats run the other way.
_DATA_FORMATS = {
    1: (8,),
    2: (16,),
    3: (8, 8),
    4: (32,),
    5: (16, 16),
    6: (11, 11, 10),
    7: (10, 11, 11),
    8: (2, 10, 10, 10),
    9: (10, 10, 10, 2),
    10: (8, 8, 8, 8),
    11: (32, 32),
    12: (16, 16, 16, 16),
    13: (32, 32, 32),
    14: (32, 32, 32, 32),
}
UNORM, SNORM, USCALED, SSCALED, UINT, SINT, _RESERVED, FLOAT = range(8)
_SELECT_ONE, _SELECT_X = 1, 4
_IDENTITY = (4, 5, 6, 7)
_ZERO = np.uint32(0)
# The bits of a resource's last dword that hold its selects and its formats.
_FORMAT_BITS = (1 << 19) - 1


def _to_half(value: Value, direction: Rounding = Rounding.TOWARD_ZERO) -> Value:
    return bits(rounding.narrow(direction, value, F2)).astype(U4)


class Format(NamedTuple):
    widths: tuple[int, ...]
    number: int
    # For each register: 0, 1, or from 4 on a component.
    selects: tuple[int, ...]

    @property
    def size(self) -> int:
        return sum(self.widths) // 8

    @property
    def is_integer(self) -> bool:
        return self.number in (UINT, SINT)

    @property
    def is_signed(self) -> bool:
        return self.number in (SNORM, SSCALED, SINT)

    def _places(self) -> Iterator[tuple[int, int, int]]:
        """Each component's width, its dword, and its shift in that."""
        for width, start in zip(self.widths, accumulate(self.widths, initial=0), strict=False):
            yield width, start // 32, start % 32

    def _largest(self, width: int) -> int:
        return (1 << (width - self.is_signed)) - 1

    def _decoded(self, field: Value, width: int) -> Value:
        """A component as the 32 bits of a register."""
        if width == 32:
            return field
        if self.number == FLOAT:  # The small ones are halves without a sign or their last bits.
            return bits(widened((field << max(15 - width, 0)).astype(U2).view(F2)))
        value = signed(field) << (32 - width) >> (32 - width) if self.is_signed else field
        if self.number in (UNORM, SNORM):
            value = maximum(value.astype(F8) / self._largest(width), -1)
        return bits(value.astype(U4 if self.is_integer else F4))

    def _encoded(self, register: Value, width: int) -> Value:
        if width == 32:
            return register
        value = register.view({UINT: U4, SINT: I4}.get(self.number, F4))
        if self.number == FLOAT:
            return _to_half(value) if width == 16 else (_to_half(maximum(value, 0)) & 0x7FFF) >> (15 - width)
        largest = self._largest(width)
        value = select(is_nan(value), 0, value).astype(F8)
        if self.number in (UNORM, SNORM):
            value = rint(clip(value, -1, 1) * largest)
        value = clip(value, -largest - 1 if self.is_signed else 0, largest)
        return (value.astype(I8) & ((1 << width) - 1)).astype(U4)

    def registers(self, words: list[Value]) -> list[Value]:
        """From the dwords that a load has read."""
        values = {_SELECT_ONE: bits(np.uint32(1) if self.is_integer else np.float32(1))}
        for component, (width, word, shift) in enumerate(self._places(), _SELECT_X):
            values[component] = self._decoded(words[word] >> shift & ((1 << width) - 1), width)
        return [values.get(component, _ZERO) for component in self.selects]

    def words(self, registers: list[Value]) -> list[Value]:
        """For a store to write."""
        values = dict(zip(self.selects, registers, strict=True))
        words = [_ZERO] * -(-self.size // 4)
        for component, (width, word, shift) in enumerate(self._places(), _SELECT_X):
            words[word] = words[word] | self._encoded(values.get(component, _ZERO), width) << shift
        return words

    def narrowed(self, register: Value) -> Value:
        """For the d16 loads."""
        if self.is_integer:
            return register & 0xFFFF
        return _to_half(register.view(F4), Rounding.TOWARD_ZERO if self.number == FLOAT else Rounding.NEAREST_EVEN)

    def widened(self, half: Value) -> Value:
        """For the d16 stores."""
        if self.is_integer:
            return half.astype(I2 if self.number == SINT else U2).astype(U4)
        return bits(widened(half.astype(U2).view(F2)))


def _format(data: int, number: int, selects: tuple[int, ...]) -> Format:
    widths = _DATA_FORMATS.get(data)
    if widths is None or number == _RESERVED or (number == FLOAT and min(widths) < 10):
        raise Fault("illegal-instruction", f"data format {data} with number format {number} is no buffer format")
    return Format(widths, number, selects)


def _in_format(wave: Wave, count: int, function: Callable[[Format], list[Value]]) -> list[Value]:
    if wave.instruction.encoding is Encoding.MTBUF:
        return function(_format(wave.fields["dfmt"], wave.fields["nfmt"], _IDENTITY[:count]))

    def in_resources_format(flags: int) -> list[Value]:
        if not (data := flags >> 15):  # Without a format, there is no buffer.
            return [_ZERO] * count
        return function(_format(data, flags >> 12 & 7, tuple(flags >> 3 * place & 7 for place in range(count))))

    return wave.cases(Resource.of(wave, "srsrc").flags & _FORMAT_BITS, in_resources_format)


def _load(wave: Wave, count: int, half: int | None) -> None:
    def read(layout: Format) -> list[Value]:
        values = layout.registers(access(wave, layout.size, buffer.reading(wave), is_formatted=True))
        return values if half is None else [layout.narrowed(value) for value in values]

    values = _in_format(wave, count, read)
    if wave.fields.get("lds"):
        return lds.fill(wave, transfer.Data(4), values)
    if half is not None:
        pairs = [low | high << 16 for low, high in zip(values[::2], values[1::2], strict=False)]
        odd = [transfer.in_half(wave, values[-1], half, wave.read("vdata", at=count // 2))] if count % 2 else []
        values = pairs + odd
    wave.write_words("vdata", values)
    buffer.write_status(wave)


def _store(wave: Wave, count: int, half: int | None) -> None:
    def component(layout: Format, place: int) -> Value:
        if half is None:
            return wave.read("vdata", at=place)
        register, is_high = divmod(place + (half == WORD_1), 2)
        return layout.widened(wave.read("vdata", at=register) >> 16 * is_high)

    def write(layout: Format) -> list[Value]:
        words = layout.words([component(layout, place) for place in range(count)])
        access(wave, layout.size, buffer.writing(wave, words), is_formatted=True)
        return [_ZERO] * count

    _in_format(wave, count, write)


for _verb, _function in (("load", _load), ("store", _store)):
    define(f"buffer_{_verb}_format_d16_hi_x", _function, 1, WORD_1)
    for _family in ("buffer", "tbuffer"):
        for _count in range(1, 5):
            define(f"{_family}_{_verb}_format_{'xyzw'[:_count]}", _function, _count, None)
            define(f"{_family}_{_verb}_format_d16_{'xyzw'[:_count]}", _function, _count, WORD_0)
