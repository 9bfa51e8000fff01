"""Choosing the quickest way to an access's memory.

The plain way takes just the active lanes, and is the one that observers see and that reports a fault. But picking lanes
out and putting them back costs more than the access does, so where it does no harm the inactive ones go along.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from hsaref.sim.device.waves.access import Use, locate_lds, locate_scratch
from hsaref.sim.device.waves.batch import Batch
from hsaref.sim.device.waves.fault import Fault
from hsaref.sim.device.waves.lanes import Scalar, collapsed
from hsaref.sim.device.waves.linear import Linear
from hsaref.sim.device.waves.patterns import Pattern
from hsaref.sim.device.waves.repeats import repeating
from hsaref.sim.device.waves.spans import MaskedSpan

Spans = Sequence[Any]
Segment = Callable[[Batch, Pattern, int, int, Use], Spans]

# With fewer of many waves' lanes active, picking those out is quicker after all.
_LEAST_SHARE, _FEW_WAVES = 1 / 6, 64


def _with_one_offset(addresses: Linear, offset: Scalar) -> tuple[Linear, int]:
    """Where waves have offsets of their own, those go into the addresses."""
    offset = collapsed(offset)
    return (addresses, offset) if type(offset) is int else (addresses + offset, 0)


def in_active_lanes(segment: Segment, batch: Batch, addresses: Linear, offset: Scalar, size: int, use: Use) -> Spans:
    addresses, offset = _with_one_offset(addresses, offset)
    return segment(batch, addresses.pattern(batch, batch.active_lanes), offset, size, use)


def locate(segment: Segment, batch: Batch, addresses: Linear, offset: Scalar, size: int, use: Use) -> Spans:
    """The spans of an access. What a read gives in the inactive lanes is garbage."""
    is_read = use is Use.READ
    if batch.residents.tap or not (is_read or use is Use.WRITE):
        return in_active_lanes(segment, batch, addresses, offset, size, use)

    addresses, offset = _with_one_offset(addresses, offset)
    if segment is locate_lds and (span := repeating(batch, addresses.index, offset, size)):
        if is_read or span.is_exact:
            return [span]
        if span.pattern.stride >= size:
            return [MaskedSpan(batch, span)]

    is_by_wave = addresses.index.values.size <= batch.size
    is_harmless = is_read or (segment is locate_scratch and is_by_wave)
    if is_harmless and batch.is_masked and (is_by_wave or batch.size < _FEW_WAVES or batch.active_share > _LEAST_SHARE):
        pattern = addresses.pattern(batch, None)
        pattern.is_guess = True
        with suppress(Fault):
            spans = segment(batch, pattern, offset, size, use)
            return spans if is_read else [MaskedSpan(batch, *spans)]
    return in_active_lanes(segment, batch, addresses, offset, size, use)
