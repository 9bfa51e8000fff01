"""Checking the addresses of an access, to the byte, and finding the memory behind them.

Each `locate_` function takes a pattern, a number to add to all its addresses, and the bytes that each lane
touches. It returns spans, or raises the fault. While the residents have an `on_mistake`, lanes whose overrun a GPU
would survive go to that instead, and get a span that behaves as the GPU does.
"""

import enum
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from hsaref.device.memory import APERTURE_SIZE, LDS_APERTURE, SCRATCH_APERTURE, Region
from hsaref.device.pages import with_padding
from hsaref.device.waves import overruns
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.fault import Fault
from hsaref.device.waves.lanes import UNSIGNED, WAVE_SIZE, Vector, expand
from hsaref.device.waves.overruns import Overrun, SparseSpan, Stretch
from hsaref.device.waves.patterns import Pattern
from hsaref.device.waves.residents import Residents
from hsaref.device.waves.spans import AnySpan, ScratchSpan, Span


class Use(enum.Enum):
    READ = "read"
    SCALAR_READ = "scalar read"
    WRITE = "write"
    ATOMIC = "atomic update"
    # The parts of an atomic on a byte or a short. They may reach to the end of the memory's last dword.
    WIDENED_READ = "widened read"
    WIDENED_ATOMIC = "widened atomic update"

    @property
    def noun(self) -> str:
        return self.value.removeprefix("widened ")


# Python 3.11 takes long to look a member up in its enum.
READ, SCALAR_READ, WRITE = Use.READ, Use.SCALAR_READ, Use.WRITE
_WRITES = (Use.WRITE, Use.ATOMIC, Use.WIDENED_ATOMIC)
_WIDENED = (Use.WIDENED_READ, Use.WIDENED_ATOMIC)


def _spelled_out(batch: Batch, pattern: Pattern) -> tuple[Vector, Vector]:
    """Each lane's number and its address, as flat arrays."""
    numbers = batch.numbers(pattern.lanes)
    shape = batch.shape if pattern.lanes is None else numbers.shape
    return numbers, expand(pattern.addresses, shape).reshape(-1).astype(np.int64, copy=False)


def _blame(batch: Batch, pattern: Pattern, address: int, fault: Fault, use: Use) -> Fault:
    """Name the first lane that has an address."""
    if pattern.is_guess:
        return fault
    numbers, addresses = _spelled_out(batch, pattern)
    fault.wave, lane = divmod(int(numbers[np.argmax(addresses == address)]), WAVE_SIZE)
    fault.lane = None if use is SCALAR_READ else lane
    return fault


def find_region(residents: Residents, address: int, size: int, use: Use) -> Region:
    """The allocation that holds one access, if this GPU may use it so."""
    region = residents.memory.find(address)
    if region is None and use is SCALAR_READ:
        region = residents.memory.nearest(address)
    end = address + size
    if region is None or address < region.start or (end > region.end and end > _end(region, use)):
        raise _outside_allocations(residents, size, use, address)
    if kind := _refusal(residents, region, use):
        raise Fault(kind, f"{size}-byte {use.noun}", address=address)
    return region


def _outside_allocations(residents: Residents, size: int, use: Use, address: int) -> Fault:
    is_freed = residents.memory.find(address) is None and residents.memory.find_freed(address)
    kind = "use-after-free" if is_freed else "out-of-bounds"
    return Fault(kind, f"{size}-byte {use.noun}", address=address % (1 << 64))


def _refusal(residents: Residents, region: Region, use: Use) -> str | None:
    if region.gpus is not None and residents.gpu.index not in region.gpus:
        return "no-access"
    return "read-only" if not region.writable and use in _WRITES else None


def _end(region: Region, use: Use) -> int:
    if use is SCALAR_READ:
        return region.end + region.scalar_slack
    return region.end + 3 & -4 if use in _WIDENED else region.end


def read_uniform(residents: Residents, address: int, size: int) -> bytes:
    """A scalar read that all waves make at one address."""
    region = find_region(residents, address, size, SCALAR_READ)
    if residents.tap:
        span = _span(Pattern.of(np.array(address), None), region, 0, size, SCALAR_READ)
        (seen,) = residents.tap("global", SCALAR_READ, [span], size, 0)
        if seen is not span:
            return b"".join(seen.load(UNSIGNED[4], at).tobytes() for at in range(0, size, 4))
    start = address - region.start
    return region.data[start : start + size].tobytes().ljust(size, b"\0")


def _span(pattern: Pattern, region: Region, offset: int, size: int, use: Use) -> Span:
    start = pattern.low + offset - region.start
    beyond = pattern.high + offset + size - region.end
    if beyond > 0:
        if use in _WIDENED:
            return Span(pattern, with_padding(region.data, beyond), start, region)
        tail = region.data[start:]
        return Span(pattern, np.pad(tail, (0, pattern.high - pattern.low + size - len(tail))), 0, region)
    return Span(pattern, region.data, start, region)


def _tapped(batch: Batch, space: str, use: Use, spans: Sequence[AnySpan], size: int, offset: int) -> Sequence[AnySpan]:
    tap = batch.residents.tap
    return tap(space, use, spans, size, offset) if tap else spans


def _give_up_guess(pattern: Pattern) -> None:
    if pattern.is_guess:
        raise Fault("out-of-bounds", "perhaps only in inactive lanes")


def _region_at(batch: Batch, pattern: Pattern, address: int, offset: int, size: int, use: Use) -> Region:
    try:
        return find_region(batch.residents, address + offset, size, use)
    except Fault as fault:
        raise _blame(batch, pattern, address, fault, use) from None


def _may_survive(batch: Batch, pattern: Pattern, fault: Fault) -> bool:
    is_outside = fault.kind in ("out-of-bounds", "use-after-free")
    return is_outside and batch.residents.on_mistake is not None and not pattern.is_guess


def _survived(batch: Batch, overrun: Overrun) -> Any:
    """Hand an overrun over. Returns the span to go on with."""
    assert batch.residents.on_mistake is not None
    batch.residents.on_mistake(overrun)
    return overrun.span


def locate_global(batch: Batch, pattern: Pattern, offset: int, size: int, use: Use) -> Sequence[AnySpan]:
    try:
        region = _region_at(batch, pattern, pattern.low, offset, size, use)
    except Fault as fault:
        if not _may_survive(batch, pattern, fault):
            raise
        return _in_several(batch, pattern, offset, size, use)
    if pattern.high + offset + size <= region.end:  # nearly always, and then no padding needs a thought
        spans = [Span(pattern, region.data, pattern.low + offset - region.start, region)]
        return _tapped(batch, "global", use, spans, size, offset)
    if pattern.high + offset + size <= _end(region, use):
        return _tapped(batch, "global", use, [_span(pattern, region, offset, size, use)], size, offset)
    return _in_several(batch, pattern, offset, size, use)


def _in_several(batch: Batch, pattern: Pattern, offset: int, size: int, use: Use) -> Sequence[AnySpan]:
    """The lanes point into several allocations, or some into none."""
    _give_up_guess(pattern)
    numbers, addresses = _spelled_out(batch, pattern)
    if use is SCALAR_READ and pattern.lanes is None:  # a wave's first lane stands for it
        numbers, addresses = numbers[::WAVE_SIZE], addresses[::WAVE_SIZE]
    order = np.argsort(addresses, kind="stable")
    numbers, addresses = numbers[order], addresses[order]
    spans, strays, first = [], [], 0
    while first < len(addresses):
        try:
            region = _region_at(batch, pattern, int(addresses[first]), offset, size, use)
        except Fault as fault:
            may_survive = _may_survive(batch, pattern, fault)
            if not (may_survive and (overrun := _stray(batch, numbers[first:], addresses[first:] + offset, size, use))):
                raise
            strays.append(_survived(batch, overrun))
            first += len(overrun.addresses)
            continue
        last = int(np.searchsorted(addresses, _end(region, use) - size - offset, side="right"))
        spans.append(_span(Pattern.of(addresses[first:last], numbers[first:last]), region, offset, size, use))
        first = last
    return [*_tapped(batch, "global", use, spans, size, offset), *strays]


def _stray(batch: Batch, lanes: Vector, addresses: Vector, size: int, use: Use) -> Overrun | None:
    """Of lanes in rising order of address, the first and those that go wrong like it. None if a GPU faults on it."""
    residents, address = batch.residents, int(addresses[0])
    home, neighbours = residents.memory.find(address), residents.memory.neighbours(address)
    stop = home.end if home else min((each.start for each in neighbours if each.start > address), default=1 << 62)
    ranges = [each.surroundings for each in neighbours if each.surroundings]
    mapped = next((each for each in ranges if each.start <= address <= each.end - size), None)
    is_widened = home is not None and use is SCALAR_READ
    memory = mapped or (home if is_widened else None)
    if memory is None or _refusal(residents, home or memory, use):
        return None
    count = int(np.searchsorted(addresses, min(stop, mapped.end - size + 1) if mapped else stop))
    lanes, addresses = lanes[:count], addresses[:count]
    span: Span | SparseSpan
    if home and is_widened:
        span = SparseSpan(lanes, addresses, [Stretch(home.start, home.end, home.data, lambda at: at - home.start)])
        # Observers see the dwords that every wave has inside, since those are read for their values.
        seen = home.end - int(addresses[-1]) + 3 & -4
        _tapped(batch, "global", use, [_span(Pattern.of(addresses, lanes), home, 0, seen, use)], seen, 0)
    else:
        span = Span(Pattern.of(addresses, lanes), memory.data, address - memory.start, memory)
    inside = range(home.start, home.end) if home else range(0)
    describe = partial(_outside_allocations, residents, size, use)
    return Overrun(batch, "global", use.noun, size, addresses, inside, span, describe)


def _outside_segment(space: str, limit: int, size: int, use: Use, address: int) -> Fault:
    if address < 0:
        place = f"{-address} bytes before"
    else:
        place = f"{address - limit} bytes past" if address >= limit else f"{address - limit + size} bytes of it past"
    name = "the workgroup's LDS" if space == "lds" else "the work-item's scratch"
    return Fault("out-of-bounds", f"{size}-byte {use.noun} at offset {address}, {place} the {limit} bytes of {name}")


def _fits(pattern: Pattern, offset: int, size: int, use: Use, limit: int) -> bool:
    end = pattern.high + offset + size
    return pattern.low + offset >= 0 and (end <= limit or (use in _WIDENED and end <= limit + 3 & -4))


def _overrun_segment(
    batch: Batch, pattern: Pattern, offset: int, size: int, use: Use, space: str, limit: int
) -> Sequence[AnySpan]:
    """Some lanes reach outside their LDS or scratch."""
    _give_up_guess(pattern)
    numbers, addresses = _spelled_out(batch, pattern)
    is_stray = (addresses + offset < 0) | (addresses + offset + size > limit)
    lanes, strays = numbers[is_stray], addresses[is_stray] + offset
    describe = partial(_outside_segment, space, limit, size, use)
    if batch.residents.on_mistake is None:
        lowest = int(strays.min())
        raise _blame(batch, pattern, lowest - offset, describe(lowest), use)
    is_lds = space == "lds"
    span = overruns.in_lds(batch, lanes, strays) if is_lds else overruns.in_scratch(batch, lanes, strays, size)
    span = _survived(batch, Overrun(batch, space, use.noun, size, strays, range(limit), span, describe))
    if is_stray.all():
        return [span]
    others = Pattern.of(addresses[~is_stray], numbers[~is_stray])
    return [*(locate_lds if is_lds else locate_scratch)(batch, others, offset, size, use), span]


def _with_workgroups(batch: Batch, pattern: Pattern) -> Pattern:
    """The same pattern, with where in the cohort's LDS each lane's workgroup has its share."""
    residents, lanes, known = batch.residents, pattern.lanes, pattern.spread.known
    if residents.groups == 1:
        return pattern
    if "in LDS" not in known or known["in LDS"][0] is not lanes:
        bases = batch.waves // residents.waves_per_group * residents.lds_stride
        bases = bases[:, np.newaxis] if lanes is None else bases.take(batch.numbers(lanes) // WAVE_SIZE)
        known["in LDS"] = lanes, bases, {}
    return pattern.with_bases(*known["in LDS"][1:])


def locate_lds(batch: Batch, pattern: Pattern, offset: int, size: int, use: Use) -> Sequence[AnySpan]:
    residents = batch.residents
    if not _fits(pattern, offset, size, use, residents.lds_size):
        return _overrun_segment(batch, pattern, offset, size, use, "lds", residents.lds_size)
    span = Span(_with_workgroups(batch, pattern), residents.lds, pattern.low + offset)
    return _tapped(batch, "lds", use, [span], size, offset)


def locate_scratch(batch: Batch, pattern: Pattern, offset: int, size: int, use: Use) -> Sequence[AnySpan]:
    residents = batch.residents
    if not _fits(pattern, offset, size, use, residents.scratch_size):
        return _overrun_segment(batch, pattern, offset, size, use, "scratch", residents.scratch_size)
    if pattern.is_guess and pattern.high + offset + size > 4 * len(residents.used_scratch):
        _give_up_guess(pattern)  # scratch in use keeps workgroups out, so inactive lanes must not add to it
    span = ScratchSpan(batch, pattern, residents.scratch(pattern.high + offset + size), pattern.low + offset)
    return _tapped(batch, "scratch", use, [span], size, offset)


def locate_flat(batch: Batch, pattern: Pattern, offset: int, size: int, use: Use) -> Sequence[AnySpan]:
    """The address in the register, before any offset, decides between LDS, scratch and global memory."""
    if pattern.high < LDS_APERTURE:
        return locate_global(batch, pattern, offset, size, use)
    window = pattern.low & -APERTURE_SIZE
    if window == pattern.high & -APERTURE_SIZE:
        if window == LDS_APERTURE:
            private = Pattern.of(pattern.addresses - window, pattern.lanes)
            private.is_guess = pattern.is_guess
            return locate_lds(batch, private, offset, size, use)
        if window == SCRATCH_APERTURE:
            return locate_scratch(batch, pattern, offset - window, size, use)
        return locate_global(batch, pattern, offset, size, use)

    _give_up_guess(pattern)
    numbers, addresses = _spelled_out(batch, pattern)
    windows = np.where(addresses < LDS_APERTURE, 0, addresses & -APERTURE_SIZE)
    spans: list[AnySpan] = []
    for window in np.unique(windows):
        inside = windows == window
        spans += locate_flat(batch, Pattern.of(addresses[inside], numbers[inside]), offset, size, use)
    return spans


def piece_size(spans: Sequence[AnySpan], size: int) -> int:
    """The bytes to move at a time: a whole pair of registers where that can be done."""
    if size % 8 == 0 and all(span.aligned(8) for span in spans):
        return 8
    return min(size, 4)


def assemble(batch: Batch, spans: Sequence[AnySpan], parts: Sequence[Vector], dtype: np.dtype[Any]) -> Vector:
    """One value from what each span gave. Lanes that are in no span get 0."""
    if len(spans) == 1 and spans[0].lanes is None:
        return parts[0]
    whole = np.zeros(batch.size * WAVE_SIZE, dtype)
    for span, part in zip(spans, parts, strict=True):
        whole[span.lanes] = part
    return whole.reshape(batch.shape)


def load(batch: Batch, spans: Sequence[AnySpan], size: int, at: int = 0) -> Vector:
    """1, 2, 4 or 8 bytes for each lane, as an unsigned integer."""
    dtype = UNSIGNED[size]
    if len(spans) == 1 and spans[0].lanes is None:
        return spans[0].load(dtype, at)
    return assemble(batch, spans, [span.load(dtype, at) for span in spans], dtype)


def store(batch: Batch, spans: Sequence[AnySpan], value: Vector, at: int = 0) -> None:
    for span in spans:
        span.store(batch.pick(value, span.lanes), at)
