"""The types of kernels' parameters, from the text of LLVM IR."""

import re
from collections.abc import Iterator

from hsaref.codeobject.signatures import Signature
from hsaref.codeobject.type_names import DebugType, name_of, number_type

_KERNEL = r'\bdefine\b[^@]*?\bamdgpu_kernel\b[^@]*@("[^"]*"|[-\w$.]+)\s*\('
_FIELD = r'(\w+): ("[^"]*"|[^,)]*)'
# Nodes whose class stands for their tag.
_TAGS = {"DIBasicType": "DW_TAG_base_type", "DISubroutineType": "DW_TAG_subroutine_type"}


def from_debug_metadata(ir: str) -> dict[str, Signature]:
    """From what clang prints under -g: the types as the source declares them."""
    nodes = dict(re.findall(r"^(!\d+) = (?:distinct )?(.*)", ir, re.MULTILINE))

    def fields(reference: str) -> dict[str, str]:
        return dict(re.findall(_FIELD, nodes[reference]))

    def members(reference: str) -> list[str]:
        return re.findall(r"!\d+|null", nodes.get(reference, reference))

    def look_up(reference: str) -> DebugType:
        node = fields(reference)
        is_vector = "DIFlagVector" in node.get("flags", "")
        return DebugType(
            tag=node.get("tag") or _TAGS.get(nodes[reference][1:].partition("(")[0], ""),
            name=_unquoted(node.get("name", "")) or None,
            encoding=node.get("encoding"),
            size=int(node.get("size", 0)) // 8,
            base=None if node.get("baseType", "null") == "null" else node["baseType"],
            lanes=int(fields(members(node["elements"])[0])["count"]) if is_vector else None,
        )

    signatures: dict[str, Signature] = {}
    for name, subprogram in re.findall(rf"^{_KERNEL}.* !dbg (!\d+)", ir, re.MULTILINE):
        types = members(fields(fields(subprogram)["type"])["types"])
        signatures[_unquoted(name)] = [name_of(each, look_up) for each in types[1:]]  # The first is the result's.
    return signatures


def from_definitions(ir: str) -> dict[str, Signature]:
    """From a source that is itself IR, in which only numbers and vectors have types that say what they hold."""
    text = re.sub(r'("[^"]*")|;.*', r"\1", ir)  # without its comments
    return {
        _unquoted(kernel[1]): [_number_name(each) for each in _parameters(text, kernel.end())]
        for kernel in re.finditer(_KERNEL, text)
    }


def _parameters(text: str, start: int) -> Iterator[str]:
    depth = 0
    for token in re.compile(r'"[^"]*"|[][(){}<>,]').finditer(text, start):
        if depth == 0 and token[0] in ",)":
            if parameter := text[start : token.start()].strip():
                yield parameter
            if token[0] == ")":
                return
            start = token.end()
        else:
            depth += (token[0] in "([{<") - (token[0] in ")]}>")


def _number_name(parameter: str) -> str | None:
    vector = re.match(r"<\s*(\d+)\s+x\s+(\w+)\s*>", parameter)
    name = f"{vector[2]} vector[{vector[1]}]" if vector else re.split(r"[\s%]", parameter)[0]
    # Older IR writes a pointer as `float addrspace(1)*`.
    return name if number_type(name) and "*" not in parameter else None


def _unquoted(text: str) -> str:
    """IR writes some bytes of a name as a backslash and two hexadecimal digits."""
    data = re.sub(rb"\\([0-9A-Fa-f]{2})", lambda escape: bytes([int(escape[1], 16)]), text.strip('"').encode())
    return data.decode(errors="backslashreplace")
