"""Atomics on a byte or a short, which compilers widen to the dword around it.

That dword may reach past the end of the memory. Such an access faults like any other, and only then is it looked at
here: it is let through if it belongs to an atomic that leaves the bytes beyond the end as they are.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from hsaref.device.instructions.table import Site
from hsaref.device.lookahead import can_reach, compares_and_swaps, has_effect
from hsaref.device.waves.access import Use
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.fault import Fault
from hsaref.device.waves.lanes import Vector, bits
from hsaref.device.waves.spans import AnySpan
from hsaref.isa import Instruction

Locator = Callable[[Batch, int, Use], Sequence[AnySpan]]

# The bits that an atomic may change, given its operands.
_CHANGES: dict[str, Callable[..., Vector]] = {
    "cmpswap": np.bitwise_xor,
    "cmpst": np.bitwise_xor,
    "and": np.invert,
    "or": lambda operand: operand,
    "xor": lambda operand: operand,
    "pk_add_f16": lambda operand: operand & 0x7FFF_7FFF,
    "pk_add_bf16": lambda operand: operand & 0x7FFF_7FFF,
}
# What puts a byte or a short into a dword.
_MERGES = ("_and_b32", "_andn2_b32", "_or_b32", "_or3_b32", "_bfi_", "_perm_", "_bitop3_", "_pack_")


def locate(locator: Locator, batch: Batch, use: Use, widen: Callable[..., Sequence[AnySpan]]) -> Sequence[AnySpan]:
    """For a dword. It counts as an overrun only after `widen` has turned it down."""
    residents, on_mistake = batch.residents, batch.residents.on_mistake
    residents.on_mistake = None
    try:
        return locator(batch, 4, use)
    except Fault as fault:
        with suppress(Fault):
            return widen(locator, batch, fault)
    finally:
        residents.on_mistake = on_mistake
    return locator(batch, 4, use)


def widen_load(site: Site, locate: Locator, batch: Batch, fault: Fault) -> Sequence[AnySpan]:
    """For a load that has faulted. It may be the first of a compare-and-swap loop that replaces part of a dword."""
    tap, batch.residents.tap = batch.residents.tap, None
    try:  # This is much quicker than looking ahead, and turns most overruns down.
        _locate(locate, batch, Use.WIDENED_READ, fault)
    finally:
        batch.residents.tap = tap
    code = batch.residents.memory.find(site.pc)
    if code is None or not can_reach(code, site.processor.name, site.next_pc, (False,), _towards_swap):
        raise fault
    return _locate(locate, batch, Use.WIDENED_READ, fault)


def _towards_swap(pc: int, instruction: Instruction, state: tuple[bool]) -> tuple[bool] | bool:
    name, (has_merged,) = instruction.name, state
    if compares_and_swaps(name):
        return has_merged
    # Unoptimised code keeps its variables in scratch, and reaches them by flat stores.
    if has_effect(name) and not name.startswith("flat_store"):
        return False
    return (has_merged or any(word in name for word in _MERGES),)


def widen_update(
    name: str, operands: Sequence[Vector], locate: Locator, batch: Batch, fault: Fault
) -> Sequence[AnySpan]:
    """For an atomic that has faulted. `name` is one of atomic_operations.py."""
    if name not in _CHANGES:
        raise fault
    changes = _CHANGES[name](*map(bits, operands))
    spans = _locate(locate, batch, Use.WIDENED_ATOMIC, fault)
    for span in spans:
        pattern = span.pattern
        inside = _size_of_memory(batch, span) - (span.start + pattern.high - pattern.low)
        if inside >= 4:
            continue
        changes_padding = batch.pick(changes, span.lanes) >> 8 * inside != 0
        if np.any(changes_padding & (pattern.addresses == pattern.high)):
            raise fault
    return spans


def _locate(locate: Locator, batch: Batch, use: Use, fault: Fault) -> Sequence[AnySpan]:
    if fault.kind != "out-of-bounds":
        raise fault
    spans = locate(batch, 4, use)
    if not all(span.aligned(4) for span in spans):
        raise fault
    return spans


def _size_of_memory(batch: Batch, span: AnySpan) -> int:
    if not hasattr(span, "region"):
        return batch.residents.scratch_size
    return span.region.size if span.region else batch.residents.lds_size
