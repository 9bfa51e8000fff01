"""SMEM instructions."""

import struct
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from hsaref.device.gpu import REAL_TIME_HERTZ, SHADER_HERTZ
from hsaref.device.instructions import atomic_operations
from hsaref.device.instructions.buffer_addressing import is_in_scratch, resource_reader
from hsaref.device.instructions.operands import Reader, as_vector, scalar_reader, sgpr_reader, sgpr_writer
from hsaref.device.instructions.scalar import choose
from hsaref.device.instructions.table import Site, Step, binder, define
from hsaref.device.waves import access, atomics
from hsaref.device.waves.access import Use
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.fault import Fault
from hsaref.device.waves.lanes import UNSIGNED, WAVE_SIZE, Scalar, Vector, bits, collapsed, expand, scalar
from hsaref.device.waves.patterns import Pattern
from hsaref.device.waves.residents import SCRATCH_BASE
from hsaref.device.waves.spans import AnySpan

# Finds the memory for a part of the access, given its start and size. A wave's first lane stands for it.
PartLocator = Callable[[Batch, int, int, Use], Sequence[AnySpan]]


def _offset(site: Site) -> Reader:
    """Each part of an address loses its low two bits before they are added up."""
    offset, scale = site.fields["offset"] & -4, WAVE_SIZE if "scratch" in site.instruction.name else 1
    if "soffset" not in site.operands:
        return lambda batch: offset
    soffset = scalar_reader(site.operands["soffset"])
    return lambda batch: (soffset(batch) & -4) * scale + offset


def _address(site: Site) -> Reader:
    base, offset = scalar_reader(site.operands["sbase"]), _offset(site)
    return lambda batch: collapsed((base(batch) & -4) + offset(batch))


def _of_each_wave(batch: Batch, value: Scalar) -> Vector:
    return expand(np.asarray(value), (batch.size, 1)).ravel()


def _locate(batch: Batch, address: Scalar, in_range: Scalar, size: int, use: Use) -> Sequence[AnySpan]:
    waves = np.flatnonzero(_of_each_wave(batch, in_range))
    if not len(waves):
        return ()
    addresses = _of_each_wave(batch, address)[waves]
    return access.locate_global(batch, Pattern.of(addresses, waves * WAVE_SIZE), 0, size, use)


def _locator(site: Site) -> PartLocator:
    if not site.instruction.name.startswith("s_buffer_"):
        address = _address(site)
        return lambda batch, at, size, use: _locate(batch, address(batch) + at, True, size, use)
    resource_of, offset_of = resource_reader(site.operands["sbase"]), _offset(site)

    def locate(batch: Batch, at: int, size: int, use: Use) -> Sequence[AnySpan]:
        resource, offset = resource_of(batch), offset_of(batch) + at
        end = resource.num_records * choose(resource.stride != 0, resource.stride, 1)
        in_range = (offset >= 0) & (offset + size - 4 < end)
        return _locate(batch, (resource.base & -4) + offset, in_range, size, use)

    return locate


def _in_own_scratch(batch: Batch, address: Scalar, use: Use) -> tuple[Sequence[AnySpan], Vector]:
    """A wave's scratch has its lanes' dwords side by side. Returns also the lane that each wave's dword belongs to."""
    dword, lane = np.divmod(_of_each_wave(batch, (address - SCRATCH_BASE) // 4), WAVE_SIZE)
    lanes = np.arange(batch.size) * WAVE_SIZE + lane
    return access.locate_scratch(batch, Pattern.of(4 * dword, lanes), 0, 4, use), lane[:, np.newaxis]


def _dword_locator(site: Site) -> Callable[[Batch, int, Use], tuple[Sequence[AnySpan], Vector]]:
    locate, first_lane = _locator(site), np.zeros((1, 1), np.intp)
    address = _address(site) if "scratch" in site.instruction.name else None

    def locate_dword(batch: Batch, at: int, use: Use) -> tuple[Sequence[AnySpan], Vector]:
        if address and is_in_scratch(address(batch)):
            return _in_own_scratch(batch, address(batch) + at, use)
        return locate(batch, at, 4, use), first_lane

    return locate_dword


def _slots(site: Site) -> range:
    sdata = site.operands["sdata"]
    return range(sdata.index, sdata.index + sdata.dwords)


def _sized(name: str, *counts: int) -> list[str]:
    return [name, *(f"{name}x{count}" for count in counts)]


@binder(*_sized("s_load_dword", 2, 4, 8, 16))
def _load(site: Site) -> Step:
    address_of, slots = _address(site), _slots(site)
    words = struct.Struct(f"<{len(slots)}I")
    size, is_coherent = words.size, bool(site.fields["glc"])

    def step(batch: Batch) -> None:
        address = address_of(batch)
        batch.polled |= is_coherent
        if type(address) is int:
            try:
                data = access.read_uniform(batch.residents, address, size)
            except Fault:  # it may have been widened, which the way below deals with
                address = np.array(address)
            else:
                batch.s.update(zip(slots, words.unpack(data), strict=True))
                return
        spans = access.locate_global(batch, Pattern.of(address, None), 0, size, Use.SCALAR_READ)
        for place, slot in enumerate(slots):
            batch.s[slot] = scalar(access.load(batch, spans, 4, 4 * place)[:, :1])

    return step


@binder(*_sized("s_buffer_load_dword", 2, 4, 8, 16), *_sized("s_scratch_load_dword", 2, 4))
def _load_by_dwords(site: Site) -> Step:
    locate, slots, is_coherent = _dword_locator(site), _slots(site), bool(site.fields["glc"])

    def step(batch: Batch) -> None:
        batch.polled |= is_coherent
        # All are located first, since the destination may overlap the address.
        located = [locate(batch, 4 * place, Use.SCALAR_READ) for place in range(len(slots))]
        for slot, (spans, lane) in zip(slots, located, strict=True):
            batch.s[slot] = collapsed(scalar(np.take_along_axis(access.load(batch, spans, 4), lane, axis=1)))

    return step


@binder(*(name for kind in ("s", "s_buffer", "s_scratch") for name in _sized(f"{kind}_store_dword", 2, 4)))
def _store(site: Site) -> Step:
    locate, readers = _dword_locator(site), [sgpr_reader(slot) for slot in _slots(site)]

    def step(batch: Batch) -> None:
        for place, read in enumerate(readers):
            access.store(batch, locate(batch, 4 * place, Use.WRITE)[0], as_vector(read(batch), UNSIGNED[4]))

    return step


def _atomic(name: str, site: Site) -> Step:
    operation, locate, slots = atomic_operations.operation(name, site), _locator(site), _slots(site)
    dtype, returns = operation.dtype, bool(site.fields["glc"])
    dwords = dtype.itemsize // 4
    readers, write = [sgpr_reader(slot, dwords) for slot in slots[::dwords]], sgpr_writer(slots[0], dwords)

    def step(batch: Batch) -> None:
        spans = locate(batch, 0, dtype.itemsize, Use.ATOMIC)
        operands = [as_vector(read(batch), dtype) for read in readers]
        found = atomics.update(batch, spans, operation.combine, operands, returns)
        if returns:
            batch.polled = True
            write(batch, scalar(bits(found)[:, :1].copy()))

    return step


for _name in atomic_operations.INTEGER_NAMES:
    define(f"s_atomic_{_name}", partial(_atomic, _name))
    define(f"s_buffer_atomic_{_name}", partial(_atomic, _name))


@binder("s_memtime", "s_memrealtime")
def _clock(site: Site) -> Step:
    """Both run with the host's clock, so that a kernel which waits for some time waits that long."""
    write = sgpr_writer(site.operands["sdata"].index, 2)
    hertz = SHADER_HERTZ if site.instruction.name == "s_memtime" else REAL_TIME_HERTZ

    def step(batch: Batch) -> None:
        batch.polled = True
        write(batch, time.monotonic_ns() * hertz // 10**9)

    return step
