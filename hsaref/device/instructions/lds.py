"""DS instructions that read and write the workgroup's LDS."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from hsaref.device.instructions import transfer
from hsaref.device.instructions.modifiers import WORD_0, WORD_1
from hsaref.device.instructions.operands import linear_reader, sgpr_reader, vector_slot
from hsaref.device.instructions.table import Site, Step, binder, define
from hsaref.device.instructions.transfer import Data, Locator, Piece
from hsaref.device.waves import access, routes
from hsaref.device.waves.access import READ, Use
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.fault import unsupported
from hsaref.device.waves.lanes import LANE, UNSIGNED, Vector, collapsed, expand
from hsaref.device.waves.patterns import Pattern
from hsaref.device.waves.registers import M0
from hsaref.device.waves.spans import AnySpan


def refuse_gds(site: Site) -> None:
    if site.fields.get("gds"):
        raise unsupported("GDS, of which an HSA dispatch is given none")


def locate_lanes(batch: Batch, addresses: Vector, flags: Vector, size: int, use: Use) -> Sequence[AnySpan]:
    """For addresses that are worked out anew each time, in the lanes that `flags` marks."""
    if not np.count_nonzero(flags):
        return ()
    lanes = batch.active_lanes if flags is batch.active else batch.lanes_where(flags)
    return access.locate_lds(batch, Pattern.of(batch.pick(addresses, lanes), lanes), 0, size, use)


def locator(site: Site, offset: int | None = None, exactly: bool = False) -> Locator:
    refuse_gds(site)
    # Signed, because compilers fold constants into the offset even where that leaves the register below 0.
    addresses = linear_reader(site.operands["addr"], "i4")
    offset = site.fields["offset"] if offset is None else offset

    def locate(batch: Batch, size: int, use: Use) -> Sequence[AnySpan]:
        return routes.locate(access.locate_lds, batch, addresses(batch), offset, size, use, exactly)

    return locate


def two_locators(site: Site, unit: int) -> list[Locator]:
    """For the forms with two offsets. Where these are equal, there is just one access."""
    return [locator(site, offset * unit) for offset in dict.fromkeys((site.fields["offset0"], site.fields["offset1"]))]


def row_locator(site: Site, stride: int) -> Locator:
    """The lanes lie `stride` bytes apart, from M0 plus the instruction's offset on."""
    refuse_gds(site)
    m0, lds_size, is_ds = sgpr_reader(M0), site.processor.lds_size, site.instruction.name.startswith("ds_")
    mask = 0xFFFF if is_ds else (1 << (lds_size - 1).bit_length()) - 4
    row = LANE.astype(np.int64) * stride + site.fields["offset"]

    def locate(batch: Batch, size: int, use: Use) -> Sequence[AnySpan]:
        start, flags = collapsed(m0(batch) & mask), batch.active
        # Compilers switch a load to LDS off by aiming it at the very end or beyond, where hardware drops it.
        if not is_ds and np.count_nonzero(is_off := start >= lds_size - 4):
            flags = flags & np.where(is_off, start + row + size <= batch.residents.lds_size, True)
        return locate_lanes(batch, start + row, flags, size, use)

    return locate


def fill_from_memory(site: Site, pieces: Callable[[Batch, int, Use], list[Piece]], data: Data) -> Step:
    """A load straight to LDS. Each lane has room for one dword, or for four."""
    locate_row = row_locator(site, 4 if data.size <= 4 else 16)

    def step(batch: Batch) -> None:
        source = pieces(batch, data.size, Use.READ)
        row = locate_row(batch, max(data.size, 4), Use.WRITE)
        for start, size, spans in source:
            if size < 4:
                access.store(batch, row, transfer.load_extended(batch, spans, data))
                continue
            each = access.piece_size([*spans, *row], size)
            for at in range(0, size, each):
                access.store(batch, row, access.load(batch, spans, each, at), start + at)

    return step


def _read(data: Data, site: Site) -> Step:
    return transfer.load(site, locator(site), data, site.operands["vdst"])


def _write(data: Data, site: Site) -> Step:
    return transfer.store(site, locator(site), data, site.operands["data0"])


def _read2(size: int, unit: int, site: Site) -> Step:
    first, second = (locator(site, site.fields[field] * unit) for field in ("offset0", "offset1"))
    slot = vector_slot(site.operands["vdst"])

    def step(batch: Batch) -> None:
        # Both are located first, since the destination may be the address register.
        low, high = first(batch, size, READ), second(batch, size, READ)
        transfer.load_dwords(batch, low, size, slot)
        transfer.load_dwords(batch, high, size, slot + size // 4)

    return step


def _write2(size: int, unit: int, site: Site) -> Step:
    stores = [
        transfer.store(site, locate, Data(size), site.operands[f"data{place}"])
        for place, locate in enumerate(two_locators(site, unit))
    ]

    def step(batch: Batch) -> None:
        for store in stores:
            store(batch)

    return step


@binder()
def ds_read_addtid_b32(site: Site) -> Step:
    return transfer.load(site, row_locator(site, 4), Data(4), site.operands["vdst"])


@binder()
def ds_write_addtid_b32(site: Site) -> Step:
    return transfer.store(site, row_locator(site, 4), Data(4), site.operands["data0"])


def _joined(fields: list[Vector], width: int) -> Vector:
    dtype = np.uint8 if len(fields) * width <= 8 else np.uint32
    return sum(field.astype(dtype) << width * place for place, field in enumerate(fields))


def _transposed(raw: Vector, width: int) -> Vector:
    """What each 16 lanes read, laid end to end, is a matrix with 16 columns. Each lane gets one of the columns."""
    if width % 8 == 0:
        elements = raw.view(UNSIGNED[width // 8])
        return elements.reshape(-1, elements.shape[-1], 16).swapaxes(1, 2).copy()
    # The least run of whole bytes that holds whole elements.
    count, size = (2, 1) if width == 4 else (4, 3)
    run_bytes = raw.view(np.uint8).reshape(-1, size)
    runs = _joined([run_bytes[:, place] for place in range(size)], 8)
    elements = np.stack([(runs >> width * place).astype(np.uint8) for place in range(count)], axis=-1)
    columns = (elements & (1 << width) - 1).reshape(-1, 16, 16).swapaxes(1, 2).reshape(-1, count)
    runs = _joined([columns[:, place] for place in range(count)], width)
    return np.stack([(runs >> 8 * place).astype(np.uint8) for place in range(size)], axis=-1).reshape(-1)


@binder("ds_read_b64_tr_b4", "ds_read_b96_tr_b6", "ds_read_b64_tr_b8", "ds_read_b64_tr_b16")
def _read_transposed(site: Site) -> Step:
    locate, vdst = locator(site, exactly=True), site.operands["vdst"]
    slot, size, width = vector_slot(vdst), 4 * vdst.dwords, int(site.instruction.name.rpartition("_b")[2])

    def step(batch: Batch) -> None:
        spans = locate(batch, size, Use.READ)
        each = access.piece_size(spans, size)
        parts = [expand(access.load(batch, spans, each, at), batch.shape) for at in range(0, size, each)]
        dwords = _transposed(np.stack(parts, axis=-1), width).view(np.uint32).reshape(*batch.shape, -1)
        for place in range(vdst.dwords):
            batch.v[slot + place] = dwords[..., place].copy()

    return step


_WHOLE = {"b32": Data(4), "b64": Data(8), "b96": Data(12), "b128": Data(16)}
_READS = _WHOLE | {"u8": Data(1), "i8": Data(1, True), "u16": Data(2), "i16": Data(2, True)}
_READS |= {
    name + suffix: _READS[name]._replace(half=half)
    for name in ("u8", "i8", "u16")
    for suffix, half in (("_d16", WORD_0), ("_d16_hi", WORD_1))
}
_WRITES = _WHOLE | {
    "b8": Data(1),
    "b16": Data(2),
    "b8_d16_hi": Data(1, half=WORD_1),
    "b16_d16_hi": Data(2, half=WORD_1),
}
for _name, _data in _READS.items():
    define(f"ds_read_{_name}", partial(_read, _data))
for _name, _data in _WRITES.items():
    define(f"ds_write_{_name}", partial(_write, _data))

for _size in (4, 8):
    for _stride, _infix in ((1, ""), (64, "st64")):
        define(f"ds_read2{_infix}_b{8 * _size}", partial(_read2, _size, _size * _stride))
        define(f"ds_write2{_infix}_b{8 * _size}", partial(_write2, _size, _size * _stride))
