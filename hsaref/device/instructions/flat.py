"""FLAT, GLOBAL and SCRATCH instructions."""

from functools import partial

from hsaref.device.instructions import atomic_operations, lds, transfer
from hsaref.device.instructions.operands import linear_reader, no_addresses, scalar_reader, then
from hsaref.device.instructions.table import Site, Step, define
from hsaref.device.instructions.transfer import Data, Locator, Piece
from hsaref.device.waves import access, routes
from hsaref.device.waves.access import Use
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.lanes import signed
from hsaref.isa import Encoding

_SEGMENTS = {
    Encoding.FLAT: access.locate_flat,
    Encoding.GLOBAL: access.locate_global,
    Encoding.SCRATCH: access.locate_scratch,
}


def locator(site: Site) -> Locator:
    """The address is the sum of a vector part, a scalar part and an offset. Either part may be absent."""
    encoding, offset = site.instruction.encoding, site.fields["offset"]
    segment, is_private = _SEGMENTS[encoding], encoding is Encoding.SCRATCH
    addr, saddr = site.operands.get("addr"), site.operands.get("saddr")
    dtype = "i4" if is_private else "u4" if saddr else "i8"
    vector_part = linear_reader(addr, dtype) if addr else no_addresses
    scalar_part = scalar_reader(saddr) if saddr else None
    if scalar_part and is_private:
        scalar_part = then(scalar_part, partial(signed, width=32))

    def locate(batch: Batch, size: int, use: Use) -> routes.Spans:
        start = scalar_part(batch) + offset if scalar_part else offset
        return routes.locate(segment, batch, vector_part(batch), start, size, use)

    return locate


def _load(data: Data, site: Site) -> Step:
    locate = locator(site)
    if site.fields["lds"]:
        return lds.fill_from_memory(site, lambda batch, size, use: [Piece(0, size, locate(batch, size, use))], data)
    return transfer.load(site, locate, data, site.operands["vdst"])


def _store(data: Data, site: Site) -> Step:
    return transfer.store(site, locator(site), data, site.operands["data"])


def _atomic(name: str, site: Site) -> Step:
    return transfer.atomic(site, locator(site), name, [site.operands["data"]], site.operands.get("vdst"))


for _segment in ("flat", "global", "scratch"):
    for _name, _data in transfer.LOADS.items():
        define(f"{_segment}_load_{_name}", partial(_load, _data))
    for _name, _data in transfer.STORES.items():
        define(f"{_segment}_store_{_name}", partial(_store, _data))
for _segment in ("flat", "global"):
    for _name in atomic_operations.NAMES:
        define(f"{_segment}_atomic_{_name}", partial(_atomic, _name))
for _segment in ("global", "scratch"):
    for _name in ("ubyte", "sbyte", "ushort", "sshort", "dword", "dwordx3", "dwordx4"):
        define(f"{_segment}_load_lds_{_name}", partial(_load, transfer.LOADS[_name]))
