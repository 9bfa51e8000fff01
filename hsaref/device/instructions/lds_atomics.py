"""DS instructions that update LDS in one step."""

from functools import partial

import numpy as np

from hsaref.device.instructions import atomic_operations, lds, transfer
from hsaref.device.instructions.operands import sgpr_reader, vector_slot, vgpr_reader
from hsaref.device.instructions.table import Site, Step, binder, define
from hsaref.device.waves import access, atomics
from hsaref.device.waves.access import Use
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.lanes import LANE, UNSIGNED, Vector, signed
from hsaref.device.waves.registers import M0


def _atomic(name: str, site: Site) -> Step:
    sources = [site.operands[role] for role in ("data0", "data1") if role in site.operands]
    return transfer.atomic(site, lds.locator(site), name, sources, site.operands.get("vdst"))


def _exchange2(size: int, unit: int, site: Site) -> Step:
    swap = atomic_operations.operation("swap_x2" if size == 8 else "swap", site)
    locators, slot = lds.two_locators(site, unit), vector_slot(site.operands["vdst"])
    readers = [vgpr_reader(vector_slot(site.operands[role]), UNSIGNED[size]) for role in ("data0", "data1")]

    def step(batch: Batch) -> None:
        # Both are located first, since an instruction that overruns is started again.
        located = [locate(batch, size, Use.ATOMIC) for locate in locators]
        found = [
            atomics.update(batch, spans, swap.combine, [read(batch)], returning=True)
            for spans, read in zip(located, readers, strict=False)
        ]
        transfer.write_whole(batch, slot, found[0])
        transfer.write_whole(batch, slot + size // 4, found[-1])

    return step


def _from_second_cell(name: str, site: Site) -> Step:
    """The operand is another cell. Its distance, in dwords, is in the offset or in the address's top bits."""
    lds.refuse_gds(site)
    operation, offset = atomic_operations.operation(name, site, in_lds=True), site.fields["offset"]
    read, size = vgpr_reader(vector_slot(site.operands["addr"]), np.dtype("i4")), operation.dtype.itemsize

    def step(batch: Batch) -> None:
        address, distance = read(batch), signed(offset, 15)
        if offset >> 15:
            address, distance = address & 0x1_FFFF, address >> 17
        other = lds.locate_lanes(batch, address + 4 * distance, batch.active, size, Use.READ)
        operand = access.load(batch, other, size).view(operation.dtype)
        spans = lds.locate_lanes(batch, address, batch.active, size, Use.ATOMIC)
        atomics.update(batch, spans, operation.combine, [operand], returning=False)

    return step


@binder("ds_append", "ds_consume")
def _count_lanes(site: Site) -> Step:
    """Each wave moves a counter by the number of its active lanes, and all of them get the old value."""
    lds.refuse_gds(site)
    combine = np.add if site.instruction.name == "ds_append" else np.subtract
    m0, offset, slot = sgpr_reader(M0), site.fields["offset"], vector_slot(site.operands["vdst"])

    def step(batch: Batch) -> None:
        counts = batch.active.sum(axis=1, keepdims=True, dtype=np.uint32)
        address = np.asarray((m0(batch) & 0xFFFF) + offset)
        spans = lds.locate_lanes(batch, address, (LANE == 0) & (counts != 0), 4, Use.ATOMIC)
        found: Vector = atomics.update(batch, spans, combine, [counts], returning=True)
        batch.v[slot] = found[:, :1]
        batch.polled = True

    return step


# From the name of a DS instruction, where `{}` stands for nothing, `_rtn` or `_src2`, to that of its operation.
_NAMES = {"pk_add{}_f16": "pk_add_f16", "pk_add{}_bf16": "pk_add_bf16"}
_NAMES |= {"wrap{}_b32": "wrap", "condxchg32{}_b64": "condxchg_x2"}
for _size, _suffix in ((4, ""), (8, "_x2")):
    _bits = 8 * _size
    _NAMES |= {f"{name}{{}}_u{_bits}": name + _suffix for name in ("add", "sub", "rsub", "inc", "dec")}
    _NAMES |= {f"{name}{{}}_b{_bits}": name + _suffix for name in ("and", "or", "xor", "mskor", "cmpst")}
    _NAMES |= {f"{name}{{}}_i{_bits}": f"s{name}{_suffix}" for name in ("min", "max")}
    _NAMES |= {f"{name}{{}}_u{_bits}": f"u{name}{_suffix}" for name in ("min", "max")}
    _NAMES |= {f"{name}{{}}_f{_bits}": f"{name}_f{_bits}" for name in ("add", "min", "max", "cmpst")}
    define(f"ds_wrxchg_rtn_b{_bits}", partial(_atomic, "swap" + _suffix))
    define(f"ds_write_src2_b{_bits}", partial(_from_second_cell, "swap" + _suffix))
    define(f"ds_wrxchg2_rtn_b{_bits}", partial(_exchange2, _size, _size))
    define(f"ds_wrxchg2st64_rtn_b{_bits}", partial(_exchange2, _size, 64 * _size))
# Not every form exists for each of these; the decoder knows which do.
for _name, _operation in _NAMES.items():
    define("ds_" + _name.format(""), partial(_atomic, _operation))
    define("ds_" + _name.format("_rtn"), partial(_atomic, _operation))
    define("ds_" + _name.format("_src2"), partial(_from_second_cell, _operation))
