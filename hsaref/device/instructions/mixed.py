"""Mixed precision: an f32 multiply-add whose sources and result may each be an f16."""

import numpy as np

from hsaref.device.instructions import directed, modifiers
from hsaref.device.instructions.compose import compose
from hsaref.device.instructions.floating import v_mad_f32
from hsaref.device.instructions.fma import fma
from hsaref.device.instructions.formats import widened
from hsaref.device.instructions.modifiers import UNUSED_PRESERVE, WORD_0, WORD_1, Change
from hsaref.device.instructions.operands import Reader, before, vector_slot, vgpr_reader, vgpr_writer
from hsaref.device.instructions.packed import half_reader
from hsaref.device.instructions.table import Site, Step, binder
from hsaref.device.instructions.vector import SOURCES, changed_reader
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.lanes import Vector

_HALF, _SINGLE = np.dtype("f2"), np.dtype("f4")


def _source(site: Site, position: int, is_fused: bool) -> Reader:
    """op_sel_hi says that a source is an f16, and op_sel which one. neg_hi stands for abs."""
    role = SOURCES[position]
    is_half, high, negates, absolute = (
        site.fields[name] >> position & 1 for name in ("op_sel_hi", "op_sel", "neg_lo", "neg_hi")
    )
    changes: list[Change] = [modifiers.absolute] if absolute else []
    if negates:
        changes.append(modifiers.negated)
    if site.mode.flushes_inputs(2 if is_half else 4) or not (is_half or is_fused):
        changes.append(modifiers.flushed)
    if is_half:
        return half_reader(site, role, high, _HALF, [*changes, widened])
    return changed_reader(site.operands[role], _SINGLE, changes)


@binder(*(f"v_{kind}_{form}" for kind in ("mad", "fma") for form in ("mix_f32", "mixlo_f16", "mixhi_f16")))
def _mix(site: Site) -> Step:
    name, mode, rounding = site.instruction.name, site.mode, site.mode.rounding(4)
    is_fused, slot = "fma" in name, vector_slot(site.operands["vdst"])
    flushes = mode.flushes_results(4) or not is_fused
    has_exact_product = site.fields["op_sel_hi"] & 3 == 3  # that of two f16s fits a float32
    read_old, write_word = vgpr_reader(slot), vgpr_writer(slot, _SINGLE)

    def multiply_add(a: Vector, b: Vector, c: Vector) -> Vector:
        if is_fused and not rounding:
            return a * b + c if has_exact_product else fma(a, b, c)
        wide = directed.fma(rounding, a, b, c) if is_fused else v_mad_f32(a, b, c, mode)
        return directed.narrow(rounding, wide, _SINGLE)

    def write_half(batch: Batch, value: Vector) -> None:
        word = WORD_1 if "mixhi" in name else WORD_0
        batch.v[slot] = modifiers.insert(value, word, UNUSED_PRESERVE, lambda: read_old(batch))

    changes = modifiers.float_result_changes(site, _SINGLE, flushes)
    if name.endswith("f16"):
        changes += modifiers.float_result_changes(site, _HALF, mode.flushes_results(2))
    write = write_half if name.endswith("f16") else write_word
    if changes:
        write = before(modifiers.chain(changes), write)
    return compose(multiply_add, [_source(site, position, is_fused) for position in range(3)], [write])
