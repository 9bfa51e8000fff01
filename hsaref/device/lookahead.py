"""Questions about what code may do next, answered from the code alone."""

from collections.abc import Callable, Hashable
from typing import TypeVar

from hsaref.device.memory import Region
from hsaref.isa import Encoding, IllegalInstruction, Instruction, decode

State = TypeVar("State", bound=Hashable)

_MOST_INSTRUCTIONS = 1024
_LEAVES = ("s_endpgm", "s_setpc", "s_trap")


def can_reach(
    code: Region, processor: str, pc: int, state: State, visit: Callable[[int, Instruction, State], State | bool]
) -> bool:
    """Follow every way from `pc` on. `visit` says True at the goal, False to give up a way, or the state to go on with.

    Calls are stepped over, and the search is short.
    """
    ways = [(pc, state)]
    seen: set[tuple[int, State]] = set()
    while ways and len(seen) < _MOST_INSTRUCTIONS:
        pc, state = way = ways.pop()
        if way in seen:
            continue
        seen.add(way)
        instruction = decode_at(code, processor, pc)
        if instruction is None:
            continue
        after = visit(pc, instruction, state)
        if after is True:
            return True
        if after is not False:
            ways += [(next_pc, after) for next_pc in successors(pc, instruction)]
    return False


def decode_at(code: Region, processor: str, pc: int) -> Instruction | None:
    try:
        return decode(code.data.data, pc - code.start, processor) if code.start <= pc < code.end else None
    except IllegalInstruction:
        return None


def successors(pc: int, instruction: Instruction) -> list[int]:
    """Where a wave may go next within the function."""
    if instruction.name.startswith(_LEAVES):
        return []
    next_pc = pc + instruction.size
    following = [] if instruction.name == "s_branch" else [next_pc]
    if instruction.encoding is Encoding.SOPP and (distance := instruction.branch_distance) is not None:
        following.append(next_pc + distance)
    return following


def compares_and_swaps(name: str) -> bool:
    return "cmpswap" in name or "cmpst" in name


def writes_memory(name: str) -> bool:
    if name.startswith("ds_"):
        return not name.startswith(("ds_read", "ds_permute", "ds_bpermute", "ds_swizzle", "ds_nop"))
    return "_store" in name or "_atomic" in name


def has_effect(name: str) -> bool:
    is_spill = name.startswith(("scratch_", "buffer_store"))
    return name == "s_barrier" or (not is_spill and writes_memory(name))
