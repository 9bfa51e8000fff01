"""Conversions to and from fp8, bf8, fp6, bf6 and fp4: plain, scaled and with stochastic rounding.

A name spells out what its instruction does, as in v_cvt_scalef32_sr_pk32_fp6_f16, and the opcode table says how many
items each operand holds. The sources are the data, then the random word if there is one, then the scale.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from hsaref.device.instructions import modifiers
from hsaref.device.instructions.dpp import Dpp
from hsaref.device.instructions.operands import Reader, Writer, vector_reader, vector_slot, vgpr_reader, vgpr_writer
from hsaref.device.instructions.small_floats import packed_words, scale_factor, small_float, unpacked
from hsaref.device.instructions.table import Site, Step, define
from hsaref.device.instructions.vector import SOURCES, changed_reader, vector
from hsaref.device.instructions.vector_types import B32
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.lanes import UNSIGNED, WORD, Vector, bits
from hsaref.device.waves.mode import Mode
from hsaref.isa import Operand
from hsaref.isa.operands import shape

WIDE = ("f32", "f16", "bf16")


@vector()
def v_prng_b32(a: B32) -> B32:
    return a << 1 ^ (a >> 31) * 197


def _layout(element: str, operand: Operand) -> tuple[int, int]:
    """The bits in an item, and the number of items."""
    return shape(element)[1], shape(operand.type)[2]


def _first_source_bit(site: Site, size: int) -> int:
    """Where a source of less than a dword starts."""
    select = site.fields.get("src0_sel", modifiers.DWORD)
    if select != modifiers.DWORD:
        return modifiers.SELECTS[select][0] & -size
    return site.fields.get("op_sel", 0) * size % 32


def _items_reader(site: Site, role: str, element: str, dpp: Dpp | None) -> Callable[[Batch], list[Vector]]:
    """Each of a source's items, as a float32."""
    operand = site.operands[role]
    width, count = _layout(element, operand)
    first_bit = _first_source_bit(site, width * count) if width * count < 32 else 0
    if operand.dwords == 1:
        readers = [changed_reader(operand, UNSIGNED[4], [], dpp)]
    else:
        readers = [vgpr_reader(vector_slot(operand) + word) for word in range(operand.dwords)]
    changes: list[modifiers.Change] = [
        small_float(element, site.processor).decode if width < 32 else lambda word: word.view(np.float32)
    ]
    changes += [modifiers.absolute] * operand.abs + [modifiers.negated] * operand.neg
    value = modifiers.chain(changes)

    def read(batch: Batch) -> list[Vector]:
        words = [read_word(batch) for read_word in readers]
        return [value(code) for code in (words if width == 32 else unpacked(words, width, count, first_bit))]

    return read


def _items_writer(site: Site, element: str, dpp: Dpp | None) -> Writer:
    """Takes the values of the result's items. A result of less than a dword leaves the rest of it alone."""
    destination = site.operands["vdst"]
    width, count = _layout(element, destination)
    size, slot = width * count, vector_slot(destination)
    writers = [vgpr_writer(slot + word) for word in range(destination.dwords)]
    if dpp:
        writers = [dpp.writer(write, vgpr_reader(slot + word)) for word, write in enumerate(writers)]
    read_old = vgpr_reader(slot)
    # op_sel[3] picks a half, and op_sel[3:2] a byte.
    first_bit = site.fields.get("op_sel", 0) >> 2 << 3 & -size

    encode: modifiers.Change
    if width == 32:
        finish = modifiers.float_result_changes(site, np.dtype("f4"), site.mode.flushes_results(4))
        encode = modifiers.chain([lambda value: value.astype(np.float32, copy=False), *finish, bits])
    else:
        encode = partial(small_float(element, site.processor).encode, saturates=bool(site.mode & Mode.FP16_OVERFLOW))

    def write(batch: Batch, values: list[Vector]) -> None:
        codes = [encode(value) for value in values]
        words = codes if width == 32 else packed_words(codes, width)
        if size < 32:
            words = [words[0] << first_bit | read_old(batch) & (WORD ^ (1 << size) - 1 << first_bit)]
        for write_word, word in zip(writers, words, strict=True):
            write_word(batch, word)

    return write


def _bind(result: str, source: str, site: Site) -> Step:
    name = site.instruction.name
    roles = [role for role in SOURCES if role in site.operands]
    read_scale: Reader | None = vector_reader(site.operands[roles.pop()]) if "_scalef32_" in name else None
    read_random: Reader | None = vector_reader(site.operands[roles.pop()]) if "_sr_" in name else None
    dpp = Dpp(site.fields) if site.instruction.dpp else None
    readers = [_items_reader(site, role, source, dpp) for role in roles]
    write = _items_writer(site, result, dpp)
    # The scale belongs to the small float: it is divided out on the way there, and multiplied in on the way back.
    apply_scale = np.divide if source in WIDE else np.multiply

    def step(batch: Batch) -> None:
        # The items of two sources take turns.
        values = [value for turn in zip(*[read(batch) for read in readers], strict=True) for value in turn]
        if read_scale:
            factor = scale_factor(read_scale(batch) >> 23)
            values = [apply_scale(value, factor, dtype=np.float64) for value in values]
        if read_random:
            random, target = read_random(batch), small_float(result, site.processor)
            for position, value in enumerate(values):
                values[position] = target.round_stochastically(value, random)
                random = v_prng_b32(random)
        write(batch, values)

    return step


def _conversions(forms: str, results: tuple[str, ...], sources: tuple[str, ...]) -> None:
    for prefix in forms.split():
        for result in results:
            for source in sources:
                define(f"{prefix}_{result}_{source}", partial(_bind, result, source))


_conversions("v_cvt v_cvt_pk", ("f32",), ("fp8", "bf8"))
_conversions("v_cvt_pk v_cvt_sr", ("fp8", "bf8"), ("f32",))

_conversions("v_cvt_scalef32", ("f32", "f16"), ("fp8", "bf8"))
_conversions("v_cvt_scalef32_pk", WIDE, ("fp8", "bf8", "fp4"))
_conversions("v_cvt_scalef32_pk32", WIDE, ("fp6", "bf6"))

_conversions("v_cvt_scalef32_pk v_cvt_scalef32_sr", ("fp8", "bf8"), WIDE)
_conversions("v_cvt_scalef32_pk v_cvt_scalef32_sr_pk", ("fp4",), WIDE)
_conversions("v_cvt_scalef32_2xpk16", ("fp6", "bf6"), ("f32",))
_conversions("v_cvt_scalef32_pk32", ("fp6", "bf6"), ("f16", "bf16"))
_conversions("v_cvt_scalef32_sr_pk32", ("fp6", "bf6"), WIDE)
