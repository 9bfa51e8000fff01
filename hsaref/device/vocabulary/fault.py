"""How an instruction stops its kernel."""

from hsaref.errors import Error


class Fault(Error):
    """What went wrong, as far as the instruction knows. The engine adds the kernel, the PC and the workgroup."""

    def __init__(
        self, kind: str, cause: str, *, address: int | None = None, pc: int | None = None, other_pc: int | None = None
    ) -> None:
        super().__init__(cause)
        self.kind = kind
        self.cause = cause
        # The wave's place in its batch.
        self.row = 0
        self.lane: int | None = None
        self.pc = pc
        self.other_pc = other_pc
        # A global address that the report should place among the allocations.
        self.address = address


def unsupported(what: str) -> Fault:
    return Fault("unsupported-instruction", f"hsaref does not model {what}")
