"""The table from an instruction's name to its meaning."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from hsaref.codeobject.targets import Processor
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.mode import Mode
from hsaref.isa import Instruction, Operand

# One instruction, bound to its operands, ready to run on any batch.
Step = Callable[[Batch], None]


class Site(NamedTuple):
    """An instruction, with all that is known about it before it runs."""

    instruction: Instruction
    pc: int
    mode: Mode
    processor: Processor

    @property
    def operands(self) -> dict[str, Operand]:
        return self.instruction.operands

    @property
    def fields(self) -> dict[str, int]:
        return self.instruction.fields

    @property
    def next_pc(self) -> int:
        return self.pc + self.instruction.size


# Returns None for an instruction that leaves the model's state as it is. May raise a Fault, to refuse it.
Binder = Callable[[Site], Step | None]
AnyBinder = TypeVar("AnyBinder", bound=Binder)


class Semantics(NamedTuple):
    bind: Binder
    # It may set the batch's `pc`, `mode` or `stop`.
    ends_block: bool = False
    # Hardware is specified only to a tolerance, so its last bits may differ from ours.
    approximate: bool = False


SEMANTICS: dict[str, Semantics] = {}


def define(name: str, bind: Binder, *, ends_block: bool = False, approximate: bool = False) -> None:
    if name in SEMANTICS:
        raise ValueError(f"{name} is defined twice")
    SEMANTICS[name] = Semantics(bind, ends_block, approximate)


def binder(*names: str, ends_block: bool = False, approximate: bool = False) -> Callable[[AnyBinder], AnyBinder]:
    """Define instructions that do their own plumbing. Without names, the function's own is taken."""

    def decorate(bind: AnyBinder) -> AnyBinder:
        for name in names or (bind.__name__,):
            define(name, bind, ends_block=ends_block, approximate=approximate)
        return bind

    return decorate
