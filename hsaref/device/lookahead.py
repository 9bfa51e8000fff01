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
        if way in seen or not code.start <= pc < code.end:
            continue
        seen.add(way)
        try:
            instruction = decode(code.data.data, pc - code.start, processor)
        except IllegalInstruction:
            continue
        after = visit(pc, instruction, state)
        if after is True:
            return True
        if after is False or instruction.name.startswith(_LEAVES):
            continue
        next_pc = pc + instruction.size
        if instruction.name != "s_branch":
            ways.append((next_pc, after))
        if instruction.encoding is Encoding.SOPP and (distance := instruction.branch_distance) is not None:
            ways.append((next_pc + distance, after))
    return False


def compares_and_swaps(name: str) -> bool:
    return "cmpswap" in name or "cmpst" in name


def has_effect(name: str) -> bool:
    is_spill = name.startswith(("scratch_", "buffer_store"))
    return name == "s_barrier" or (not is_spill and any(word in name for word in ("_store", "ds_write", "_atomic")))
