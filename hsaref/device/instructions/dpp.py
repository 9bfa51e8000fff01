"""Data-parallel primitives: an instruction's first source comes from another lane."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from hsaref.device.instructions.operands import Reader, Writer
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.lanes import WAVE_SIZE, Vector, every_lane, select

_NONE = -1


def _source_lane(control: int, lane: int) -> int:
    row, place, amount = lane & -16, lane & 15, control & 15
    if control < 0x100:  # quad_perm
        return lane & -4 | control >> 2 * (lane & 3) & 3
    match control >> 4:
        case 0x10:  # row_shl
            return lane + amount if place + amount < 16 else _NONE
        case 0x11:  # row_shr
            return lane - amount if place >= amount else _NONE
        case 0x12:  # row_ror
            return row | (place - amount) % 16
        case 0x15:  # row_newbcast
            return row | amount
    return {
        0x130: lane + 1 if lane + 1 < WAVE_SIZE else _NONE,  # wave_shl
        0x134: (lane + 1) % WAVE_SIZE,  # wave_rol
        0x138: lane - 1 if lane else _NONE,  # wave_shr
        0x13C: (lane - 1) % WAVE_SIZE,  # wave_ror
        0x140: lane ^ 15,  # row_mirror
        0x141: lane ^ 7,  # row_half_mirror
        0x142: row - 1 if row else _NONE,  # row_bcast:15
        0x143: 31 if lane >= 32 else _NONE,  # row_bcast:31
    }[control]


@cache
def _source_lanes(control: int) -> NDArray[np.intp]:
    return np.array([_source_lane(control, lane) for lane in range(WAVE_SIZE)])


class Dpp:
    """A lane whose source is out of range or inactive reads 0 with bound_ctrl, and otherwise writes nothing."""

    def __init__(self, fields: dict[str, int]) -> None:
        lanes = np.arange(WAVE_SIZE)[np.newaxis]
        self._sources = _source_lanes(fields["dpp_ctrl"])
        self._in_range = self._sources[np.newaxis] != _NONE
        self._unmasked = (fields["row_mask"] >> lanes // 16 & fields["bank_mask"] >> lanes // 4 % 4 & 1).astype(bool)
        self._reads_zero = bool(fields["bound_ctrl"])

    def _has_source(self, batch: Batch) -> Vector:
        return batch.active.take(self._sources, axis=1) & self._in_range

    def reader(self, read: Reader) -> Reader:
        def permuted(batch: Batch) -> Vector:
            value = every_lane(read(batch)).take(self._sources, axis=1)
            return select(self._has_source(batch), value, value.dtype.type(0)) if self._reads_zero else value

        return permuted

    def enabled(self, batch: Batch) -> Vector:
        return self._unmasked if self._reads_zero else self._unmasked & self._has_source(batch)

    def writer(self, write: Writer, read_old: Reader) -> Writer:
        if self._reads_zero and self._unmasked.all():
            return write

        def masked(batch: Batch, value: Vector) -> None:
            old = read_old(batch)
            write(batch, select(self.enabled(batch), value.astype(old.dtype, copy=False), old))

        return masked
