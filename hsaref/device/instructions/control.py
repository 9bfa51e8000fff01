"""Branches, calls, barriers, traps, and the end of a wave."""

from collections.abc import Callable

import numpy as np

from hsaref.device.instructions.indexing import set_mode
from hsaref.device.instructions.operands import Reader, scalar_reader, sgpr_reader, sgpr_writer
from hsaref.device.instructions.scalar import choose
from hsaref.device.instructions.table import Site, Step, binder, define
from hsaref.device.waves.batch import Batch, Stop
from hsaref.device.waves.fault import Fault, unsupported
from hsaref.device.waves.lanes import Scalar, collapsed, scalar
from hsaref.device.waves.registers import M0, PRIORITY, SCC, VCC

_MSG_INTERRUPT, _MSG_GET_DOORBELL = 1, 10
_DEBUG_TRAP = 3
# The pointer of the stack of forks is in the top bits of MODE.
_DEPTH_SHIFT, _DEPTHS = 29, 8


def branch_target(site: Site) -> int:
    distance = site.instruction.branch_distance
    assert distance is not None
    return site.next_pc + distance


def _branch_if(is_taken: Reader) -> Callable[[Site], Step]:
    def bind(site: Site) -> Step:
        target, next_pc = branch_target(site), site.next_pc

        def step(batch: Batch) -> None:
            taken = is_taken(batch)
            if taken is True:
                batch.pc = target
            elif taken is not False:
                jumping = np.count_nonzero(taken)
                if jumping:
                    batch.pc = target if jumping == taken.size else collapsed(choose(taken, target, next_pc))

        return step

    return bind


_vcc = sgpr_reader(VCC, 2)
_CONDITIONS: dict[str, Reader] = {
    "s_branch": lambda batch: True,
    "s_cbranch_scc0": lambda batch: batch.s[SCC] == 0,
    "s_cbranch_scc1": lambda batch: batch.s[SCC] != 0,
    "s_cbranch_vccz": lambda batch: _vcc(batch) == 0,
    "s_cbranch_vccnz": lambda batch: _vcc(batch) != 0,
    "s_cbranch_execz": lambda batch: batch.exec == 0,
    "s_cbranch_execnz": lambda batch: batch.exec != 0,
}
for _name, _condition in _CONDITIONS.items():
    define(_name, _branch_if(_condition), ends_block=True)


def _stack_entry(depth: int) -> tuple[int, int]:
    """The SGPRs that hold a fork's other way: its EXEC, then its PC."""
    return 4 * depth, 4 * depth + 2


def _set_depth(batch: Batch, depth: Scalar) -> None:
    set_mode(batch, batch.mode & (1 << _DEPTH_SHIFT) - 1 | depth % _DEPTHS << _DEPTH_SHIFT)


def _count(mask: Scalar) -> Scalar:
    return scalar(np.bitwise_count(np.int64(mask).view(np.uint64)))


@binder("s_cbranch_i_fork", "s_cbranch_g_fork", ends_block=True)
def _fork(site: Site) -> Step:
    """If lanes go both ways, the fewer go first, and the others are put on a stack until s_cbranch_join."""
    operands, depth = site.operands, site.mode >> _DEPTH_SHIFT & _DEPTHS - 1
    condition = scalar_reader(operands.get("src0") or operands["sdst"])
    target_of = scalar_reader(operands["src1"]) if "src1" in operands else lambda batch: branch_target(site)

    def step(batch: Batch) -> None:
        taken, target = condition(batch) & batch.exec, target_of(batch)
        not_taken = batch.exec & ~taken
        splits = (taken != 0) & (not_taken != 0)
        jumps = choose(splits, _count(taken) <= _count(not_taken), not_taken == 0)
        later = choose(jumps, not_taken, taken), choose(jumps, site.next_pc, target)
        for slot, value in zip(_stack_entry(depth), later, strict=True):
            sgpr_writer(slot, 2)(batch, choose(splits, value, sgpr_reader(slot, 2)(batch)))
        batch.set_exec(choose(jumps, taken, not_taken))
        batch.pc = collapsed(choose(jumps, target, site.next_pc))
        _set_depth(batch, depth + splits)

    return step


@binder(ends_block=True)
def s_cbranch_join(site: Site) -> Step:
    depth, depth_at_fork = site.mode >> _DEPTH_SHIFT & _DEPTHS - 1, scalar_reader(site.operands["src0"])
    other_exec, other_pc = (sgpr_reader(slot, 2) for slot in _stack_entry((depth - 1) % _DEPTHS))

    def step(batch: Batch) -> None:
        pops = depth_at_fork(batch) != depth
        batch.pc = collapsed(choose(pops, other_pc(batch), site.next_pc))
        batch.set_exec(choose(pops, other_exec(batch), batch.exec))
        _set_depth(batch, depth - pops)

    return step


@binder()
def s_getpc_b64(site: Site) -> Step:
    write, next_pc = sgpr_writer(site.operands["sdst"].index, 2), site.next_pc
    return lambda batch: write(batch, next_pc)


@binder("s_setpc_b64", "s_swappc_b64", "s_call_b64", ends_block=True)
def _jump(site: Site) -> Step:
    target = scalar_reader(site.operands["src0"]) if "src0" in site.operands else lambda batch: branch_target(site)
    save_return_address = s_getpc_b64(site) if "sdst" in site.operands else None

    def step(batch: Batch) -> None:
        batch.pc = collapsed(target(batch) & -4)
        if save_return_address:
            save_return_address(batch)

    return step


def _stop(reason: Stop) -> Callable[[Site], Step]:
    def step(batch: Batch) -> None:
        batch.stop = reason

    return lambda site: step


for _name in ("s_endpgm", "s_endpgm_saved", "s_endpgm_ordered_ps_done"):
    define(_name, _stop(Stop.ENDED), ends_block=True)
define("s_barrier", _stop(Stop.BARRIER), ends_block=True)
define("s_sleep", _stop(Stop.SLEEP), ends_block=True)


@binder(ends_block=True)
def s_setkill(site: Site) -> Step | None:
    return _stop(Stop.ENDED)(site) if site.fields["simm16"] & 1 else None


def _halt(batch: Batch) -> None:
    raise Fault("trap", "the wave halted itself, and only a debugger could resume it")


@binder()
def s_sethalt(site: Site) -> Step | None:
    return _halt if site.fields["simm16"] & 1 else None


@binder()
def s_setprio(site: Site) -> Step:
    """Waves take their turns whatever their priority, but STATUS shows it."""
    write, priority = sgpr_writer(PRIORITY), site.fields["simm16"] & 3
    return lambda batch: write(batch, priority)


@binder()
def s_trap(site: Site) -> None:
    number = site.fields["simm16"] & 0xFF
    # With no debugger attached, the trap handler returns from llvm.debugtrap.
    if number != _DEBUG_TRAP:
        raise Fault("trap", f"the kernel trapped (s_trap {number}), as it does on abort() or a failed assert")


@binder()
def s_sendmsg(site: Site) -> Step:
    message = site.fields["simm16"] & 0xF
    if message == _MSG_GET_DOORBELL:  # The answer comes in EXEC. Here all queues have doorbell 0.
        return lambda batch: batch.set_exec(0)
    if message != _MSG_INTERRUPT:
        raise unsupported(f"message {message}, which is for graphics or for a trap handler")
    m0 = sgpr_reader(M0)

    def step(batch: Batch) -> None:
        if interrupt := batch.residents.gpu.on_interrupt:
            payload = m0(batch)
            for each in [payload] if type(payload) is int else set(payload.ravel().tolist()):
                interrupt(each)

    return step


@binder()
def s_sendmsghalt(site: Site) -> Step:
    send = s_sendmsg(site)

    def step(batch: Batch) -> None:
        send(batch)
        _halt(batch)

    return step


@binder(
    *("s_cbranch_cdbgsys", "s_cbranch_cdbguser", "s_cbranch_cdbgsys_or_user", "s_cbranch_cdbgsys_and_user"),
    *("s_incperflevel", "s_decperflevel", "s_ttracedata"),
)
def _only_for_tools(site: Site) -> None:
    """No debugger sets the flags that these branch on, and no profiler listens."""


@binder(
    *("s_nop", "ds_nop", "s_wakeup", "s_icache_inv", "s_atc_probe", "s_atc_probe_buffer"),
    *("s_dcache_discard", "s_dcache_discard_x2"),
    *("s_dcache_inv", "s_dcache_inv_vol", "s_dcache_wb", "s_dcache_wb_vol"),
    *("buffer_wbinvl1", "buffer_wbinvl1_vol", "buffer_wbl2", "buffer_invl2", "buffer_inv"),
    "s_waitcnt",
)
def _only_timing(site: Site) -> None:
    """Memory is coherent here, and an access ends before the next starts. Waits are checked in engine/waits.py."""
