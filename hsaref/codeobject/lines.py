"""Source lines from DWARF."""

from __future__ import annotations

import bisect
import io
import itertools
import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from typing import IO, Any, NamedTuple

from elftools.dwarf.enums import DW_FORM_raw2name
from elftools.dwarf.ranges import BaseAddressEntry

from hsaref.codeobject.dwarf import open_dwarf
from hsaref.codeobject.elf import ElfFile
from hsaref.codeobject.extent import decode
from hsaref.interrupts import PromptInterrupt

Line = tuple[str, int]

# Our built-in headers, HIP's, clang's wrappers for HIP and OpenCL, and the sources of the device libraries.
_LIBRARY = re.compile(r"(^|/)(hsaref/compiler/include|include/hip|hip/amd_detail|lib/clang/[^/]+/include|ocml|ockl)/")


class _Span(NamedTuple):
    start: int
    end: int
    line: Line
    column: int = 0


def _is_library(line: Line) -> bool:
    return bool(_LIBRARY.search(line[0].replace("\\", "/")))


def _find(spans: list[_Span], address: int) -> _Span | None:
    position = bisect.bisect_right(spans, address, key=lambda span: span.start)
    return spans[position - 1] if position and address < spans[position - 1].end else None


def _check_file_tables(stream: IO[bytes], structs: Any, offset: int) -> None:
    """DWARF 5 lets a line program list entries of no bytes, and pyelftools would collect billions of them."""

    def number() -> int:
        value: int = structs.Dwarf_uleb128("").parse_stream(stream)
        return value

    stream.seek(offset)
    structs.Dwarf_initial_length("").parse_stream(stream)
    if int.from_bytes(stream.read(2), "little") < 5:
        return
    stream.seek(2 + structs.dwarf_format // 8 + 5, io.SEEK_CUR)  # To opcode_base.
    stream.seek(stream.read(1)[0] - 1, io.SEEK_CUR)
    for _ in ("folders", "files"):
        formats = [(number(), number()) for _ in range(stream.read(1)[0])]
        for _ in range(number()):
            start = stream.tell()
            for _, form in formats:
                structs.Dwarf_dw_form[DW_FORM_raw2name[form]].parse_stream(stream)
            if stream.tell() == start:
                raise ValueError("an empty entry in the line program's header")


def _at_most(limit: int, spans: Iterator[_Span]) -> list[_Span]:
    """Each takes a byte or more. Only a file whose parts all refer to the same long table has more."""
    found = list(itertools.islice(spans, limit + 1))
    if len(found) > limit:
        raise ValueError("more address ranges than bytes")
    return found


class _Unit:
    """One source file's part of the DWARF."""

    def __init__(self, dwarf: Any, unit: Any) -> None:
        self._dwarf = dwarf
        self._unit = unit
        self._root = unit.get_top_DIE()
        if program := self._root.attributes.get("DW_AT_stmt_list"):
            _check_file_tables(dwarf.debug_line_sec.stream, unit.structs, program.value)
        self._program = dwarf.line_program_for_CU(unit)

    @cached_property
    def _files(self) -> dict[int, str]:
        header = self._program.header
        working = self._root.attributes.get("DW_AT_comp_dir")
        base = decode(working.value) if working else ""
        # DWARF 5 counts from 0; before, 0 stood for the unit's own folder and file.
        first = 0 if header.version >= 5 else 1
        folders = {number: decode(name) for number, name in enumerate(header.include_directory, first)}
        files = {}
        for number, entry in enumerate(header.file_entry, first):
            folder = folders.get(entry.dir_index, "") if entry.dir_index else ""
            files[number] = posixpath.normpath(posixpath.join(base, folder, decode(entry.name)))
        return files

    def lines(self) -> Iterator[_Span]:
        previous = None
        for entry in self._program.get_entries() if self._program else ():
            state = entry.state
            if state is None:
                continue
            if previous and previous.line and state.address > previous.address:
                yield _Span(
                    previous.address, state.address, (self._files[previous.file], previous.line), previous.column
                )
            previous = None if state.end_sequence else state

    def _ranges(self, entry: Any) -> Iterator[tuple[int, int]]:
        attributes = entry.attributes
        if "DW_AT_high_pc" in attributes:
            low, high = attributes["DW_AT_low_pc"].value, attributes["DW_AT_high_pc"]
            yield low, high.value if high.form.startswith("DW_FORM_addr") else low + high.value
        elif "DW_AT_ranges" in attributes:
            unit_start = self._root.attributes.get("DW_AT_low_pc")
            base = unit_start.value if unit_start else 0
            ranges = self._dwarf.range_lists().get_range_list_at_offset(attributes["DW_AT_ranges"].value, self._unit)
            for each in ranges:
                if isinstance(each, BaseAddressEntry):
                    base = each.base_address
                else:
                    shift = 0 if each.is_absolute else base
                    yield each.begin_offset + shift, each.end_offset + shift

    def library_calls(self) -> Iterator[_Span]:
        """The code of each call from the user's source that was inlined, outer calls first."""
        for entry in self._unit.iter_DIEs():
            if entry.tag == "DW_TAG_inlined_subroutine" and "DW_AT_call_line" in entry.attributes:
                file = self._files[entry.attributes["DW_AT_call_file"].value]
                line = file, entry.attributes["DW_AT_call_line"].value
                if line[1] and not _is_library(line):
                    yield from (_Span(start, end, line) for start, end in self._ranges(entry))


def _with_callers(spans: list[_Span], calls: Iterator[_Span], limit: int) -> list[_Span]:
    """`spans`, with each library line replaced by the innermost line of the user's that it was inlined into."""
    library = [position for position, span in enumerate(spans) if _is_library(span.line)]
    if not library:
        return spans
    starts = [spans[position].start for position in library]
    callers: list[Line | None] = [None] * len(library)
    for call in _at_most(limit, calls):
        first, last = bisect.bisect_left(starts, call.start), bisect.bisect_left(starts, call.end)
        callers[first:last] = [call.line] * (last - first)
    for position, caller in zip(library, callers, strict=True):
        if caller:
            spans[position] = spans[position]._replace(line=caller)
    return spans


def _read(file: ElfFile) -> list[_Span]:
    dwarf, size = open_dwarf(file)
    units = [_Unit(dwarf, unit) for unit in dwarf.iter_CUs()]
    spans = sorted(_at_most(size, (span for unit in units for span in unit.lines())))
    return _with_callers(spans, (call for unit in units for call in unit.library_calls()), size)


class LineTable:
    def __init__(self, file: ElfFile) -> None:
        with PromptInterrupt():
            try:
                self._spans = _read(file)
            except Exception:
                # pyelftools raises errors of every kind on damaged DWARF. Lines only adorn other reports, such
                # as a kernel's fault, and those must still be made.
                self._spans = []

    def line_at(self, address: int) -> Line | None:
        return span.line if (span := _find(self._spans, address)) else None

    def column_at(self, address: int) -> int:
        return span.column if (span := _find(self._spans, address)) else 0

    def addresses_of(self, file: str, line: int) -> list[int]:
        ending = "/" + posixpath.normpath(file.replace("\\", "/")).lstrip("/")
        addresses = []
        end = None
        for span in self._spans:
            if span.line[1] == line and ("/" + span.line[0].replace("\\", "/")).endswith(ending):
                if span.start != end:
                    addresses.append(span.start)
                end = span.end
        return addresses
