"""Where the value of a load may go, from the code alone. What is in doubt counts as reached."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from hsaref.device.engine.events import KernelRun
from hsaref.device.lookahead import decode_at, successors, writes_memory
from hsaref.device.memory import Region
from hsaref.isa import Encoding, Instruction, Kind, Operand

Register = tuple[Kind, int]
Registers = frozenset[Register]

_NONE: Registers = frozenset()
_SCC: Registers = frozenset({(Kind.SPECIAL, 253)})
_VCC: Registers = frozenset({(Kind.SGPR, 106), (Kind.SGPR, 107)})
_M0: Registers = frozenset({(Kind.SGPR, 124)})
_EXEC: Registers = frozenset({(Kind.SGPR, 126), (Kind.SGPR, 127)})

_RETURN_ADDRESS: Registers = frozenset({(Kind.SGPR, 30), (Kind.SGPR, 31)})

_CALLS = ("s_swappc", "s_call")
_READS_SCC = ("s_addc", "s_subb", "s_cselect", "s_cmov", "s_cbranch_scc")
_ALWAYS_SETS_SCC = ("s_cmp", "s_bitcmp", "s_add", "s_sub", "s_and", "s_or", "s_xor", "s_lsh", "s_ashr", "s_bfe")
_NEVER_SETS_SCC = ("s_mov", "s_cmov", "s_cselect", "s_mul")
# Parts of the names of instructions that read their destination, or keep some of it.
_KEEPS_OLD = ("mac", "c_f32_", "c_i32_", "16", "cvt_pk", "cvt_s", "writelane", "permlane", "v_swap", "cmov", "bitset")
_MOST_INSTRUCTIONS = 1 << 16
_MOST_DEPTH = 8


class Flow(NamedTuple):
    # The stores and atomics whose data or address may depend on the value, by their PCs.
    writes: frozenset[int]
    # The instructions at which it may decide, all by itself, what runs next or in which lanes.
    steers: frozenset[int]
    # Those after which any write may depend on it: it becomes one condition among several, or goes out of sight.
    spreads: frozenset[int]


class _State(NamedTuple):
    """The registers that may depend on the value, before some instruction."""

    live: Registers
    # Vector registers that have been overwritten in only the active lanes.
    idle: Registers = _NONE
    # How many times EXEC has been narrowed since the load, and not yet restored.
    depth: int = 0

    def joined(self, other: "_State") -> "_State":
        return _State(self.live | other.live, self.idle | other.idle, max(self.depth, other.depth))


class _Calls:
    """A call may lead to any function of the code object, and a return to the place after any call."""

    def __init__(self, run: KernelRun, code: Region, processor: str) -> None:
        self._run, self._code, self._processor = run, code, processor

    def targets(self, instruction: Instruction) -> list[int] | None:
        """Where it may jump to by a register. None if that is unknown."""
        if instruction.name.startswith(_CALLS):
            return self._functions or None
        if instruction.name.startswith("s_setpc"):
            is_return = _registers(instruction.operands["src0"]) == _RETURN_ADDRESS
            return self._returns if is_return and self._functions else None
        return []

    @cached_property
    def _functions(self) -> list[int]:
        code_object = self._run.code_object
        if code_object is None:
            return []
        kernels = {symbol.name.removesuffix(".kd") for symbol in code_object.data_symbols}
        return [self._run.load_base + each.address for each in code_object.functions if each.name not in kernels]

    @cached_property
    def _returns(self) -> list[int]:
        pending, seen, returns = [self._run.entry, *self._functions], set(), []
        while pending:
            pc = pending.pop()
            if pc not in seen and (instruction := decode_at(self._code, self._processor, pc)):
                seen.add(pc)
                pending += successors(pc, instruction)
                if instruction.name.startswith(_CALLS):
                    returns.append(pc + instruction.size)
        return returns


def flow_of(run: KernelRun, code: Region, pc: int, load: Instruction) -> Flow:
    # Where the value cannot be followed, it counts as needed by the load itself.
    lost = Flow(*[frozenset({pc})] * 3)
    if load.fields.get("lds") or "load_lds" in load.name:
        return lost
    states = {pc + load.size: _State(_sources_and_results(load)[1])}
    calls = _Calls(run, code, load.processor)
    pending, writes, steers, spreads = list(states), set(), set(), set()
    while pending:
        pc = pending.pop()
        state, instruction = states[pc], decode_at(code, load.processor, pc)
        if instruction is None or len(states) > _MOST_INSTRUCTIONS or _indexes_registers(instruction):
            return lost
        sources, results = _sources_and_results(instruction)
        depends = bool(sources & state.live)
        if depends and writes_memory(instruction.name):
            writes.add(pc)
        if depends and _adds_a_condition(instruction, state.live):
            spreads.add(pc)
            depends = False
        elif depends and (results & (_EXEC | _M0) or instruction.name.startswith("s_cbranch")):
            steers.add(pc)
            depends = False
        if (targets := calls.targets(instruction)) is None:
            spreads.add(pc)
        after = _after(state, instruction, results, depends)
        for next_pc in successors(pc, instruction) + (targets or []) if after.live or after.idle else ():
            joined = after.joined(states.get(next_pc, after))
            if joined != states.get(next_pc):
                states[next_pc] = joined
                pending.append(next_pc)
    return Flow(frozenset(writes), frozenset(steers), frozenset(spreads))


def _after(state: _State, instruction: Instruction, results: Registers, depends: bool) -> _State:
    live, idle, depth = state
    if depends:
        live |= results
    else:
        if depth:
            idle |= {register for register in live & results if register[0] in (Kind.VGPR, Kind.AGPR)}
        live -= results
    if results & _EXEC:
        if instruction.name == "s_or_b64":
            depth = max(depth - 1, 0)
        else:
            depth = min(depth + 1, _MOST_DEPTH) if instruction.name.startswith("s_and_saveexec") else max(depth, 1)
        live, idle = live | idle, _NONE
    return _State(live, idle, depth)


def _sources_and_results(instruction: Instruction) -> tuple[Registers, Registers]:
    """A register that is overwritten only in part, or only sometimes, is among both."""
    name, operands = instruction.name, instruction.operands
    roles = ("vdst", "vdata", "sdata") if "_load" in name else ("vdst", "sdst")
    results = _registers(*(operand for role, operand in operands.items() if role in roles))
    sources = _registers(*(operand for role, operand in operands.items() if role not in roles))
    is_update = instruction.encoding is Encoding.SOPK and name != "s_movk_i32"
    if is_update or instruction.dpp or instruction.sdwa or _keeps_old(name):
        sources |= results
    if name.startswith("v_swap"):
        results = sources
    if name.startswith(_READS_SCC):
        sources |= _SCC
    if name.startswith(("s_cbranch_vcc", "v_div_fmas")):
        sources |= _VCC
    if "saveexec" in name or "wrexec" in name or name.startswith("v_cmpx"):
        results |= _EXEC
    is_scalar_alu = instruction.encoding in (Encoding.SOP1, Encoding.SOP2, Encoding.SOPC, Encoding.SOPK)
    if is_scalar_alu and not name.startswith(_NEVER_SETS_SCC):
        results |= _SCC
        if not (name.startswith(_ALWAYS_SETS_SCC) or "saveexec" in name):
            sources |= _SCC
    return sources, results


def _keeps_old(name: str) -> bool:
    # A compare writes a whole mask, however narrow its sources are.
    return not name.startswith("v_cmp") and any(part in name for part in _KEEPS_OLD)


def _registers(*operands: Operand) -> Registers:
    return frozenset(register for operand in operands for register in _each_register(operand))


def _each_register(operand: Operand) -> Iterator[Register]:
    if operand.kind is Kind.SPECIAL:
        yield from _SCC | _VCC
    elif operand.kind in (Kind.SGPR, Kind.VGPR, Kind.AGPR):
        yield from ((operand.kind, operand.index + place) for place in range(operand.dwords))


def _indexes_registers(instruction: Instruction) -> bool:
    return "movrel" in instruction.name or "gpr_idx" in instruction.name


def _adds_a_condition(instruction: Instruction, live: Registers) -> bool:
    """Whether it ANDs a mask that depends on the value with one that doesn't, and that may rule out a whole wave."""
    if instruction.name != "s_and_b64":
        return False
    masks = [_registers(instruction.operands[role]) for role in ("src0", "src1")]
    return any(mask and not mask & (live | _EXEC) for mask in masks)
