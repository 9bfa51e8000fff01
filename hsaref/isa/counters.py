"""The wait counters: which one counts each kind of access, and what an s_waitcnt asks of them."""

from collections.abc import Mapping
from typing import NamedTuple

from hsaref.isa.effects import Unit
from hsaref.isa.immediates import wait_counts
from hsaref.isa.instruction import Instruction


class Counter(NamedTuple):
    """How the accesses of one unit are counted. Two units may share a counter's name."""

    name: str
    # A wave stalls when a counter is full, so an access this many places back has ended.
    capacity: int
    # If accesses end in any order, only a wait for 0 makes sure of one.
    is_in_order: bool


_GFX9 = {
    Unit.VECTOR_MEMORY: Counter("vmcnt", 63, is_in_order=True),
    Unit.LDS: Counter("lgkmcnt", 15, is_in_order=True),
    Unit.SCALAR_MEMORY: Counter("lgkmcnt", 15, is_in_order=False),
}
_BY_FAMILY = {"gfx9": _GFX9}


def counters(processor: str) -> Mapping[Unit, Counter]:
    """Those of a processor such as "gfx942", whose family is its name without the last two digits."""
    return _BY_FAMILY[processor[:-2]]


def wait_limits(wait: Instruction) -> dict[str, int]:
    """For each counter by name, how many accesses a wait leaves in flight."""
    vmcnt, _, lgkmcnt = wait_counts(wait.fields["simm16"])
    return {"vmcnt": vmcnt, "lgkmcnt": lgkmcnt}
