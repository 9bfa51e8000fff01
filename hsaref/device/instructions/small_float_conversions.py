"""Conversions to and from fp8, bf8, fp6, bf6 and fp4: plain, scaled and with stochastic rounding.

A name spells out what its instruction does, as in v_cvt_scalef32_sr_pk32_fp6_f16, and the opcode table says how many
items each operand holds. The sources are the data, then the random word if there is one, then the scale.
"""

from hsaref.device.instructions import dpp, modifiers
from hsaref.device.instructions.bit_fields import packed_words, unpacked
from hsaref.device.instructions.conversions import rounded_stochastically
from hsaref.device.instructions.float_bits import absolute, negated, with_nan_rule
from hsaref.device.instructions.small_floats import scale_factor, small_float
from hsaref.device.instructions.table import define
from hsaref.device.instructions.types import B32
from hsaref.device.instructions.vector import SOURCES, vector
from hsaref.device.vocabulary.mode import Mode
from hsaref.device.vocabulary.values import F4, F8, WORD, Value, bits
from hsaref.device.vocabulary.wave import Wave
from hsaref.isa.operands import shape

WIDE = ("f32", "f16", "bf16")


@vector()
def v_prng_b32(a: B32) -> B32:
    """The next state of a linear-feedback shift register."""
    return (a << 1) ^ ((a >> 31) * 197)


def _first_source_bit(wave: Wave, size: int) -> int:
    """Where a source of less than a dword starts."""
    part = wave.fields.get("src0_sel", modifiers.DWORD)
    return wave.fields.get("op_sel", 0) * size % 32 if part == modifiers.DWORD else modifiers.PARTS[part][0] & -size


def _read_items(wave: Wave, role: str, element: str) -> list[Value]:
    """Each of a source's items, as an f32."""
    operand = wave.operands[role]
    width, count = shape(element)[1], shape(operand.type)[2]
    words = [dpp.read(wave, role)] if operand.dwords == 1 else wave.read_words(role)
    if width == 32:
        items = [word.view(F4) for word in words]
    else:
        codes = unpacked(words, width, count, _first_source_bit(wave, width * count) if width * count < 32 else 0)
        items = [small_float(element, wave.processor).decode(code) for code in codes]
    items = [absolute(item) if operand.abs else item for item in items]
    return [negated(item) if operand.neg else item for item in items]


def _write_items(wave: Wave, element: str, items: list[Value]) -> None:
    """A result of less than a dword leaves the rest of it alone."""
    width, mode = shape(element)[1], wave.mode
    if width == 32:
        words = [bits(modifiers.float_result(wave, item, F4, mode.flushes_results(4), None)) for item in items]
    else:
        small = small_float(element, wave.processor)
        words = packed_words([small.encode(item, bool(mode & Mode.FP16_OVERFLOW)) for item in items], width)
    if (size := width * len(items)) < 32:
        first_bit = (wave.fields.get("op_sel", 0) >> 2 << 3) & -size  # op_sel[3] picks a half, and op_sel[3:2] a byte
        words = [words[0] << first_bit | (wave.read("vdst") & (WORD ^ (((1 << size) - 1) << first_bit)))]
    wave.write_words("vdst", words, dpp.writers(wave))


def _convert(wave: Wave, result: str, source: str, is_scaled: bool, is_stochastic: bool) -> None:
    roles = [role for role in SOURCES if role in wave.operands]
    factor = scale_factor(wave.read(roles.pop()) >> 23) if is_scaled else None
    random = wave.read(roles.pop()) if is_stochastic else None
    items = []
    # The items of two sources take turns.
    for item in (
        each for turn in zip(*(_read_items(wave, role, source) for role in roles), strict=True) for each in turn
    ):
        value = item
        if factor is not None:
            # The scale belongs to the small float: it is divided out on the way there, and multiplied back in.
            value = value.astype(F8) / factor if source in WIDE else value.astype(F8) * factor
        if random is not None:
            small = small_float(result, wave.processor)
            value, random = rounded_stochastically(value, random, small.mantissa_bits, small.bias), v_prng_b32(random)
        items.append(item if value is item else with_nan_rule(value, [item], wave.active))
    _write_items(wave, result, items if result != "f32" else [item.astype(F4) for item in items])


def _conversions(forms: str, results: tuple[str, ...], sources: tuple[str, ...]) -> None:
    for form in forms.split():
        for result in results:
            for source in sources:
                define(f"{form}_{result}_{source}", _convert, result, source, "scalef32" in form, "_sr" in form)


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
