"""Loading conda-forge's ROCr into a process that already has the system's older libstdc++.

A numpy wheel loads the system's, and a process has room for only one. GCC 14 makes every C++ library import
__cxa_call_terminate, which is called only on the way to abort(). Where that is all that the older one lacks, a copy of
ROCr in memory can import std::terminate instead.
"""

from __future__ import annotations

import ctypes
import io
import os
import struct
from pathlib import Path

from elftools.elf.elffile import ELFFile

from hsaref.rocr.memfd import memory_file

MISSING_VERSION = "CXXABI_1.3.15"
_NEW, _OLD = "__cxa_call_terminate", "_ZSt9terminatev"
_INIT_STREAMS = "_ZNSt8ios_base4InitC1Ev"
_UNVERSIONED = 1
_VERNAUX_FLAGS, _VER_FLG_WEAK = 4, 2


def load_relinked(path: str) -> ctypes.CDLL:
    """Raises OSError if the library needs more of the newer libstdc++ than that."""
    data = bytearray(Path(path).read_bytes())
    elf = ELFFile(io.BytesIO(bytes(data)))
    sections = {section.name: section for section in elf.iter_sections()}

    for index, symbol in enumerate(sections[".dynsym"].iter_symbols()):  # type: ignore[attr-defined]
        if symbol.name == _NEW:
            struct.pack_into(f"{len(_NEW)}s", data, sections[".dynstr"]["sh_offset"] + symbol["st_name"], _OLD.encode())
            struct.pack_into("H", data, sections[".gnu.version"]["sh_offset"] + 2 * index, _UNVERSIONED)

    needed_at = sections[".gnu.version_r"]["sh_offset"]
    for needed, versions in sections[".gnu.version_r"].iter_versions():  # type: ignore[attr-defined]
        version_at = needed_at + needed["vn_aux"]
        for version in versions:
            if version.name == MISSING_VERSION:
                struct.pack_into("H", data, version_at + _VERNAUX_FLAGS, _VER_FLG_WEAK)
            version_at += version["vna_next"]
        needed_at += needed["vn_next"]

    # The copy has no folder in which to find its neighbours.
    for tag in sections[".dynamic"].iter_tags("DT_NEEDED"):  # type: ignore[attr-defined]
        neighbour = Path(path).with_name(tag.needed)
        try:
            ctypes.CDLL(tag.needed, mode=os.RTLD_NOLOAD)
        except OSError:
            ctypes.CDLL(str(neighbour) if neighbour.exists() else tag.needed)

    # From GCC 13, libstdc++ sets up std::cerr itself. An older one waits for a std::ios_base::Init, or crashes.
    ctypes.CDLL("libstdc++.so.6")[_INIT_STREAMS](ctypes.create_string_buffer(1))

    # It stays open, as the loader knows the copy by this descriptor's path.
    descriptor = memory_file(Path(path).name)
    os.write(descriptor, data)
    return ctypes.CDLL(f"/proc/self/fd/{descriptor}")
