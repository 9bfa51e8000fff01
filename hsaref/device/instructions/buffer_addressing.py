"""From a buffer resource, an index and an offset to memory, with the range checks.

A lane that is out of range takes no part, so it reads 0 and writes nothing.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hsaref.device.memory import SCRATCH_BASE
from hsaref.device.vocabulary.fault import unsupported
from hsaref.device.vocabulary.values import I4, I8, U4, U8, Value, bits, join, select, signed
from hsaref.device.vocabulary.wave import Space, Wave
from hsaref.isa import Encoding

# Moves some bytes for some lanes. It takes the space, the addresses, the lanes, and the start and the size of that
# part of each lane's data; and it returns what it has read.
Move = Callable[[Space, Value, Value, int, int], list[Value]]


class Resource(NamedTuple):
    """The four dwords of a buffer descriptor."""

    low: Value
    high: Value
    num_records: Value
    flags: Value

    @classmethod
    def of(cls, wave: Wave, role: str) -> "Resource":
        return cls(*wave.read_words(role, 4))

    @property
    def base(self) -> Value:
        return join(self.low, self.high & 0xFFFF)

    @property
    def stride(self) -> Value:
        return self.high >> 16 & 0x3FFF

    @property
    def is_swizzled(self) -> Value:
        return self.high >> 31 != 0

    @property
    def data_format(self) -> Value:
        return self.flags >> 15 & 15

    @property
    def index_stride_log2(self) -> Value:
        return 3 + (self.flags >> 21 & 3)

    @property
    def adds_lane(self) -> Value:
        return self.flags >> 23 & 1 != 0


def is_in_scratch(address: Value) -> Value:
    """Whether it lies in the window that stands for the wave's own scratch."""
    return address >> 32 == SCRATCH_BASE >> 32


class _Addressing:
    """The parts of one instruction's addresses."""

    def __init__(self, wave: Wave, is_formatted: bool) -> None:
        self.wave, self.is_formatted = wave, is_formatted
        self.resource = Resource.of(wave, "srsrc")
        # A store from LDS has no register for an index or an offset, whatever its bits say.
        self.is_indexed, has_offset = (wave.fields[name] * ("vaddr" in wave.operands) for name in ("idxen", "offen"))
        self.index = wave.read("vaddr") if self.is_indexed else np.uint32(0)
        self.scalar_offset = wave.read("soffset")
        # These two add up in 32 bits. The later dwords of an access do not wrap around.
        self.offset = bits(wave.immediate("offset")) + (wave.read("vaddr", at=self.is_indexed) if has_offset else 0)

    def lanes(self, at: int, size: int) -> Value:
        """The active lanes for which the part of the access that starts `at` bytes in is in range."""
        resource = self.resource
        # The manuals leave the scalar offset out of this check, but AMD found that gfx950 counts it.
        last_offset = resource.num_records.astype(I8) - self.scalar_offset - (at + size)
        in_range = (last_offset >= 0) & (self.offset <= last_offset.astype(U4))
        if self.is_indexed:
            in_range = select(resource.stride != 0, self.index < resource.num_records, in_range)
        else:
            in_range = in_range | resource.adds_lane
        if self.wave.instruction.encoding is not Encoding.MTBUF:
            # No format means no buffer, unless ADD_TID has made that field a part of the stride.
            in_range = in_range & ((resource.data_format != 0) | resource.adds_lane)
        return self.wave.active & in_range

    def in_scratch(self) -> Value:
        """The wave's offset counts the bytes of all its lanes."""
        if self.is_indexed:
            raise unsupported("an index into scratch, which would reach other lanes' data")
        lanes_log2 = self.wave.size.bit_length() - 1
        return (signed(self.resource.low + self.scalar_offset) >> lanes_log2) + self.offset.view(I4)

    def linear(self) -> Value:
        """In a buffer whose records simply follow each other."""
        start = self.resource.base + self.scalar_offset
        return (start + self.index.astype(U8) * self.resource.stride if self.is_indexed else start) + self.offset

    def general(self, at: int) -> Value:
        """In any buffer. ADD_TID adds the lane's number to the index, and swizzling interleaves records by dwords."""
        resource = self.resource
        is_swizzled, adds_lane = resource.is_swizzled, resource.adds_lane
        if self.wave.processor.ties_swizzle_to_add_tid:
            is_swizzled = is_swizzled & adds_lane
            adds_lane = is_swizzled if self.is_indexed else adds_lane
        index, offset = (self.index + self.wave.lane * adds_lane).astype(U8), self.offset.astype(U8) + at
        stride = resource.stride if self.is_formatted else resource.stride | (adds_lane * resource.data_format) << 14
        shift = resource.index_stride_log2.astype(U8)
        run, record = index >> shift, index & ((1 << shift) - 1)
        swizzled = ((run * stride + (offset >> 2 << 2)) << shift) + 4 * record + (offset & 3)
        return resource.base + self.scalar_offset + select(is_swizzled, swizzled, index * stride + offset)


def access(wave: Wave, size: int, move: Move, is_formatted: bool = False, is_atomic: bool = False) -> list[Value]:
    """Make an instruction's access. Each dword is checked and swizzled on its own, but for formats and atomics."""
    addressing = _Addressing(wave, is_formatted)
    resource, piece = addressing.resource, size if is_formatted or is_atomic else min(size, 4)

    def in_pieces() -> list[Value]:
        starts = range(0, size, piece)
        return [
            word
            for at in starts
            for word in move(Space.GLOBAL, addressing.general(at), addressing.lanes(at, piece), at, piece)
        ]

    def in_global_memory() -> list[Value]:
        lanes = addressing.lanes(0, size)
        is_scattered = resource.is_swizzled | resource.adds_lane | (lanes != addressing.lanes(0, piece))

        def as_a_whole() -> list[Value]:
            return move(Space.GLOBAL, addressing.linear(), lanes & wave.active, 0, size)

        return wave.branch(is_scattered, in_pieces, as_a_whole, is_rare=True)

    def in_scratch() -> list[Value]:
        return move(Space.SCRATCH, addressing.in_scratch(), wave.active, 0, size)

    # From gfx942 on, scratch has instructions of its own.
    return wave.branch(
        is_in_scratch(resource.base), in_scratch, in_global_memory, wave.processor.architected_flat_scratch
    )
