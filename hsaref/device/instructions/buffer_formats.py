"""Buffer loads and stores that convert: the format is the resource's (MUBUF) or the instruction's (MTBUF)."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from hsaref.device.instructions import lds, transfer
from hsaref.device.instructions.buffer import with_status
from hsaref.device.instructions.buffer_addressing import Addressing
from hsaref.device.instructions.modifiers import WORD_0, WORD_1
from hsaref.device.instructions.operands import vector_slot, vgpr_reader
from hsaref.device.instructions.table import Site, Step, define
from hsaref.device.waves import access
from hsaref.device.waves.access import Use
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.fault import Fault
from hsaref.device.waves.lanes import UNSIGNED, Vector, bits, signed
from hsaref.device.waves.spans import AnySpan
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
_ZERO = np.array(0, np.uint32)


def _truncated_to_half(value: Vector) -> Vector:
    half = value.astype(np.float16)
    return bits(half) - (np.abs(half.astype(np.float32)) > np.abs(value))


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
        return (1 << width - self.is_signed) - 1

    def _decoded(self, field: Vector, width: int) -> Vector:
        """A component as the 32 bits of a register."""
        if width == 32:
            return field
        if self.number == FLOAT:  # the small ones are halves without a sign or their last bits
            return bits((field << max(15 - width, 0)).astype(np.uint16).view(np.float16).astype(np.float32))
        value = signed(field.astype(np.int64), width) if self.is_signed else field
        if self.number in (UNORM, SNORM):
            value = np.maximum(value / self._largest(width), -1)
        return bits(value.astype(np.uint32 if self.is_integer else np.float32))

    def _encoded(self, register: Vector, width: int) -> Vector:
        if width == 32:
            return register
        value = register.view({UINT: np.uint32, SINT: np.int32}.get(self.number, np.float32))
        if self.number == FLOAT:
            half = _truncated_to_half(value if width == 16 else np.maximum(value, 0)).astype(np.uint32)
            return half if width == 16 else (half & 0x7FFF) >> 15 - width
        largest = self._largest(width)
        value = np.nan_to_num(value.astype(np.float64))
        if self.number in (UNORM, SNORM):
            value = np.rint(np.clip(value, -1, 1) * largest)
        value = np.clip(value, -largest - 1 if self.is_signed else 0, largest)
        return (value.astype(np.int64) & (1 << width) - 1).astype(np.uint32)

    def load(self, batch: Batch, spans: Sequence[AnySpan]) -> list[Vector]:
        words = [access.load(batch, spans, min(self.size, 4), at).astype(np.uint32) for at in range(0, self.size, 4)]
        values = {_SELECT_ONE: bits(np.array(1, np.uint32 if self.is_integer else np.float32))}
        for select, (width, word, shift) in enumerate(self._places(), _SELECT_X):
            if select in self.selects:
                values[select] = self._decoded(words[word] >> shift & (1 << width) - 1, width)
        return [values.get(select, _ZERO) for select in self.selects]

    def store(self, batch: Batch, spans: Sequence[AnySpan], registers: list[Vector]) -> None:
        values = dict(zip(self.selects, registers, strict=True))
        words = [_ZERO] * -(-self.size // 4)
        for select, (width, word, shift) in enumerate(self._places(), _SELECT_X):
            words[word] = words[word] | self._encoded(values.get(select, _ZERO), width) << shift
        for place, value in enumerate(words):
            access.store(batch, spans, np.asarray(value).astype(UNSIGNED[min(self.size, 4)]), 4 * place)

    def narrowed(self, register: Vector) -> Vector:
        """For the d16 loads."""
        if self.is_integer:
            return register & 0xFFFF
        value = register.view(np.float32)
        half = _truncated_to_half(value) if self.number == FLOAT else bits(value.astype(np.float16))
        return half.astype(np.uint32)

    def widened(self, half: Vector) -> Vector:
        """For the d16 stores."""
        kind = {UINT: "u", SINT: "i"}.get(self.number, "f")
        return bits(half.astype(np.uint16).view(f"{kind}2").astype(f"{kind}4"))


def _format(data: int, number: int, selects: tuple[int, ...]) -> Format:
    widths = _DATA_FORMATS.get(data)
    if widths is None or number == _RESERVED or (number == FLOAT and min(widths) < 10):
        raise Fault("illegal-instruction", f"data format {data} with number format {number} is no buffer format")
    return Format(widths, number, selects)


def _formats(site: Site, addressing: Addressing, count: int, batch: Batch) -> Iterator[tuple[Format, Vector]]:
    """Each format that the waves use, and which waves those are."""
    if site.instruction.encoding is Encoding.MTBUF:
        yield _format(site.fields["dfmt"], site.fields["nfmt"], _IDENTITY[:count]), True
        return
    flags = addressing.resource(batch).flags
    for each in np.unique(flags).tolist():
        if data := each >> 15 & 15:  # without a format, there is no buffer
            selects = tuple(each >> 3 * place & 7 for place in range(count))
            yield _format(data, each >> 12 & 7, selects), flags == each


def _reader(site: Site, count: int, is_d16: bool) -> Callable[[Batch], list[Vector]]:
    addressing, is_coherent = Addressing(site), transfer.is_coherent(site)

    def read(batch: Batch) -> list[Vector]:
        batch.polled |= is_coherent
        result = [_ZERO] * count
        for layout, waves in _formats(site, addressing, count, batch):
            values = layout.load(batch, addressing.locate(batch, layout.size, Use.READ, waves))
            if is_d16:
                values = [layout.narrowed(value) for value in values]
            result = [np.where(waves, new, old) for new, old in zip(values, result, strict=True)]
        return result

    return read


def _load(count: int, half: int | None, site: Site) -> Step:
    read = _reader(site, count, half is not None)
    if site.fields.get("lds"):
        locate_row = lds.row_locator(site, 4)
        return lambda batch: access.store(batch, locate_row(batch, 4, Use.WRITE), read(batch)[0])
    first = vector_slot(site.operands["vdata"])

    def step(batch: Batch) -> None:
        values = read(batch)
        if half is not None:
            pairs = [low | high << 16 for low, high in zip(values[::2], values[1::2], strict=False)]
            odd = [transfer.in_half(batch, values[-1], half, first + count // 2)] if count % 2 else []
            values = pairs + odd
        for slot, value in enumerate(values, first):
            batch.v[slot] = value

    return with_status(site, step)


def _store(count: int, half: int | None, site: Site) -> Step:
    addressing, first = Addressing(site), vector_slot(site.operands["vdata"])

    def component(batch: Batch, layout: Format, place: int) -> Vector:
        if half is None:
            return vgpr_reader(first + place)(batch)
        register, is_high = divmod(place + (half == WORD_1), 2)
        return layout.widened(vgpr_reader(first + register)(batch) >> 16 * is_high)

    def step(batch: Batch) -> None:
        for layout, waves in _formats(site, addressing, count, batch):
            spans = addressing.locate(batch, layout.size, Use.WRITE, waves)
            layout.store(batch, spans, [component(batch, layout, place) for place in range(count)])

    return step


for _verb, _bind in (("load", _load), ("store", _store)):
    define(f"buffer_{_verb}_format_d16_hi_x", partial(_bind, 1, WORD_1))
    for _family in ("buffer", "tbuffer"):
        for _count in range(1, 5):
            define(f"{_family}_{_verb}_format_{'xyzw'[:_count]}", partial(_bind, _count, None))
            define(f"{_family}_{_verb}_format_d16_{'xyzw'[:_count]}", partial(_bind, _count, WORD_0))
