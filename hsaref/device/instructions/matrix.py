"""The matrix core: D = A x B + C, with the matrices spread over all lanes of a wave, whatever EXEC says.

An instruction's name gives its size, and the opcode table the type and number of the items in each lane.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from hsaref.codeobject.targets import Processor
from hsaref.device.instructions import modifiers
from hsaref.device.instructions.fma import fma
from hsaref.device.instructions.matrix_layout import B_LANE_PATTERNS, Indices, Shape
from hsaref.device.instructions.operands import (
    Reader,
    is_constant,
    is_vector_register,
    then,
    vector_reader,
    vector_slot,
    vgpr_reader,
    vgpr_writer,
)
from hsaref.device.instructions.small_floats import scale_factor, small_float, unpacked
from hsaref.device.instructions.table import Site, Step, define
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.fault import Fault, unsupported
from hsaref.device.waves.lanes import UNSIGNED, WAVE_SIZE, Vector, every_lane
from hsaref.device.waves.mode import Mode
from hsaref.isa import Operand
from hsaref.isa.operands import shape as type_shape
from hsaref.isa.table import CDNA3_AND_LATER

_ACCUMULATORS: dict[str, np.dtype[Any]] = {"f32": np.dtype("f4"), "f64": np.dtype("f8"), "i32": np.dtype("i4")}
# Items that are read as numpy's own types. The others are small floats.
_PLAIN = _ACCUMULATORS | {"i8": np.dtype("i1")}
_XF32_BITS = 0xFFFF_E000
_SCALED_TOGETHER = 32

# From A and B, and the registers of C, to those of D.
Accumulate = Callable[[Vector, Vector, list[Vector]], list[Vector]]


def _shape(site: Site) -> Shape:
    size = int(re.findall(r"_(\d+)x", site.instruction.name)[0])
    element, _, items = type_shape(site.operands["vdst"].type)
    return Shape(blocks=items * WAVE_SIZE // size**2, size=size, group_height=1 if element == "f64" else 4)


def _element(operand: Operand) -> str:
    return type_shape(operand.type)[0]


def _registers_reader(operand: Operand, dtype: np.dtype[Any]) -> Callable[[Batch], list[Vector]]:
    """Each register of an operand, or each pair, with its inactive lanes too. A constant stands for any number."""
    if not is_vector_register(operand):
        return then(vector_reader(operand, dtype), lambda value: [value] * (4 * operand.dwords // dtype.itemsize))
    slots = range(vector_slot(operand), vector_slot(operand) + operand.dwords)
    readers = [vgpr_reader(slot, dtype) for slot in slots[:: dtype.itemsize // 4]]

    def read(batch: Batch) -> list[Vector]:
        batch.settle(*slots)
        return [read_register(batch) for read_register in readers]

    return read


def _stacked(values: list[Vector]) -> Vector:
    """Waves x lanes x values, with one wave for all if they agree."""
    waves = max(len(value) if value.ndim else 1 for value in values)
    stack = np.empty((waves, WAVE_SIZE, len(values)), values[0].dtype)
    for position, value in enumerate(values):
        stack[..., position] = value
    return stack


def _matrix_reader(site: Site, role: str, lanes: Indices) -> Reader:
    """A as waves x blocks x rows x k, or B as waves x blocks x columns x k."""
    operand = site.operands[role]
    element, width, count = type_shape(operand.type)
    # A lane's items are consecutive along k. But eight registers are two runs of four, in the two halves of k.
    runs = 2 if operand.dwords == 8 else 1
    places = np.concatenate([lanes * runs + run for run in range(runs)], axis=-1)
    read_registers = _registers_reader(operand, UNSIGNED[8 if width == 64 else 4])
    decode = _decoder(site, element)

    def read(batch: Batch) -> Vector:
        words = read_registers(batch)
        codes = _stacked(unpacked(words, width, count)) if width < 8 else _stacked(words).view(UNSIGNED[width // 8])
        in_order = codes.reshape(len(codes), WAVE_SIZE * runs, -1).take(places, axis=1, mode="wrap")
        return decode(in_order.reshape(*in_order.shape[:3], -1))

    return read


def _decoder(site: Site, element: str) -> modifiers.Change:
    if site.instruction.name.endswith("xf32"):
        # The manual says that the mantissa is rounded. MI300X cuts it short, as AMD's rocjitsu records.
        return lambda codes: (codes & _XF32_BITS).view(np.float32)
    if element == "f32" and site.mode.flushes_inputs(4):
        return lambda codes: modifiers.flushed(codes.view(np.float32))
    if element in _PLAIN:
        return lambda codes: codes.view(_PLAIN[element])
    values = _doubles(element, site.processor)
    return lambda codes: values.take(codes, mode="wrap")


@cache
def _doubles(element: str, processor: Processor) -> Vector:
    """The value of each code of a small float."""
    small = small_float(element, processor)
    return (small.flushed(small.values) if processor.flushes_matrix_denormals else small.values).astype(np.float64)


def _product(a: Vector, b: Vector) -> Vector:
    """In floats so wide that each product is exact, and their sum is too, or as good as."""
    wide = np.float32 if b.dtype.kind == "i" else np.float64
    return a.astype(wide, copy=False) @ b.astype(wide, copy=False).mT


def _rounding_once(site: Site, multiply: Callable[[Any, Vector], Vector] = _product) -> Accumulate:
    shape, saturates = _shape(site), site.mode & Mode.FP16_OVERFLOW
    flushes = site.processor.flushes_matrix_denormals

    def add_integers(product: Vector, c: Vector) -> Vector:
        if saturates:
            return np.clip(product.astype(np.int64) + c, -(1 << 31), (1 << 31) - 1)
        return product.astype(np.int32) + c

    def add_floats(product: Vector, c: Vector) -> Vector:
        total = product + (modifiers.flushed(c) if flushes else c)
        result = total.astype(np.float32)
        if saturates:
            result = _without_overflow(result, total)
        return modifiers.flushed(result) if flushes else result

    add = add_integers if _element(site.operands["vdst"]) == "i32" else add_floats
    return lambda a, b, c: list(map(add, shape.registers(multiply(a, b)), c))


def _without_overflow(result: Vector, *sources: Vector) -> Vector:
    """Under FP16_OVFL, finite sources give the largest number in place of an infinity."""
    overflowed = np.isinf(result)
    if not overflowed.any():
        return result
    for source in sources:
        overflowed &= np.isfinite(source)
    return np.where(overflowed, np.nan_to_num(result), result)


def _fused_chain(site: Site) -> Accumulate:
    """Single and double precision take one fused multiply-add for each k, in order."""
    shape = _shape(site)
    block, row, column = np.indices((1, shape.blocks, shape.size, shape.size))[1:]
    # For each register, the row of A and the column of B that meet in each lane, counted across blocks.
    rows, columns = (shape.registers(block * shape.size + index)[:, 0] for index in (row, column))
    saturates = site.mode & Mode.FP16_OVERFLOW and _element(site.operands["vdst"]) == "f32"

    def multiply_add(a: Vector, b: Vector, c: Vector) -> Vector:
        return _without_overflow(fma(a, b, c), a, b, c) if saturates else fma(a, b, c)

    def accumulate(a: Vector, b: Vector, c: list[Vector]) -> list[Vector]:
        for k in range(a.shape[-1]):
            a_k, b_k = a[..., k].reshape(len(a), -1), b[..., k].reshape(len(b), -1)
            c = [
                multiply_add(a_k.take(in_a, axis=1), b_k.take(in_b, axis=1), old)
                for in_a, in_b, old in zip(rows, columns, c, strict=True)
            ]
        return c

    return accumulate


def _step(site: Site, accumulate: Accumulate, read_a: Reader, read_b: Reader, read_c: Reader) -> Step:
    destination = site.operands["vdst"]
    dtype, first = _ACCUMULATORS[_element(destination)], vector_slot(destination)
    writers = [vgpr_writer(slot, dtype) for slot in range(first, first + destination.dwords, dtype.itemsize // 4)]

    def step(batch: Batch) -> None:
        for write, value in zip(writers, accumulate(read_a(batch), read_b(batch), read_c(batch)), strict=True):
            write(batch, value)
        batch.ignore_exec(first, destination.dwords)

    return step


def _addend_reader(site: Site, role: str = "src2") -> Reader:
    return _registers_reader(site.operands[role], _ACCUMULATORS[_element(site.operands["vdst"])])


def _mfma(site: Site) -> Step:
    shape, cbsz, abid = _shape(site), site.fields["cbsz"], site.fields["abid"]
    if 1 << cbsz > shape.blocks or (cbsz and abid >> cbsz):
        cause = f"cbsz:{cbsz} abid:{abid} is undefined for {site.instruction.name}, whose A has {shape.blocks} block(s)"
        raise Fault("illegal-instruction", cause)
    read_a = _matrix_reader(site, "src0", shape.broadcast_a_lanes(cbsz, abid))
    read_b = _matrix_reader(site, "src1", B_LANE_PATTERNS[site.fields["blgp"]][shape.b_lanes()])
    accumulate = _fused_chain(site) if site.operands["src0"].type == "f32" else _rounding_once(site)
    return _step(site, accumulate, read_a, read_b, _addend_reader(site))


def _mfma_f64(site: Site) -> Step:
    """These broadcast nothing. From CDNA 3 on, blgp has a bit to negate each of A, B and C."""
    shape, read_c = _shape(site), _addend_reader(site)
    read_a, read_b = _matrix_reader(site, "src0", shape.a_lanes()), _matrix_reader(site, "src1", shape.b_lanes())
    negates = site.fields["blgp"] if site.processor.name in CDNA3_AND_LATER else 0
    if negates & 1:
        read_a = then(read_a, modifiers.negated)
    if negates & 2:
        read_b = then(read_b, modifiers.negated)
    if negates & 4:
        read_c = then(read_c, lambda registers: list(map(modifiers.negated, registers)))
    return _step(site, _fused_chain(site), read_a, read_b, read_c)


def _scaled_reader(site: Site, position: int, lanes: Indices) -> Reader:
    """A or B, with each 32 items along k times their scale."""
    read_matrix, scale = _matrix_reader(site, f"src{position}", lanes), site.operands.get(f"scale{position}")
    if scale is None:
        return read_matrix
    if is_constant(scale):  # it is a float, of which the exponent counts
        first_bit = 23
    elif is_vector_register(scale):
        first_bit = 8 * (site.fields["op_sel"] >> position & 1) + 16 * (site.fields["op_sel_hi"] >> position & 1)
    else:
        raise unsupported("an MFMA's scale in a scalar register: the manual defines only VGPRs and inline constants")
    read_scales = _registers_reader(scale, UNSIGNED[4])

    def read(batch: Batch) -> Vector:
        factors = scale_factor(every_lane(read_scales(batch)[0]) >> first_bit)
        return read_matrix(batch) * factors.take(lanes, axis=1).repeat(_SCALED_TOGETHER, axis=-1)

    return read


def _mfma_f8f6f4(site: Site) -> Step:
    """Here cbsz and blgp give the formats of A and B, which the decoder has put in their types."""
    shape = _shape(site)
    read_a, read_b = _scaled_reader(site, 0, shape.a_lanes()), _scaled_reader(site, 1, shape.b_lanes())
    return _step(site, _rounding_once(site), read_a, read_b, _addend_reader(site))


def _sparse_product(sparse: tuple[Vector, Vector], b: Vector) -> Vector:
    a, k = sparse
    if np.isfinite(b).all():
        values, k = np.broadcast_arrays(a, k)
        depth = b.shape[-1]
        rows = np.arange(k.size // k.shape[-1]).reshape(*k.shape[:-1], 1)
        dense = np.bincount((rows * depth + k).ravel(), values.ravel(), rows.size * depth)
        return _product(dense.reshape(*k.shape[:-1], depth), b)
    # What A leaves out is never multiplied, so it must not turn an infinity into NaN as a zero would.
    by_k = b.mT.astype(np.float64)
    return sum(a[..., [item]] * np.take_along_axis(by_k, k[..., [item]], axis=-2) for item in range(a.shape[-1]))


def _smfmac(site: Site) -> Step:
    """A holds two of each four elements along k, and src2 has two bits for each, to say which. D is also C."""
    count = type_shape(site.operands["src0"].type)[2]
    # A register has room for several sets of indices.
    first_bit = 0 if site.fields["cbsz"] & 3 else site.fields["abid"] * 2 * count % 32
    shape = _shape(site)
    lanes = shape.a_lanes()
    holders, item = lanes.repeat(count, axis=-1), np.arange(lanes.shape[-1] * count, dtype=np.uint32)
    shifts, first_of_four = first_bit + 2 * (item % count), item // 2 * 4
    read_values, read_indices = (
        _matrix_reader(site, "src0", lanes),
        _registers_reader(site.operands["src2"], UNSIGNED[4]),
    )

    def read_a(batch: Batch) -> tuple[Vector, Vector]:
        indices = every_lane(read_indices(batch)[0]).take(holders, axis=1)
        return read_values(batch), first_of_four + (indices >> shifts & 3)

    read_b = _matrix_reader(site, "src1", shape.b_lanes())
    return _step(site, _rounding_once(site, _sparse_product), read_a, read_b, _addend_reader(site, "vdst"))


def _define(bind: Callable[[Site], Step], pattern: str, sizes: str, sources: str = "") -> None:
    """The manuals don't say in which order floats are summed, or how often they are rounded."""
    for size in sizes.split():
        for source in sources.split() or [""]:
            define(pattern.format(size) + source, bind, approximate="_i32_" not in pattern)


_EIGHT_BIT_FLOATS = "fp8_fp8 fp8_bf8 bf8_fp8 bf8_bf8"

# CDNA 1 and 2.
_define(_mfma, "v_mfma_f32_{}f32", "32x32x1 16x16x1 4x4x1 32x32x2 16x16x4")
_define(_mfma, "v_mfma_f32_{}", "32x32x4 16x16x4 4x4x4 32x32x8 16x16x16", "f16 bf16_1k")
_define(_mfma, "v_mfma_f32_{}bf16", "32x32x2 16x16x2 4x4x2 32x32x4 16x16x8")
_define(_mfma, "v_mfma_i32_{}i8", "32x32x4 16x16x4 4x4x4 32x32x8 16x16x16")
_define(_mfma_f64, "v_mfma_f64_{}f64", "16x16x4 4x4x4")

# CDNA 3 and 4, whose names also count the blocks.
_define(_mfma, "v_mfma_f32_{}_f32", "32x32x1_2b 16x16x1_4b 4x4x1_16b 32x32x2 16x16x4")
_define(_mfma, "v_mfma_f32_{}_xf32", "32x32x4 16x16x8")
_define(_mfma, "v_mfma_f32_{}_", "32x32x4_2b 16x16x4_4b 4x4x4_16b 32x32x8 16x16x16 32x32x16 16x16x32", "f16 bf16")
_define(_mfma, "v_mfma_f32_{}_", "32x32x16 16x16x32", _EIGHT_BIT_FLOATS)
_define(_mfma, "v_mfma_i32_{}_i8", "32x32x4_2b 16x16x4_4b 4x4x4_16b 32x32x16 16x16x32 32x32x32 16x16x64")
_define(_mfma_f64, "v_mfma_f64_{}_f64", "16x16x4 4x4x4_4b")
_define(_mfma_f8f6f4, "v_mfma_f32_{}_f8f6f4", "32x32x64 16x16x128")
_define(_mfma_f8f6f4, "v_mfma_scale_f32_{}_f8f6f4", "32x32x64 16x16x128")
_define(_smfmac, "v_smfmac_f32_{}_", "32x32x16 16x16x32 32x32x32 16x16x64", "f16 bf16")
_define(_smfmac, "v_smfmac_f32_{}_", "32x32x32 16x16x64 32x32x64 16x16x128", _EIGHT_BIT_FLOATS)
_define(_smfmac, "v_smfmac_i32_{}_i8", "32x32x32 16x16x64 32x32x64 16x16x128")
