"""What observers are given while a kernel runs. Waves are numbered through the dispatch, workgroup by workgroup."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hsaref.device.engine import explain
from hsaref.device.instructions.operands import sgpr_reader, sgpr_writer, vgpr_reader
from hsaref.device.memory import BadAddress
from hsaref.device.waves.fault import Fault
from hsaref.device.waves.lanes import WAVE_SIZE, Vector, collapsed, expand
from hsaref.device.waves.registers import EXEC, FIRST_AGPR, FIRST_SCALAR_BIT, FLAT_SCRATCH, M0, SCC, VCC
from hsaref.errors import Error

if TYPE_CHECKING:
    from hsaref.codeobject import CodeObject, KernelInfo
    from hsaref.device.engine.launch import Launch
    from hsaref.device.engine.program import Block
    from hsaref.device.observer import Observer
    from hsaref.device.waves.batch import Batch
    from hsaref.device.waves.residents import Residents
    from hsaref.isa import Instruction
    from hsaref.records.report import Place, Report

_NAMED_SCALARS = {"vcc": (VCC, 2), "exec": (EXEC, 2), "flat_scratch": (FLAT_SCRATCH, 2), "m0": (M0, 1), "scc": (SCC, 1)}
_NAMED_SCALARS |= {"vcc_lo": (VCC, 1), "vcc_hi": (VCC + 1, 1), "exec_lo": (EXEC, 1), "exec_hi": (EXEC + 1, 1)}


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view


class KernelRun:
    """One dispatch: packet `number` of the queue with the id `queue`. A tool may keep its own state in `notes`."""

    def __init__(self, launch: Launch, queue: int, number: int, runs: dict[Block, int]) -> None:
        self.launch = launch
        self.gpu = launch.gpu.index
        self.target = launch.gpu.target
        self.queue = queue
        self.number = number
        self.packet = launch.packet
        self.entry = launch.kernel.entry
        self.workgroups = launch.layout.groups
        self.waves_per_workgroup = launch.layout.waves_per_group
        self.notes: dict[object, Any] = {}
        self._runs = runs

    @cached_property
    def name(self) -> str:
        """Demangled."""
        return explain.kernel_name(self.launch)

    @cached_property
    def info(self) -> KernelInfo | None:
        return explain.kernel_info(self.launch)

    @property
    def code_object(self) -> CodeObject | None:
        return self.launch.home.code_object if self.launch.home else None

    @property
    def load_base(self) -> int:
        """A PC less this is an address in the code object."""
        return self.launch.home.load_base if self.launch.home else 0

    def place(self, pc: int) -> Place:
        """An instruction's text, function and source line."""
        return explain.place(self.launch.gpu, pc)

    def workgroup_id(self, wave: int) -> tuple[int, int, int]:
        return self.launch.layout.workgroup_id(int(wave) // self.waves_per_workgroup)

    def memory(self, address: int, size: int) -> NDArray[np.uint8]:
        """Global memory, in place."""
        return self.launch.gpu.memory.view(address, size)

    def hidden_pointer(self, kind: str) -> int:
        """The value of a hidden argument, such as hidden_hostcall_buffer; 0 if the kernel has none."""
        for argument in self.info.args if self.info else ():
            if argument.value_kind == kind:
                with suppress(BadAddress):
                    data = self.memory(self.launch.packet.kernarg_address + argument.offset, argument.size)
                    return int.from_bytes(data.tobytes(), "little")
        return 0

    def executed(self) -> Iterator[tuple[int, Instruction, int]]:
        """The PC of each instruction run so far, the instruction, and how many times a wave has run it."""
        counts: dict[int, tuple[Instruction, int]] = {}
        for block, waves in self._runs.items():
            for entry in block.entries:
                if entry.instruction:
                    counts[entry.pc] = entry.instruction, counts.get(entry.pc, (None, 0))[1] + waves
        return ((pc, *counts[pc]) for pc in sorted(counts))

    def report(
        self, kind: str, cause: str, pc: int, wave: int, lane: int | None = None, other_pc: int | None = None
    ) -> Report:
        """A finding in the form of our own. Raise its `.error()` to stop the queue."""
        fault = Fault(kind, cause, other_pc=other_pc)
        fault.lane = lane
        return explain.report(self.launch, fault, *divmod(int(wave), self.waves_per_workgroup), pc)

    def __repr__(self) -> str:
        return f"<KernelRun of {self.name}, packet {self.number} of queue {self.queue}>"


class Workgroups:
    """Workgroups that start together: `count` of them, from number `first` on. They too have `notes`."""

    def __init__(self, run: KernelRun, residents: Residents) -> None:
        self.run = run
        self.residents = residents
        self.first = residents.first_group
        self.count = residents.groups
        self.first_wave = self.first * residents.waves_per_group
        self.notes: dict[object, Any] = {}
        # An observer in this list gets every later instruction of these workgroups, whatever its `wants` says.
        self.tracers: list[Observer] = []
        # Called when an instruction faults. A tool that has held back a finding may raise it instead.
        self.before_fault: list[Callable[[], None]] = []


class Barrier(NamedTuple):
    """`waves` go on from the s_barrier that ends at `next_pc`."""

    groups: Workgroups
    next_pc: int
    waves: NDArray[np.intp]


class Step:
    """One instruction, and the waves that run it together. Its arrays have a row for each of `waves`.

    Registers and LDS are the machine's own, so they can be read and changed only until the hook returns.
    """

    __slots__ = ("batch", "execute", "groups", "instruction", "pc")

    def __init__(self, groups: Workgroups, batch: Batch, pc: int, instruction: Instruction, execute: Any) -> None:
        self.groups = groups
        self.batch = batch
        self.pc = pc
        self.instruction = instruction
        self.execute = execute

    @property
    def run(self) -> KernelRun:
        return self.groups.run

    @property
    def place(self) -> Place:
        return self.run.place(self.pc)

    @property
    def waves(self) -> NDArray[np.intp]:
        return self.batch.waves + self.groups.first_wave

    @property
    def active(self) -> NDArray[np.bool_]:
        """EXEC, as [wave, lane]."""
        return np.broadcast_to(self.batch.active, self.batch.shape)

    @property
    def active_count(self) -> int:
        """The active lanes of all the waves."""
        return round(self.batch.active_share * self.batch.size * WAVE_SIZE)

    def register(self, name: str) -> NDArray[Any]:
        """By its name in assembly: "v3" or "a0" as [wave, lane]; "s4", "vcc", "exec", "m0" or "scc" as [wave].

        The type is uint32, or uint64 for a pair such as "v[2:3]". Use `.view("f4")` for floats.
        """
        is_vector, slot, dwords = self._find(name)
        batch, dtype = self.batch, np.dtype(f"u{4 * dwords}")
        if is_vector:
            batch.settle()
            return frozen(np.ascontiguousarray(expand(vgpr_reader(slot, dtype)(batch), batch.shape)))
        value = batch.s[SCC] if slot == SCC else sgpr_reader(slot, dwords)(batch)
        return frozen(expand(np.asarray(value, np.int64), (batch.size, 1))[:, 0].astype(dtype))

    def set_register(self, name: str, values: ArrayLike) -> None:
        """Change a register in all lanes, active or not. `values` broadcast to its shape; floats give their bits."""
        is_vector, slot, dwords = self._find(name)
        batch, array = self.batch, np.asarray(values)
        array = array.astype(f"{'f' if array.dtype.kind == 'f' else 'u'}{4 * dwords}").view(f"u{4 * dwords}")
        if is_vector:
            batch.settle()
            whole: Vector = np.broadcast_to(array, batch.shape)
            for place in range(dwords):
                batch.v[slot + place] = (whole >> 32 * place).astype(np.uint32)
            batch.ignore_exec(slot, dwords)
            return
        value = collapsed(np.broadcast_to(array, batch.size).astype(np.int64)[:, np.newaxis])
        if slot == SCC:
            batch.s[SCC] = value & 1
        else:
            sgpr_writer(slot, dwords)(batch, value)

    def may_read(self, is_vector: bool, slot: int, afterwards: bool = False) -> bool:
        """Whether any lane may still read what a register holds before the instruction, or after it."""
        if self.instruction.name == "s_endpgm":
            return False
        program = self.run.launch.kernel.program
        program.analyse_liveness()
        live = program.needs(self.pc + self.instruction.size * afterwards, self.batch.mode).live
        return bool(live >> (slot if is_vector else FIRST_SCALAR_BIT + slot) & 1)

    def lds(self, row: int = 0) -> NDArray[np.uint8]:
        """The LDS of one wave's workgroup, in place."""
        residents = self.batch.residents
        start = int(self.batch.waves[row]) // residents.waves_per_group * residents.lds_stride
        return residents.lds[start : start + residents.lds_size]

    def scratch(self, row: int = 0) -> NDArray[np.uint32]:
        """The scratch of one wave, in place, as [lane, dword]."""
        residents, first = self.batch.residents, int(self.batch.waves[row]) * WAVE_SIZE
        return residents.scratch(residents.scratch_size)[:, first : first + WAVE_SIZE].T

    def _find(self, name: str) -> tuple[bool, int, int]:
        if name in _NAMED_SCALARS:
            return False, *_NAMED_SCALARS[name]
        if match := re.fullmatch(r"([sva])(?:(\d+)|\[(\d+):(\d+)\])", name):
            file, first = match[1], int(match[2] or match[3])
            last, counts = int(match[4] or first), self.run.launch.kernel.counts
            count = {"s": min(counts.sgprs, FLAT_SCRATCH), "v": counts.vgprs, "a": counts.agprs}[file]
            if last >= count:
                raise Error(f"kernel {self.run.name} has {count} {file} registers, so there is no {name}")
            if 0 <= last - first <= 1:
                return file != "s", first + (FIRST_AGPR if file == "a" else 0), last - first + 1
        raise Error(f"{name!r} is no register or pair, such as v3, s[4:5], a0, {', '.join(_NAMED_SCALARS)}")

    def __repr__(self) -> str:
        return f"<Step of {self.batch.size} waves at {self.place}>"
