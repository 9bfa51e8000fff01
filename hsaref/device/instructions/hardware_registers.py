"""s_getreg and s_setreg."""

from collections.abc import Callable

import numpy as np

from hsaref.device.gpu import WAVES_PER_COMPUTE_UNIT
from hsaref.device.instructions.indexing import set_mode
from hsaref.device.instructions.operands import scalar_reader, sgpr_reader, sgpr_writer
from hsaref.device.instructions.table import Site, Step, binder
from hsaref.device.memory import LDS_APERTURE, SCRATCH_APERTURE
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.fault import unsupported
from hsaref.device.waves.lanes import WORD, Scalar, collapsed, scalar
from hsaref.device.waves.registers import PRIORITY, SCC, VCC
from hsaref.isa.immediates import hardware_field

_MODE, _STATUS, _TRAPSTS, _HW_ID, _IB_STS, _SH_MEM_BASES, _XCC_ID = 1, 2, 3, 4, 7, 15, 20
_TRAP_ENABLES = 0x3FF << 11  # in MODE
_EXCEPTION_FLAGS = 0x1FF  # in TRAPSTS
_SIMDS, _UNITS_PER_ENGINE, _ENGINES_PER_XCC = 4, 16, 4


def _status(batch: Batch) -> Scalar:
    trap_enabled, valid = 1 << 6, 1 << 16
    execz, vccz = batch.exec == 0, sgpr_reader(VCC, 2)(batch) == 0
    in_group = batch.residents.waves_per_group > 1
    return batch.s[SCC] | batch.s[PRIORITY] << 3 | trap_enabled | execz << 9 | vccz << 10 | in_group << 11 | valid


def _placement(batch: Batch) -> tuple[Scalar, Scalar]:
    """Each wave's compute unit, and its slot there. Workgroups are dealt out to the units in turn."""
    residents = batch.residents
    group, wave = np.divmod(batch.waves[:, np.newaxis], residents.waves_per_group)
    turn, unit = np.divmod(residents.first_group + group, residents.gpu.target.processor.compute_units)
    return scalar(unit), scalar((turn * residents.waves_per_group + wave) % WAVES_PER_COMPUTE_UNIT)


def _hw_id(batch: Batch) -> Scalar:
    unit, slot = _placement(batch)
    engine = unit // _UNITS_PER_ENGINE
    if batch.residents.gpu.target.processor.architected_flat_scratch:
        engine = engine % _ENGINES_PER_XCC
    return slot // _SIMDS | slot % _SIMDS << 4 | unit % _UNITS_PER_ENGINE << 8 | engine << 13


_REGISTERS: dict[int, Callable[[Batch], Scalar]] = {
    _MODE: lambda batch: batch.mode & WORD,
    _STATUS: _status,
    _TRAPSTS: lambda batch: 0,
    _HW_ID: _hw_id,
    _IB_STS: lambda batch: 0,  # no access is ever in flight
    _SH_MEM_BASES: lambda batch: LDS_APERTURE >> 48 << 16 | SCRATCH_APERTURE >> 48,
    _XCC_ID: lambda batch: _placement(batch)[0] // (_UNITS_PER_ENGINE * _ENGINES_PER_XCC),
}


def _field(site: Site) -> tuple[int, int, int]:
    """The register's number, and the field's shift and mask."""
    number, shift, size = hardware_field(site.fields["simm16"])
    return number, shift, (1 << size) - 1 << shift & WORD


@binder()
def s_getreg_b32(site: Site) -> Step:
    number, shift, mask = _field(site)
    if number not in _REGISTERS or (number == _XCC_ID and not site.processor.architected_flat_scratch):
        raise unsupported(f"hardware register {number}, which is for trap handlers and profilers")
    if number == _TRAPSTS and mask & _EXCEPTION_FLAGS:
        raise unsupported("the floating-point exception flags in TRAPSTS")
    read, write = _REGISTERS[number], sgpr_writer(site.operands["sdst"].index)
    return lambda batch: write(batch, collapsed((read(batch) & mask) >> shift))


@binder("s_setreg_b32", "s_setreg_imm32_b32", ends_block=True)
def _setreg(site: Site) -> Step | None:
    number, shift, mask = _field(site)
    if number != _MODE:
        return None  # the others are read-only outside a trap handler, but for flags that we never let be read
    read = scalar_reader(site.operands.get("src0") or site.operands["sdst"])

    def step(batch: Batch) -> None:
        value = read(batch) << shift & mask
        if np.count_nonzero(value & _TRAP_ENABLES):
            raise unsupported("traps on floating-point exceptions, or after each instruction")
        set_mode(batch, batch.mode & ~mask | value)

    return step
