"""Which registers a wave may still read, so that the others need be neither masked nor saved.

This is a compiler's liveness analysis, with one more question: which registers may the *inactive* lanes still read?
Those lanes come back when EXEC takes them from a mask in a pair of SGPRs. So what they need is kept for each such pair,
and follows them through the logic that made its mask.
"""

from functools import reduce
from heapq import heappop, heappush
from operator import or_
from typing import NamedTuple

from hsaref.device.engine.uses import ALWAYS_LIVE, VECTORS, uses
from hsaref.device.instructions.operands import is_constant
from hsaref.device.memory import Region
from hsaref.device.waves.registers import EVERYTHING, EXEC, Needs
from hsaref.isa import IllegalInstruction, Instruction, Kind, Operand, decode

# Code beyond so many instructions is taken to read everything.
MOST_INSTRUCTIONS = 4096
# In place of a pair's slot: inactive lanes that could be in any mask or none.
_ANY = -1
# These go where the code doesn't say, or change which registers instructions use.
_OPAQUE = (
    *("s_setpc", "s_swappc", "s_call", "s_rfe", "s_cbranch_i_fork", "s_cbranch_g_fork", "s_cbranch_join"),
    *("s_movrel", "s_set_gpr_idx", "s_setvskip", "s_setreg", "s_sendmsg"),
)


class _Live(NamedTuple):
    """The scalars and the active lanes' vectors; and for each mask, the vectors of the inactive lanes in it."""

    active: int
    idle: dict[int, int]

    @property
    def all_idle(self) -> int:
        return reduce(or_, self.idle.values(), 0)


_NOTHING, _ALL = _Live(0, {}), _Live(-1, {_ANY: VECTORS})


def _holders(operand: Operand) -> set[int]:
    """The masks whose inactive lanes an operand has."""
    if operand.kind is Kind.SGPR:
        return set() if operand.index == EXEC else {operand.index}
    return set() if is_constant(operand) and not operand.value else {_ANY}


def _origins(instruction: Instruction) -> set[int]:
    """Where the inactive lanes in an instruction's mask may come from."""
    name, operands = instruction.name, instruction.operands
    if name.startswith("v_cmp"):
        return set()
    if not (name.startswith("s_") and name.endswith("_b64") and "src0" in operands):
        return {_ANY}
    a, b = _holders(operands["src0"]), _holders(operands["src1"]) if "src1" in operands else set()
    logic = {"mov": a, "or": a | b, "xor": a | b, "cselect": a | b, "and": b and a, "andn2": a, "andn1": b}
    return logic.get(name.split("_")[1], {_ANY})


def _successors(instruction: Instruction, pc: int) -> list[int]:
    next_pc, distance = pc + instruction.size, instruction.branch_distance
    falls_through = not instruction.name.startswith(("s_endpgm", "s_setpc", "s_branch"))
    return [next_pc] * falls_through + ([] if distance is None else [next_pc + distance])


class _Node:
    """One instruction, as the analysis sees it."""

    def __init__(self, instruction: Instruction, pc: int) -> None:
        name = instruction.name
        self.successors = _successors(instruction, pc)
        self._is_opaque = name.startswith(_OPAQUE)
        self._uses = uses(instruction)

        scalars = {role: operand for role, operand in instruction.operands.items() if operand.kind is Kind.SGPR}
        written = [scalars.pop(role) for role in ("sdst", "vdst", "sdata") if role in scalars]
        # The pairs that it may change, whole or in part; and the one that it fills, if any.
        self._changes = {slot for each in written for slot in range(each.index - 1, each.index + each.dwords)}
        self._mask = written[0].index if written and written[0].dwords == 2 else None
        self._origins = _origins(instruction)
        self._saves_exec = "saveexec" in name
        self.sets_exec = EXEC in self._changes or self._saves_exec or "wrexec" in name or name.startswith("v_cmpx")
        has_exec = self._saves_exec or any(source.index == EXEC for source in scalars.values())
        self._only_widens = name.startswith("s_or_") and name.endswith("_b64") and has_exec

    def before(self, after: _Live) -> _Live:
        if self._is_opaque:
            return _ALL
        active, idle = after
        gained: list[tuple[set[int], int]] = []
        if not self._changes.isdisjoint(idle):
            for slot in self._changes & idle.keys():
                origins = {_ANY} if slot != self._mask else set() if self._saves_exec else self._origins
                gained.append((origins, idle[slot]))
            idle = {slot: needs for slot, needs in idle.items() if slot not in self._changes}
        if self.sets_exec:
            gained.append((self._origins, active & VECTORS))
            if not self._only_widens:
                active |= after.all_idle
        if self._uses.reads_idle:
            gained.append(({_ANY}, self._uses.reads_idle))
        for origins, needs in gained:
            idle = idle | {slot: idle.get(slot, 0) | needs for slot in origins}
        return _Live(active & ~self._uses.overwrites | self._uses.reads, idle)


def _merged(a: _Live, b: _Live) -> _Live:
    return _Live(a.active | b.active, {slot: a.idle.get(slot, 0) | b.idle.get(slot, 0) for slot in a.idle | b.idle})


def _reachable(code: Region, processor: str, entry: int) -> dict[int, _Node]:
    nodes: dict[int, _Node] = {}
    waiting = [entry]
    while waiting and len(nodes) < MOST_INSTRUCTIONS:
        pc = waiting.pop()
        if pc not in nodes and code.start <= pc < code.end:
            try:
                nodes[pc] = _Node(decode(code.data.data, pc - code.start, processor), pc)
            except IllegalInstruction:
                continue
            waiting += nodes[pc].successors
    return nodes


class Liveness:
    def __init__(self, code: Region, processor: str, entry: int) -> None:
        nodes = _reachable(code, processor, entry)
        self._live = live = dict.fromkeys(nodes, _NOTHING)
        self.changes_exec = {pc for pc, node in nodes.items() if node.sets_exec}
        predecessors: dict[int, list[int]] = {}
        for pc, node in nodes.items():
            for successor in node.successors:
                predecessors.setdefault(successor, []).append(pc)

        # Negated, so that the heap gives the last first: facts flow backwards.
        waiting, is_waiting = sorted(-pc for pc in nodes), set(nodes)
        while waiting:
            is_waiting.remove(pc := -heappop(waiting))
            afters = [live.get(successor, _ALL) for successor in nodes[pc].successors]
            before = nodes[pc].before(reduce(_merged, afters) if afters else _NOTHING)
            if before != live[pc]:
                live[pc] = before
                for earlier in set(predecessors.get(pc, ())) - is_waiting:
                    is_waiting.add(earlier)
                    heappush(waiting, -earlier)
        self._needs: dict[int, Needs] = {}

    def needs(self, pc: int) -> Needs:
        """Of waves that are about to run an instruction."""
        if pc not in self._needs:
            live = self._live.get(pc)
            self._needs[pc] = Needs(live.active | live.all_idle | ALWAYS_LIVE, live.all_idle) if live else EVERYTHING
        return self._needs[pc]
