"""MUBUF instructions that move plain bytes through a buffer resource."""

from functools import partial

import numpy as np

from hsaref.device.instructions import atomic_operations, lds, transfer
from hsaref.device.instructions.buffer_addressing import Addressing
from hsaref.device.instructions.operands import vector_slot
from hsaref.device.instructions.table import Site, Step, binder, define
from hsaref.device.instructions.transfer import Data
from hsaref.device.waves import access
from hsaref.device.waves.access import Use
from hsaref.device.waves.batch import Batch


def with_status(site: Site, load: Step) -> Step:
    """With tfe, one more register tells whether the memory was resident, which it always is."""
    if not site.fields["tfe"]:
        return load
    vdata = site.operands["vdata"]
    slot, success = vector_slot(vdata) + vdata.dwords - 1, np.array(0, np.uint32)

    def step(batch: Batch) -> None:
        load(batch)
        batch.v[slot] = success

    return step


def _load(data: Data, site: Site) -> Step:
    addressing = Addressing(site)
    if site.fields["lds"]:
        return lds.fill_from_memory(site, addressing.pieces, data)
    if data.size <= 4:
        return with_status(site, transfer.load(site, addressing.locate, data, site.operands["vdata"]))
    slot, is_coherent = vector_slot(site.operands["vdata"]), transfer.is_coherent(site)

    def step(batch: Batch) -> None:
        batch.polled |= is_coherent
        for at, size, spans in addressing.pieces(batch, data.size, Use.READ):
            transfer.load_dwords(batch, spans, size, slot + at // 4)

    return with_status(site, step)


def _store(data: Data, site: Site) -> Step:
    addressing = Addressing(site)
    if data.size <= 4:
        return transfer.store(site, addressing.locate, data, site.operands["vdata"])
    slot = vector_slot(site.operands["vdata"])

    def step(batch: Batch) -> None:
        for at, size, spans in addressing.pieces(batch, data.size, Use.WRITE):
            transfer.store_dwords(batch, spans, size, slot + at // 4)

    return step


def _atomic(name: str, site: Site) -> Step:
    vdata = site.operands["vdata"]
    return transfer.atomic(site, Addressing(site).locate, name, [vdata], vdata if site.fields["glc"] else None)


@binder()
def buffer_store_lds_dword(site: Site) -> Step:
    addressing, locate_row = Addressing(site), lds.row_locator(site, 4)

    def step(batch: Batch) -> None:
        value = access.load(batch, locate_row(batch, 4, Use.READ), 4)
        access.store(batch, addressing.locate(batch, 4, Use.WRITE), value)

    return step


for _name, _data in transfer.LOADS.items():
    define(f"buffer_load_{_name}", partial(_load, _data))
for _name, _data in transfer.STORES.items():
    define(f"buffer_store_{_name}", partial(_store, _data))
for _name in atomic_operations.NAMES:
    define(f"buffer_atomic_{_name}", partial(_atomic, _name))
