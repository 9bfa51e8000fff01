"""Arithmetic on the bytes of a register: sums of absolute differences, averages, and saturating packs."""

import numpy as np

from hsaref.device.instructions.operands import vector_reader, vector_slot, vgpr_reader
from hsaref.device.instructions.table import Site, Step, binder
from hsaref.device.instructions.vector import vector
from hsaref.device.instructions.vector_types import B16, B32, B64, I32, U32, Fields
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.lanes import UNSIGNED, WORD, Vector


def _parts(value: Vector, width: int) -> list[Vector]:
    return [value >> shift & (1 << width) - 1 for shift in range(0, 32, width)]


def _distance(a: Vector, b: Vector) -> Vector:
    return np.maximum(a, b) - np.minimum(a, b)


@vector()
def v_sad_u32(a: U32, b: U32, c: U32) -> U32:
    return _distance(a, b) + c


@vector()
def v_sad_u16(a: B32, b: B32, c: U32) -> U32:
    return sum(map(_distance, _parts(a, 16), _parts(b, 16)), c)


@vector()
def v_sad_u8(a: B32, b: B32, c: U32) -> U32:
    return sum(map(_distance, _parts(a, 8), _parts(b, 8)), c)


@vector()
def v_sad_hi_u8(a: B32, b: B32, c: U32) -> U32:
    return (v_sad_u8(a, b, 0) << 16) + c


@vector()
def v_msad_u8(a: B32, b: B32, c: U32) -> U32:
    """Bytes of the reference, `b`, that are 0 don't count."""
    return sum((_distance(x, y) * (y != 0) for x, y in zip(_parts(a, 8), _parts(b, 8), strict=True)), c)


def _sliding(is_masked: bool, window: Vector, reference: Vector, sums: list[Vector], limit: int | None) -> list[Vector]:
    """Add to four sums the differences at four places in a window of seven bytes."""
    sad = v_msad_u8 if is_masked else v_sad_u8
    totals = [sad(window >> 8 * place & WORD, reference, total) for place, total in enumerate(sums)]
    return totals if limit is None else [np.minimum(total, limit) for total in totals]


def _packed_sliding(is_masked: bool, window: Vector, reference: Vector, sums: Vector, clamp: int) -> Vector:
    old = [sums >> 16 * place & 0xFFFF for place in range(4)]
    totals = _sliding(is_masked, window, reference, old, 0xFFFF if clamp else None)
    return sum((total & 0xFFFF) << 16 * place for place, total in enumerate(totals))


@vector(clamps_itself=True)
def v_qsad_pk_u16_u8(window: B64, reference: B32, sums: B64, fields: Fields) -> B64:
    return _packed_sliding(False, window, reference, sums, fields["clamp"])


@vector(clamps_itself=True)
def v_mqsad_pk_u16_u8(window: B64, reference: B32, sums: B64, fields: Fields) -> B64:
    return _packed_sliding(True, window, reference, sums, fields["clamp"])


@binder()
def v_mqsad_u32_u8(site: Site) -> Step:
    window, reference = vector_reader(site.operands["src0"], UNSIGNED[8]), vector_reader(site.operands["src1"])
    sums = [vgpr_reader(vector_slot(site.operands["src2"]) + place) for place in range(4)]
    first, limit = vector_slot(site.operands["vdst"]), WORD if site.fields["clamp"] else None

    def step(batch: Batch) -> None:
        totals = _sliding(True, window(batch), reference(batch), [read(batch) for read in sums], limit)
        batch.v.update((slot, total.astype(np.uint32)) for slot, total in enumerate(totals, first))

    return step


@vector()
def v_lerp_u8(a: B32, b: B32, round_up: B32) -> B32:
    averages = (x + y + (up & 1) >> 1 for x, y, up in zip(_parts(a, 8), _parts(b, 8), _parts(round_up, 8), strict=True))
    return sum(average << 8 * place for place, average in enumerate(averages))


def _saturated_pair(low: Vector, high: Vector, least: int) -> Vector:
    return np.clip(low, least, least + 255) & 0xFF | np.clip(high, least, least + 255) << 8


@vector()
def v_sat_pk_u8_i16(a: I32) -> B16:
    return _saturated_pair(a << 16 >> 16, a >> 16, 0)


@vector()
def v_ashr_pk_i8_i32(a: I32, b: I32, count: I32) -> B16:
    return _saturated_pair(a >> (count & 31), b >> (count & 31), -128)


@vector()
def v_ashr_pk_u8_i32(a: I32, b: I32, count: I32) -> B16:
    return _saturated_pair(a >> (count & 31), b >> (count & 31), 0)
