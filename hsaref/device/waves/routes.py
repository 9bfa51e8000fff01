"""Choosing the quickest way to an access's memory.

The plain way takes just the active lanes, and is the one that observers see and that reports a fault. But picking lanes
out and putting them back costs more than the access does, so where it does no harm the inactive ones go along.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from hsaref.device.waves.access import READ, WRITE, Use, locate_lds, locate_scratch
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.fault import Fault
from hsaref.device.waves.lanes import WAVE_SIZE, Scalar, collapsed
from hsaref.device.waves.linear import Linear
from hsaref.device.waves.patterns import Pattern
from hsaref.device.waves.repeats import repeating
from hsaref.device.waves.spans import MaskedSpan

Spans = Sequence[Any]
Segment = Callable[[Batch, Pattern, int, int, Use], Spans]

# With fewer of many waves' lanes active, picking those out is quicker after all.
_LEAST_SHARE, _FEW_WAVES = 1 / 6, 64


def locate(
    segment: Segment, batch: Batch, addresses: Linear, offset: Scalar, size: int, use: Use, exactly: bool = False
) -> Spans:
    """The spans of an access. Unless `exactly`, what a read gives in the inactive lanes is garbage."""
    if batch.is_masked and batch.is_idle:
        return ()
    if type(offset) is not int and type(offset := collapsed(offset)) is not int:
        addresses, offset = addresses + offset, 0
    is_plain = exactly or batch.residents.tap or not (use is READ or use is WRITE)
    if not is_plain and segment is locate_lds and (span := repeating(batch, addresses.index, offset, size)):
        if use is READ or span.is_exact:
            return [span]
        if span.pattern.stride >= size:
            return [MaskedSpan(batch, span)]
    if not batch.is_masked:
        return segment(batch, addresses.pattern(batch, None), offset, size, use)

    is_by_wave = addresses.index.values.shape[1:] != (WAVE_SIZE,)
    is_harmless = not is_plain and (use is READ or (segment is locate_scratch and is_by_wave))
    if is_harmless and (is_by_wave or batch.size < _FEW_WAVES or batch.active_share > _LEAST_SHARE):
        pattern = addresses.pattern(batch, None)
        pattern.is_guess = True
        with suppress(Fault):
            spans = segment(batch, pattern, offset, size, use)
            return spans if use is READ else [MaskedSpan(batch, *spans)]
    return segment(batch, addresses.pattern(batch, batch.active_lanes), offset, size, use)
