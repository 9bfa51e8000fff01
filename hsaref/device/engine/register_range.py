"""Instructions that name a register which the wave was not given."""

from typing import NamedTuple

import attrs

from hsaref.device.engine.waits import result_role
from hsaref.device.instructions.table import Binder, Site, Step
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.fault import Fault
from hsaref.device.waves.registers import FLAT_SCRATCH
from hsaref.isa import Kind, Operand


class RegisterCounts(NamedTuple):
    """The registers that a kernel's descriptor gives each wave."""

    sgprs: int
    vgprs: int
    agprs: int

    def lacks(self, operand: Operand) -> str | None:
        """Why the operand is out of range, if it is."""
        if operand.kind is Kind.VGPR:
            letter, count = "v", self.vgprs
        elif operand.kind is Kind.AGPR:
            letter, count = "a", self.agprs
        elif operand.kind is Kind.SGPR and operand.index < FLAT_SCRATCH:
            letter, count = "s", self.sgprs
        else:
            return None
        if (last := operand.index + operand.dwords - 1) < count:
            return None
        return f"{letter}{last} is beyond the {count} {operand.kind.name}s that the kernel's descriptor asks for"


def bind_within(counts: RegisterCounts, bind: Binder, site: Site) -> Step | None:
    """As the manuals have it: a source out of range reads register 0, and with such a result nothing happens at all."""
    causes = {role: cause for role, operand in site.operands.items() if (cause := counts.lacks(operand))}
    if not causes:
        return bind(site)
    run = None
    if not any(role.endswith("dst") or role == result_role(site.instruction) for role in causes):
        operands = site.operands | {role: attrs.evolve(site.operands[role], index=0) for role in causes}
        run = bind(site._replace(instruction=attrs.evolve(site.instruction, operands=operands)))

    def step(batch: Batch) -> None:
        batch.residents.survive(Fault("register-out-of-range", next(iter(causes.values()))))
        if run:
            run(batch)

    return step
