"""What a kernel did wrong, as a record and as a message."""

from __future__ import annotations

from typing import NamedTuple

import attrs

from hsaref.abi.status import Status
from hsaref.errors import KernelFault
from hsaref.text import printable

# What ROCr reports when hardware stops a wave for the same reason. Hardware lets the other kinds pass.
_STATUS = {
    "out-of-bounds": Status.ERROR_MEMORY_FAULT,
    "use-after-free": Status.ERROR_MEMORY_FAULT,
    "read-only": Status.ERROR_MEMORY_FAULT,
    "no-access": Status.ERROR_MEMORY_FAULT,
    "illegal-instruction": Status.ERROR_ILLEGAL_INSTRUCTION,
    "unsupported-instruction": Status.ERROR_ILLEGAL_INSTRUCTION,
}


class SourceLine(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@attrs.frozen
class Place:
    """An instruction."""

    pc: int
    instruction: str | None = None
    function: str | None = None
    offset: int = 0
    source: SourceLine | None = None

    def __str__(self) -> str:
        where = f"PC {self.pc:#x}" + (f", {self.function}+{self.offset:#x}" if self.function else "")
        text = f"{self.instruction} ({where})" if self.instruction else where
        return printable(f"{self.source}: {text}" if self.source else text)


@attrs.frozen
class Report:
    kind: str
    cause: str
    # A race with the host may have no instruction or wave to name, and a leak has no kernel.
    kernel: str | None = None
    place: Place | None = None
    workgroup: tuple[int, int, int] | None = None
    wave: int | None = None
    lane: int | None = None
    address: int | None = None
    # The other instruction involved, such as the load that was not waited for.
    other: Place | None = None
    relation: str = "after"
    other_kernel: str | None = None

    def __str__(self) -> str:
        lines = [printable(self.kind + (f" in kernel {self.kernel}" if self.kernel else "") + f": {self.cause}")]
        if self.place:
            lines.append(f"  at {self.place}")
        if self.workgroup:
            lane = "" if self.lane is None else f", lane {self.lane}"
            lines.append(f"  in workgroup {self.workgroup}, wave {self.wave}{lane}")
        if self.other:
            lines.append(f"  {self.relation} {self.other}")
        return "\n".join(lines)

    def error(self) -> KernelFault:
        return KernelFault(_STATUS.get(self.kind, Status.ERROR_EXCEPTION), str(self), self.kind, self)
