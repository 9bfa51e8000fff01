"""Opening a code object's DWARF, and reading the types of functions' parameters from it."""

from __future__ import annotations

import io
from typing import Any

from elftools.dwarf.enums import ENUM_DW_ATE
from elftools.elf.elffile import ELFFile

from hsaref.abi import elf
from hsaref.codeobject.elf import ElfFile
from hsaref.codeobject.extent import decode
from hsaref.codeobject.type_names import DebugType, name_of
from hsaref.interrupts import PromptInterrupt

MAX_DWARF_GROWTH = 50  # Compressed sections may unpack to this many times the size of the file.

_ENCODINGS = {number: name for name, number in ENUM_DW_ATE.items()}


def open_dwarf(file: ElfFile) -> tuple[Any, int]:
    """pyelftools' reader, and the size of what it reads. Both raise errors of every kind on damaged DWARF."""
    parsed = ELFFile(io.BytesIO(_relocated(file)))
    size = sum(section.data_size for section in parsed.iter_sections() if section.name.startswith((".debug", ".eh_")))
    if size > MAX_DWARF_GROWTH * len(file.extent) or any(each.name.startswith(".zdebug") for each in file.sections):
        raise ValueError("the DWARF may unpack to too much")
    return parsed.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False), size


def _relocated(file: ElfFile) -> bytearray:
    """The file with the relocations of its DWARF applied, which pyelftools cannot do for AMDGPU."""
    data = bytearray(file.extent.data)
    for table in file.sections_of_type(elf.SHT_RELA) if file.type == elf.ET_REL else ():
        section = file.sections[table.info]
        if section.name.startswith(".debug_") and not section.flags & elf.SHF_COMPRESSED:
            for offset, kind, symbol, addend in file.relocations(table):
                size = elf.DYNAMIC_RELOCATION_SIZES.get(kind, 0)
                if symbol and size and offset + size <= section.size:
                    start = section.offset + offset
                    data[start : start + size] = (symbol.address + addend).to_bytes(size, "little")
    return data


def function_signatures(file: ElfFile) -> dict[str, list[str | None]]:
    """By symbol. Damaged DWARF gives none, so that its kernels still run with values that have types of their own."""
    with PromptInterrupt():
        try:
            return _signatures(open_dwarf(file)[0])
        except Exception:
            return {}


def _signatures(dwarf: Any) -> dict[str, list[str | None]]:
    signatures = {}
    for entry in (entry for unit in dwarf.iter_CUs() for entry in unit.iter_DIEs()):
        # Another source file's static function may have a kernel's name, but is not external.
        if entry.tag == "DW_TAG_subprogram" and _value(entry, "external") and not _value(entry, "declaration"):
            symbol = _value(entry, "linkage_name") or _value(entry, "name") or b""
            parameters = [child for child in entry.iter_children() if child.tag == "DW_TAG_formal_parameter"]
            signatures[decode(symbol)] = [name_of(_type_of(each), _describe) for each in parameters]
    return signatures


def _value(entry: Any, name: str) -> Any:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    return attribute.value if attribute else None


def _type_of(entry: Any) -> Any:
    return entry.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in entry.attributes else None


def _describe(entry: Any) -> DebugType:
    return DebugType(
        tag=entry.tag,
        name=decode(_value(entry, "name") or b"") or None,
        encoding=_ENCODINGS.get(_value(entry, "encoding")),
        size=_value(entry, "byte_size") or 0,
        base=_type_of(entry),
        lanes=_value(next(entry.iter_children()), "count") if _value(entry, "GNU_vector") else None,
    )
