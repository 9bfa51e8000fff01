"""Moving values between lanes, and between a lane and a scalar register."""

import numpy as np

from hsaref.device.instructions import bit_tricks
from hsaref.device.instructions.operands import (
    Reader,
    scalar_reader,
    sgpr_writer,
    vector_reader,
    vector_slot,
    vgpr_reader,
)
from hsaref.device.instructions.table import Site, Step, binder
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.lanes import (
    LANE,
    WAVE_SIZE,
    Scalar,
    Vector,
    collapsed,
    every_lane,
    expand,
    scalar,
    select,
)
from hsaref.isa import Operand


def _in_lane(value: Vector, lane: Scalar) -> Scalar:
    if value.ndim == 0 or value.shape[1] == 1:
        return collapsed(scalar(value))
    picked = value[:, lane : lane + 1] if type(lane) is int else np.take_along_axis(value, lane, axis=1)
    return collapsed(scalar(picked))


@binder()
def v_readlane_b32(site: Site) -> Step:
    read, lane = vector_reader(site.operands["src0"]), scalar_reader(site.operands["src1"])
    write, slot = sgpr_writer(site.operands["vdst"].index), vector_slot(site.operands["src0"])

    def step(batch: Batch) -> None:
        batch.settle(slot)
        write(batch, _in_lane(read(batch), lane(batch) & WAVE_SIZE - 1))

    return step


def in_first_lane(operand: Operand) -> Reader:
    """A register's value in the first active lane, or with none active in lane 0."""
    read, slot = vector_reader(operand), vector_slot(operand)

    def read_first(batch: Batch) -> Scalar:
        mask = batch.exec
        if type(mask) is int and mask:
            return _in_lane(read(batch), (mask & -mask).bit_length() - 1)
        batch.settle(slot)
        return _in_lane(read(batch), scalar(np.maximum(bit_tricks.first_one(np.int64(mask).view(np.uint64)), 0)))

    return read_first


@binder()
def v_readfirstlane_b32(site: Site) -> Step:
    read, write = in_first_lane(site.operands["src0"]), sgpr_writer(site.operands["vdst"].index)
    return lambda batch: write(batch, read(batch))


@binder()
def v_writelane_b32(site: Site) -> Step:
    slot = vector_slot(site.operands["vdst"])
    read, lane, old = vector_reader(site.operands["src0"]), scalar_reader(site.operands["src1"]), vgpr_reader(slot)

    def step(batch: Batch) -> None:
        batch.settle(slot)
        value, place, before = read(batch), lane(batch) % WAVE_SIZE, old(batch)
        written = np.empty(np.broadcast(value, place, before, LANE).shape, np.uint32)
        written[...] = before
        written[np.arange(len(written))[:, np.newaxis], place] = value
        batch.v[slot] = written
        batch.ignore_exec(slot)

    return step


def pulled(batch: Batch, value: Vector, lanes: Vector) -> Vector:
    """For each lane, the value in the lane that it names, or 0 if that one is inactive."""
    if batch.is_masked:
        value = select(batch.active, value, np.uint32(0))
    value, lanes = every_lane(value), every_lane(lanes).astype(np.intp)
    if len(lanes) == 1:
        return value.take(lanes[0], axis=1)
    return value.take(lanes + np.arange(0, value.size, WAVE_SIZE)[:, np.newaxis], mode="wrap")


def _named_lanes(site: Site) -> Reader:
    address, offset = vector_reader(site.operands["addr"]), site.fields["offset"]
    return lambda batch: (address(batch) + offset) >> 2 & WAVE_SIZE - 1


@binder()
def ds_bpermute_b32(site: Site) -> Step:
    lanes, read, slot = _named_lanes(site), vector_reader(site.operands["data0"]), vector_slot(site.operands["vdst"])

    def step(batch: Batch) -> None:
        batch.v[slot] = pulled(batch, read(batch), lanes(batch))

    return step


@binder()
def ds_permute_b32(site: Site) -> Step:
    """Each active lane sends its value. The highest sender wins, and a lane that is sent nothing gets 0."""
    lanes, read, slot = _named_lanes(site), vector_reader(site.operands["data0"]), vector_slot(site.operands["vdst"])

    def step(batch: Batch) -> None:
        targets = lanes(batch) + np.arange(0, batch.size * WAVE_SIZE, WAVE_SIZE)[:, np.newaxis]
        senders = expand(batch.active, batch.shape)
        received = np.zeros(batch.size * WAVE_SIZE, np.uint32)
        received[expand(targets, batch.shape)[senders]] = expand(read(batch), batch.shape)[senders]
        batch.v[slot] = received.reshape(batch.shape)

    return step


def _swizzle_source(control: int, lane: int) -> int:
    """Lanes stay in their half of the wave."""
    half, place, mask = lane & 32, lane & 31, control & 31
    if control >= 0xE000:  # for an FFT
        return half | int(f"{place:05b}"[::-1], 2) >> mask.bit_count() | place & mask
    if control >= 0xC000:  # rotate
        amount = -(control >> 5 & 31) if control & 0x400 else control >> 5 & 31
        return half | place & mask | (place + amount) & ~mask & 31
    if control >= 0x8000:  # within each four lanes
        return lane & -4 | control >> 2 * (lane & 3) & 3
    return half | (place & mask | control >> 5 & 31) ^ control >> 10


@binder()
def ds_swizzle_b32(site: Site) -> Step:
    read, slot = vector_reader(site.operands["addr"]), vector_slot(site.operands["vdst"])
    lanes = np.array([[_swizzle_source(site.fields["offset"], lane) for lane in range(WAVE_SIZE)]])

    def step(batch: Batch) -> None:
        batch.v[slot] = pulled(batch, read(batch), lanes)

    return step


@binder("v_permlane16_swap_b32", "v_permlane32_swap_b32")
def _swap_rows(site: Site) -> Step:
    """The odd rows of the destination change places with the even rows of the source."""
    row = 16 if "16" in site.instruction.name else 32
    partners, is_odd = (LANE[0] ^ row).astype(np.intp), (LANE & row) != 0
    first, second = (vector_slot(site.operands[role]) for role in ("vdst", "src0"))
    fetches_inactive, reads_zero = site.fields.get("fi"), site.fields.get("bound_ctrl")

    def step(batch: Batch) -> None:
        if fetches_inactive:
            batch.settle(first, second)
        moved = [every_lane(vgpr_reader(slot)(batch)).take(partners, axis=1) for slot in (second, first)]
        has_partner = np.True_ if fetches_inactive else batch.active.take(partners, axis=1)
        for slot, value, takes in zip((first, second), moved, (is_odd, ~is_odd), strict=True):
            if reads_zero:
                value = select(has_partner, value, np.uint32(0))
            batch.v[slot] = select(takes if reads_zero else takes & has_partner, value, vgpr_reader(slot)(batch))

    return step
