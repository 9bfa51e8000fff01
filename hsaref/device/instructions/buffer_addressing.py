"""From a buffer resource, an index and an offset to memory, with the range checks.

A lane that is out of range is left out of the spans, so it reads 0 and writes nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hsaref.device.instructions.operands import (
    Reader,
    linear_reader,
    no_addresses,
    scalar_reader,
    sgpr_reader,
    vector_slot,
    vgpr_reader,
)
from hsaref.device.instructions.scalar import choose
from hsaref.device.instructions.table import Site
from hsaref.device.instructions.transfer import Piece
from hsaref.device.waves import access, routes
from hsaref.device.waves.access import Use
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.fault import unsupported
from hsaref.device.waves.lanes import LANE, WAVE_SIZE, WORD, Scalar, Vector, signed
from hsaref.device.waves.patterns import Pattern
from hsaref.device.waves.residents import SCRATCH_BASE
from hsaref.device.waves.spans import AnySpan
from hsaref.isa import Encoding, Operand

_ZERO = np.array(0)
_ELEMENT_SIZE = 4  # of a swizzled buffer


class Resource(NamedTuple):
    """The four dwords of a buffer descriptor, as scalar values."""

    low: Scalar
    high: Scalar
    num_records: Scalar
    flags: Scalar

    @property
    def base(self) -> Scalar:
        return (self.high & 0xFFFF) << 32 | self.low

    @property
    def stride(self) -> Scalar:
        return self.high >> 16 & 0x3FFF

    @property
    def is_swizzled(self) -> Scalar:
        return self.high >> 31

    @property
    def data_format(self) -> Scalar:
        return self.flags >> 15 & 15

    @property
    def index_stride(self) -> Scalar:
        return 8 << (self.flags >> 21 & 3)

    @property
    def adds_lane(self) -> Scalar:
        return self.flags >> 23 & 1


def resource_reader(operand: Operand) -> Reader:
    low, high, num_records, flags = (sgpr_reader(operand.index + place) for place in range(4))
    return lambda batch: Resource(low(batch), high(batch), num_records(batch), flags(batch))


def is_in_scratch(address: Scalar) -> bool:
    """Whether all waves point into the window that stands for their own scratch."""
    return not anywhere((address - SCRATCH_BASE) >> 32)


def anywhere(value: Scalar) -> bool:
    return bool(np.count_nonzero(value) if isinstance(value, np.ndarray) else value)


class Addressing:
    """How one MUBUF or MTBUF instruction finds its memory."""

    def __init__(self, site: Site) -> None:
        fields, vaddr = site.fields, site.operands.get("vaddr")
        self.resource = resource_reader(site.operands["srsrc"])
        self._soffset = scalar_reader(site.operands["soffset"])
        self._offset = fields["offset"]
        self._is_indexed = bool(fields["idxen"])
        self._ties_swizzle_to_add_tid = site.processor.ties_swizzle_to_add_tid
        self._has_own_format = site.instruction.encoding is Encoding.MTBUF
        self._is_formatted = "_format_" in site.instruction.name
        self._index: Reader = lambda batch: _ZERO
        self._voffset: Reader = lambda batch: _ZERO
        self._unsigned_offsets: Reader = no_addresses
        self._signed_offsets: Reader = no_addresses
        if vaddr and self._is_indexed:
            self._index = vgpr_reader(vector_slot(vaddr))
        if vaddr and fields["offen"]:
            self._voffset = vgpr_reader(vector_slot(vaddr) + self._is_indexed)
            self._unsigned_offsets, self._signed_offsets = linear_reader(vaddr, "u4"), linear_reader(vaddr, "i4")

    def locate(self, batch: Batch, size: int, use: Use, waves: Vector = True) -> Sequence[AnySpan]:
        """For an access that is in range as a whole or not at all. `waves` flags those that take part."""
        resource = self.resource(batch)
        spans = self._plainly(batch, resource, size, use) if waves is True else None
        if spans is None:
            addresses, in_range = self._addresses(batch, resource, 0, size)
            return _in_lanes(batch, addresses, in_range & waves, size, use)
        return spans

    def pieces(self, batch: Batch, size: int, use: Use) -> list[Piece]:
        """For an access whose dwords are checked, and swizzled, one by one."""
        resource = self.resource(batch)
        if (spans := self._plainly(batch, resource, size, use)) is not None:
            return [Piece(0, size, spans)]
        if not anywhere(resource.is_swizzled):
            addresses, in_range = self._addresses(batch, resource, 0, size)
            if size <= 4 or self._is_all_or_nothing(batch, resource, size, in_range):
                return [Piece(0, size, _in_lanes(batch, addresses, in_range, size, use))]
        each = min(size, 4)
        return [
            Piece(at, each, _in_lanes(batch, *self._addresses(batch, resource, at, each), each, use))
            for at in range(0, size, each)
        ]

    def _is_all_or_nothing(self, batch: Batch, resource: Resource, size: int, in_range: Vector) -> bool:
        """Whether no lane straddles the end of the buffer."""
        return not np.count_nonzero((self._in_range(batch, resource, 0, 4) != in_range) & batch.active)

    def _plainly(self, batch: Batch, resource: Resource, size: int, use: Use) -> Sequence[AnySpan] | None:
        """The two usual cases: scratch, and a raw buffer with all lanes in range."""
        if batch.is_idle:
            return ()
        base, soffset = resource.base, self._soffset(batch)
        if is_in_scratch(base):
            return self._in_scratch(batch, base - SCRATCH_BASE + soffset, size, use)
        if self._is_indexed or anywhere(resource.is_swizzled | resource.adds_lane | (resource.data_format == 0)):
            return None
        offsets = self._unsigned_offsets(batch)
        highest = offsets.pattern(batch, batch.active_lanes).high
        if anywhere(highest + self._offset + size + soffset > resource.num_records):
            return None
        return routes.locate(access.locate_global, batch, offsets, base + soffset + self._offset, size, use)

    def _in_scratch(self, batch: Batch, wave_offset: Scalar, size: int, use: Use) -> Sequence[AnySpan]:
        if self._is_indexed:
            raise unsupported("an index into scratch, which would reach other lanes' data")
        start = signed(wave_offset, 32) // WAVE_SIZE + self._offset
        return routes.locate(access.locate_scratch, batch, self._signed_offsets(batch), start, size, use)

    def _offsets(self, batch: Batch, at: int) -> Vector:
        """The register and the instruction's offset add up in 32 bits. The later dwords of an access do not wrap."""
        first = self._voffset(batch).astype(np.uint32, copy=False) + np.uint32(self._offset)
        return first.astype(np.int64) + at

    def _in_range(self, batch: Batch, resource: Resource, at: int, size: int) -> Vector:
        # The manuals leave the scalar offset out of this check, but AMD found that gfx950 counts it.
        in_range = self._offsets(batch, at) <= resource.num_records - self._soffset(batch) - size
        if self._is_indexed:
            in_range = choose(resource.stride != 0, self._index(batch) < resource.num_records, in_range)
        else:
            in_range = choose(resource.adds_lane, np.True_, in_range)
        if self._has_own_format:
            return in_range
        # No format means no buffer, unless ADD_TID has made that field a part of the stride.
        return choose(resource.data_format | resource.adds_lane, in_range, np.False_)

    def _addresses(self, batch: Batch, resource: Resource, at: int, size: int) -> tuple[Vector, Vector]:
        """Each lane's address for the part of its access that starts `at` bytes in, and whether that is in range."""
        offset = self._offsets(batch, at)
        if self._is_indexed or anywhere(resource.adds_lane | resource.is_swizzled):
            is_swizzled, adds_lane = resource.is_swizzled, resource.adds_lane
            if self._ties_swizzle_to_add_tid:
                is_swizzled = is_swizzled & adds_lane
                adds_lane = is_swizzled if self._is_indexed else adds_lane
            index = self._index(batch).astype(np.int64) + LANE * adds_lane & WORD
            stride = resource.stride
            if not self._is_formatted:
                stride = stride | adds_lane * resource.data_format << 14
            linear = index * stride + offset
            if anywhere(is_swizzled):
                offset = choose(is_swizzled, _swizzled(index, offset, stride, resource.index_stride), linear)
            else:
                offset = linear
        addresses = np.asarray(offset + (resource.base + self._soffset(batch)))
        return addresses, self._in_range(batch, resource, at, size)


def _swizzled(index: Vector, offset: Vector, stride: Scalar, index_stride: Scalar) -> Vector:
    """Runs of `index_stride` records are interleaved, an element at a time."""
    run, record = np.divmod(index, index_stride)
    element, byte = np.divmod(offset, _ELEMENT_SIZE)
    return (run * stride + element * _ELEMENT_SIZE) * index_stride + record * _ELEMENT_SIZE + byte


def _in_lanes(batch: Batch, addresses: Vector, flags: Vector, size: int, use: Use) -> Sequence[AnySpan]:
    flags = flags & batch.active
    count = np.count_nonzero(flags)
    if not count:
        return ()
    lanes = None if count == flags.size else batch.lanes_where(flags)
    return access.locate_global(batch, Pattern.of(batch.pick(addresses, lanes), lanes), 0, size, use)
