"""How hsaref.compile marks atomic loads and stores in a code object, for the race checks.

In LDS, and before gfx942 in global memory too, those are the same instructions as plain ones. Of all that LLVM can
attach to an access, only its source location is sure to reach the machine code. So the mark is a column in the DWARF
line table that no source has.
"""

import enum


class Scope(enum.IntEnum):
    """The waves among which an access is atomic."""

    NONE = 0
    WORKGROUP = 1
    AGENT = 2


COLUMNS = {Scope.WORKGROUP: 0xFFFE, Scope.AGENT: 0xFFFF}
# A section of this name says that there are marks, and in which version of the format.
SECTION = ".hsaref.atomics.v1"


def scope_of(column: int) -> Scope:
    return next((scope for scope, mark in COLUMNS.items() if mark == column), Scope.NONE)
