"""Marks the atomic loads and stores in LLVM IR, as hsaref/codeobject/atomics.py describes."""

import re

from hsaref.codeobject.atomics import COLUMNS, SECTION, Scope

_ATOMIC_ACCESS = re.compile(r"^( +(?:%\S+ = load|store) atomic .*, !dbg !)(\d+)", re.MULTILINE)
_LOCATION = re.compile(r"^!(\d+) = (?:distinct )?!DILocation\(line: (\d+)(?:, column: \d+)?(.*)", re.MULTILINE)


def with_atomics_marked(module: str) -> str | None:
    """None if the module has nothing to mark."""
    locations = {number: (int(line), rest) for number, line, rest in _LOCATION.findall(module)}
    first_free = max(map(int, re.findall(r"^!(\d+) = ", module, re.MULTILINE)), default=0) + 1
    added: list[str] = []

    def marked(access: re.Match[str]) -> str:
        if re.search(r'syncscope\("(singlethread|wavefront)', access[0]):
            return access[0]
        scope = Scope.WORKGROUP if 'syncscope("workgroup' in access[0] else Scope.AGENT
        number, (line, rest) = first_free + len(added), locations[access[2]]
        # An access that the optimiser has merged from several is on line 0, where columns are dropped.
        added.append(f"!{number} = !DILocation(line: {line or 1}, column: {COLUMNS[scope]}{rest}\n")
        return f"{access[1]}{number}"

    module = _ATOMIC_ACCESS.sub(marked, module)
    section = f'module asm ".pushsection {SECTION}"\nmodule asm ".byte 0"\nmodule asm ".popsection"\n'
    return module + section + "".join(added) if added else None
