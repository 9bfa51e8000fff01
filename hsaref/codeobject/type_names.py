"""The names of kernel parameters' types: what one means, and how a type in debug information gets one."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple


class NumberType(NamedTuple):
    """A number, or a vector of them. The kind is bool, signed, unsigned, integer (of either sign), float or bfloat."""

    kind: str
    size: int  # of one element
    lanes: int | None = None

    @property
    def is_float(self) -> bool:
        return self.kind in ("float", "bfloat")

    @property
    def dtype_name(self) -> str:
        """What numpy calls an element."""
        prefix = {"signed": "int", "integer": "int", "unsigned": "uint"}.get(self.kind, self.kind)
        return prefix if self.kind == "bool" else f"{prefix}{8 * self.size}"

    def fills(self, size: int) -> bool:
        """A vector of three may be padded to four."""
        return size == self.size * (self.lanes or 1) or (self.lanes == 3 and size == self.size * 4)


# As OpenCL's metadata and demangled C++ spell them. The first of each is the one that `name_of` gives.
_SPELLINGS = {
    ("bool", 1): "bool, i1",
    ("signed", 1): "signed char, char, int8_t",
    ("signed", 2): "short, int16_t",
    ("signed", 4): "int, int32_t",
    ("signed", 8): "long, long long, int64_t, ptrdiff_t",
    ("signed", 16): "__int128",
    ("unsigned", 1): "unsigned char, uchar, uint8_t",
    ("unsigned", 2): "unsigned short, ushort, uint16_t",
    ("unsigned", 4): "unsigned int, uint, uint32_t",
    ("unsigned", 8): "unsigned long, ulong, unsigned long long, uint64_t, size_t",
    ("unsigned", 16): "unsigned __int128",
    ("float", 2): "half, __half, _Float16, f16",
    ("float", 4): "float, f32",
    ("float", 8): "double, f64",
    ("bfloat", 2): "__bf16, std::bfloat16_t, __hip_bfloat16, hip_bfloat16, bfloat",
    # LLVM IR's integers have no sign, and the value types of old metadata call every HIP integer signed.
    ("integer", 1): "i8, u8",
    ("integer", 2): "i16, u16",
    ("integer", 4): "i32, u32",
    ("integer", 8): "i64, u64",
    ("integer", 16): "i128",
}
_NUMBERS = {name: NumberType(*number) for number, names in _SPELLINGS.items() for name in names.split(", ")}
_VECTOR_STRUCTS = {"dim3": "uint3", "__half2": "half2", "__hip_bfloat162": "bfloat2"}
_VECTORS = (r"([a-z]+)(2|3|4|8|16)", r"HIP_vector_type<(.+), (\d)[uU]?>", r"(.+) vector\[(\d\d?)\]")
_QUALIFIERS = r"\b(const|volatile|restrict|_Atomic|AS\d+)\b"


def number_type(name: str | None) -> NumberType | None:
    if name is None or name in _NUMBERS:
        return _NUMBERS.get(name or "")
    for spelling in _VECTORS:
        match = re.fullmatch(spelling, _VECTOR_STRUCTS.get(name, name))
        if match and match[1] in _NUMBERS:
            return _NUMBERS[match[1]]._replace(lanes=int(match[2]))
    return None


def pointee(name: str | None) -> str | None:
    """What a pointer or a reference is to, without qualifiers. None for any other type."""
    bare = " ".join(re.sub(_QUALIFIERS, "", name or "").split())
    return bare[:-1].strip() if bare.endswith(("*", "&")) else None


def element_type(pointer: str | None) -> NumberType | None:
    """The numbers that a pointer is to. None if it may be to anything, as C lets a `char *` be."""
    name = pointee(pointer)
    if pointee(name):
        return _NUMBERS["uint64_t"]
    return None if name == "char" else number_type(name)


class DebugType(NamedTuple):
    """One entry of a type in debug information. Tags and encodings have DWARF's names."""

    tag: str
    name: str | None
    encoding: str | None
    size: int
    base: Any  # A reference to the entry that this one is made from, or None.
    lanes: int | None  # of a vector


_ENCODINGS = {
    "DW_ATE_boolean": "bool",
    "DW_ATE_float": "float",
    **dict.fromkeys(("DW_ATE_signed", "DW_ATE_signed_char"), "signed"),
    **dict.fromkeys(("DW_ATE_unsigned", "DW_ATE_unsigned_char", "DW_ATE_UTF"), "unsigned"),
}
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
_RECORDS = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type", "DW_TAG_subroutine_type")
# A longer chain of typedefs and qualifiers is a loop, in a damaged file.
_MAX_CHAIN = 1000


def name_of(reference: Any, look_up: Callable[[Any], DebugType]) -> str | None:
    """The name of a type with its typedefs resolved. An enum counts as its integer, and an array as its element."""
    suffix = ""
    for _ in range(_MAX_CHAIN):
        if reference is None:
            return f"void{suffix}"
        entry = look_up(reference)
        if entry.tag == "DW_TAG_base_type":
            return _base_name(entry) + suffix
        if entry.tag in _RECORDS or (entry.base is None and entry.tag == "DW_TAG_enumeration_type"):
            return (entry.name or "struct") + suffix
        if entry.tag in _POINTERS:
            suffix = f"*{suffix}"
        elif entry.lanes:
            suffix = f" vector[{entry.lanes}]{suffix}"
        reference = entry.base
    return None


def _base_name(entry: DebugType) -> str:
    # The encoding tells neither a bfloat16 from a half, nor a plain char from a signed one.
    if entry.name in ("__bf16", "char"):
        return entry.name
    spellings = _SPELLINGS.get((_ENCODINGS.get(entry.encoding or "", ""), entry.size))
    return spellings.partition(",")[0] if spellings else entry.name or "struct"
