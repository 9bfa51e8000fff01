"""Machine code as blocks of steps, decoded and bound when a wave first gets there."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from hsaref.device.engine import waits
from hsaref.device.engine.register_range import RegisterCounts, bind_within
from hsaref.device.gpu import Gpu
from hsaref.device.instructions import SEMANTICS, Site, Step, indexing
from hsaref.device.instructions.compose import fused
from hsaref.device.instructions.control import branch_target
from hsaref.device.instructions.refused import refusal
from hsaref.device.instructions.table import Semantics
from hsaref.device.memory import Region
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.fault import Fault, unsupported
from hsaref.device.waves.mode import Mode
from hsaref.device.waves.registers import EVERYTHING, Needs
from hsaref.isa import Encoding, IllegalInstruction, Instruction, Kind, decode

if TYPE_CHECKING:
    from hsaref.device.engine.liveness import Liveness

# The engine looks at the clock, and for Ctrl-C, only between blocks. This limits the sum of `_work` in one.
LONGEST_BLOCK = 128
# After this many runs, fusing a block's steps would have paid for itself.
HOT = 400
# Masking has cost about as much as a liveness analysis after so many waves have run a block under it. Each such run
# counts for some more waves than it has, for Python's part.
MUCH_MASKING, BLOCK_OVERHEAD = 2000, 32
# In these modes, instructions don't use the registers that they name.
_REDIRECTING = Mode.GPR_INDEXING | Mode.VSKIP


class Entry(NamedTuple):
    pc: int
    # None where the bytes are no instruction.
    instruction: Instruction | None
    step: Step | None


class Block:
    """Instructions that run one after another."""

    __slots__ = (
        "approximate",
        "end",
        "entries",
        "is_tight_loop",
        "needs_lds_waits",
        "steps",
        "until_hot",
        "verdicts",
        "waits",
    )

    def __init__(self, entries: list[Entry], end: int) -> None:
        self.entries = entries
        self.steps = tuple(entry.step for entry in entries if entry.step)
        self.end = end
        self.until_hot = HOT
        # Whether it is hot, and ends with a branch to its own start.
        self.is_tight_loop = False
        names = {entry.instruction.name for entry in entries if entry.instruction}
        self.approximate = {name for name in names if name in SEMANTICS and SEMANTICS[name].approximate}
        # For each state of the wait counters that waves have come in with, the one that they leave with.
        self.verdicts: dict[int, tuple[int, list[waits.MissingWait]]] = {}
        # The same, where there is nothing else to be done.
        self.waits: dict[int, int] = {}
        self.needs_lds_waits = False

    def skip_needless_masking(self, liveness: Liveness) -> None:
        """Before each change of EXEC, say which registers matter. Observers run `entries`, and so see them all."""
        steps: list[Step] = []
        for pc, _, step in self.entries:
            if pc in liveness.changes_exec:
                steps.append(partial(_need, liveness.needs(pc).idle))
            steps += [step] if step else []
        self.steps, self.until_hot = tuple(steps), HOT

    def fuse(self) -> None:
        self.steps, self.until_hot = tuple(fused(self.steps)), 0
        last = self.entries[-1].instruction if self.entries else None
        if last and last.encoding is Encoding.SOPP and (distance := last.branch_distance) is not None:
            self.is_tight_loop = self.end + distance == self.entries[0].pc

    def pc_of(self, step: Step) -> int:
        return next(entry.pc for entry in self.entries if entry.step is step)


def _need(registers: int, batch: Batch) -> None:
    batch.idle_needs = registers


def _raising(kind: str, cause: str) -> Step:
    """A bad instruction is no fault until a wave runs it."""

    def step(batch: Batch) -> None:
        raise Fault(kind, cause)

    return step


def _work(instruction: Instruction) -> int:
    """Roughly how long it takes on many waves, by the vector registers that it names."""
    dwords = sum(each.dwords for each in instruction.operands.values() if each.kind in (Kind.VGPR, Kind.AGPR))
    return max(1, dwords) * (4 if "atomic" in instruction.name or "mfma" in instruction.name else 1)


class Program:
    """The blocks of one kernel, and of all that it calls."""

    def __init__(self, gpu: Gpu, home: Region, entry: int, counts: RegisterCounts) -> None:
        self._memory = gpu.memory
        self._processor = gpu.target.processor
        self._home = (home.start, home.end)
        self._entry = entry
        self._counts = counts
        self._masking = 0
        self.liveness: Liveness | None = None
        self.blocks: dict[tuple[int, int], Block] = {}
        # Blocks end before these, so that waves which took different ways meet again.
        self._branch_targets: set[int] = set()
        # For the head of each loop, the end of the last branch back to it.
        self.loop_ends: dict[int, int] = {}
        # States of the wait counters are numbered, to be quick to compare. 0 is nothing in flight.
        self._states = [waits.InFlight()]
        self._state_numbers = {waits.InFlight(): 0}

    def note_masking(self, waves: int) -> None:
        """Some waves are to run a block with lanes off. After enough of that, find out which registers are live."""
        self._masking += waves + BLOCK_OVERHEAD
        if self._masking > MUCH_MASKING:
            self.analyse_liveness()

    def analyse_liveness(self) -> None:
        if self.liveness is None and (code := self._memory.find(self._entry)):
            from hsaref.device.engine.liveness import Liveness

            self.liveness = Liveness(code, self._processor.name, self._entry)
            for (_, mode), block in self.blocks.items():
                self._use_liveness(block, mode)

    def _use_liveness(self, block: Block, mode: int) -> None:
        if self.liveness and not mode & _REDIRECTING:
            block.skip_needless_masking(self.liveness)

    def needs(self, pc: int, mode: int) -> Needs:
        return self.liveness.needs(pc) if self.liveness and not mode & _REDIRECTING else EVERYTHING

    def block(self, pc: int, mode: int) -> Block:
        if block := self.blocks.get((pc, mode)):
            return block
        region = self._memory.find(pc)
        if region is None or not region.executable:
            kind = "use-after-free" if region is None and self._memory.find_freed(pc) else "out-of-bounds"
            raise Fault(kind, "instruction fetch from memory that holds no code,", address=pc % (1 << 64))
        block = self._decode(region, pc, Mode(mode))
        instructions = [entry.instruction for entry in block.entries if entry.instruction]
        block.needs_lds_waits = waits.needs_lds_waits(region, block.end, instructions)
        self._use_liveness(block, mode)
        # Code in another code object may be unloaded while this one lives on.
        if self._home[0] <= pc < self._home[1]:
            self.blocks[pc, mode] = block
        return block

    def _decode(self, region: Region, pc: int, mode: Mode) -> Block:
        entries: list[Entry] = []
        code, work = region.data.data, 0
        while True:
            try:
                instruction = decode(code, pc - region.start, self._processor.name)
            except IllegalInstruction as error:
                return Block([*entries, Entry(pc, None, _raising("illegal-instruction", str(error)))], pc)
            if indexing.is_skipped(instruction, mode):
                pc += instruction.size
                continue
            instruction = indexing.indexed(instruction, mode)
            site = Site(instruction, pc, mode, self._processor)
            try:
                semantics = self._semantics(site)
                entries.append(Entry(pc, instruction, bind_within(self._counts, semantics.bind, site)))
            except Fault as fault:
                return Block([*entries, Entry(pc, instruction, _raising(fault.kind, fault.cause))], pc)
            if instruction.encoding is Encoding.SOPP and "branch" in instruction.name:
                self._note_branch(site)
            pc = site.next_pc
            work += _work(instruction)
            is_last = semantics.ends_block or work >= LONGEST_BLOCK
            if is_last or pc in self._branch_targets or pc >= region.end:
                return Block(entries, pc)

    def _note_branch(self, site: Site) -> None:
        target = branch_target(site)
        self._branch_targets.add(target)
        if target <= site.pc:
            self.loop_ends[target] = max(site.next_pc - 1, self.loop_ends.get(target, 0))

    def _semantics(self, site: Site) -> Semantics:
        name = site.instruction.name
        if name not in SEMANTICS:
            reason = refusal(site.instruction.opcode)
            raise unsupported(f"{name}, {reason}" if reason else name)
        return indexing.watching_m0(SEMANTICS[name], site)

    def waits_after(self, block: Block, number: int) -> tuple[int, list[waits.MissingWait]]:
        """The state of the wait counters after a block, given the one before; and the waits that the block lacks."""
        if number not in block.verdicts:
            state, lacking = self._states[number], []
            for pc, instruction, _ in block.entries:
                if instruction:
                    if missing := waits.missing(state, instruction, pc):
                        lacking.append(missing)
                    state = waits.advance(state, instruction, pc)
            if state not in self._state_numbers:
                self._state_numbers[state] = len(self._states)
                self._states.append(state)
            block.verdicts[number] = self._state_numbers[state], lacking
            if not lacking and not block.needs_lds_waits:
                block.waits[number] = self._state_numbers[state]
        return block.verdicts[number]
